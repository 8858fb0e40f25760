"""Adds the project's conventions to the prompt of a job that has `"instructions": true`."""

from collections.abc import Mapping
from pathlib import Path

from okstra.contracts.conventions import Conventions
from okstra.intake.config import MergedConfig
from okstra.intake.conventions import conventions_on_disk
from okstra.providers import conventions
from okstra.providers.base import Provider
from okstra.providers.frame import without_headers
from okstra.util.files import real_path


class JobConventions:
    """Gives one batch's jobs the conventions, which are read once for the jobs that share them."""

    def __init__(self, settings: MergedConfig, notes: list[str]) -> None:
        """What is left out or shortened is added to `notes`."""
        self._root, self._settings = real_path(settings.root), settings
        self._read: dict[object, Conventions] = {}
        self._notes = notes

    def added_to(self, prompt: str, cwd: Path, agents: Mapping[str, Provider]) -> str:
        """Return the prompt with the conventions. `agents` are its provider and fallbacks."""
        cwd = real_path(cwd)
        is_inside = cwd.is_relative_to(self._root)
        root, settings = (self._root, self._settings) if is_inside else (cwd, MergedConfig(cwd))
        if (key := (root, *agents)) not in self._read:
            everyone = list(agents.values())
            self._read[key] = conventions_on_disk(settings, everyone, conventions.above([]))
        here = f"{cwd.relative_to(root)}/"
        holds_cwd, is_named = conventions.above([here]), conventions.named_in(prompt)
        files = self._read[key].files

        def at_hand(folder: str) -> bool:
            return holds_cwd(folder) or is_named(folder.removeprefix(here))

        notes = [*self._read[key].notes, *conventions.notes_on_length(files, at_hand)]
        self._notes += [note for note in dict.fromkeys(notes) if note not in self._notes]
        body = without_headers(prompt)
        if not (section := conventions.section(files, at_hand)):
            return prompt
        return f"{prompt.removesuffix(body)}{section}{body}"
