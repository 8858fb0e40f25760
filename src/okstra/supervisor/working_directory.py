"""The folder that a worker starts in: the job's, unless its CLI would obey files there."""

import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path

from okstra.contracts.base import Reason
from okstra.journal.project import okstra_home
from okstra.journal.retry import Failure
from okstra.providers.base import Provider, from_outside
from okstra.providers.settings import NO_SETTINGS, CliSettings
from okstra.util.files import real_path
from okstra.util.threads import in_thread


class WorkingDirectory:
    """Where one attempt's worker starts.

    That is `cwd`, unless the agent CLI would load instructions or hooks from there. Then it is an
    empty folder outside the project, and the prompt tells the agent where the project is.
    """

    def __init__(self, cwd: Path, provider: Provider | None) -> None:
        self.cwd, self._provider = cwd, provider
        self.name_outside: str | None = None
        """What to call the folder outside, if it must be the same as an earlier attempt's."""
        self.needs_own_folder: Callable[[], bool] = lambda: False
        """Whether to start outside in any case, so that the CLI can be given settings there."""

    @cached_property
    def _outside(self) -> Path | None:
        """Decided late, since a worktree's files are not there at first."""
        if self._provider is None:
            return None
        obeyed, anyway = self._provider.autoloaded_files, self.needs_own_folder()
        return _folder_outside(self.cwd, obeyed, self.name_outside, anyway=anyway)

    @property
    def is_outside(self) -> bool:
        return self._outside is not None

    @property
    def start(self) -> Path:
        return self._outside or self.cwd

    def frame(self, prompt: str) -> str:
        """The prompt in the form that this CLI needs here."""
        placed = from_outside(prompt, str(self.cwd)) if self._outside else prompt
        return self._provider.frame_prompt(placed) if self._provider else placed

    async def settings(
        self,
        env: Mapping[str, str],
        project_root: Path,
        *,
        is_copy: bool = False,
        is_remote: bool = False,
    ) -> CliSettings:
        """What the user and the project have told this CLI. Raises `CannotStart`."""
        if not (self._provider and self._provider.has_settings):
            return NO_SETTINGS
        from okstra.intake.worker_settings import gather_settings  # Commands never need it.

        gather = partial(
            gather_settings,
            self._provider,
            self.cwd,
            env,
            project_root=project_root,
            is_copy=is_copy,
            is_remote=is_remote,
            starts_outside=self.is_outside,
        )
        return await in_thread(gather)

    def set_up(self) -> None:
        if self._outside:
            shutil.rmtree(self._outside, ignore_errors=True)  # A killed attempt leaves it behind.
            self._outside.parent.mkdir(parents=True, exist_ok=True)
            self._outside.mkdir(0o500)  # So that a write to a relative path fails at once.

    def clear_away(self) -> Failure | None:
        """A failure if the worker wrote where it started, which root can in spite of the mode."""
        if self._outside is None:
            return None
        is_misplaced = any(self._outside.glob("*"))
        shutil.rmtree(self._outside, ignore_errors=True)
        message = "it wrote outside the project; use absolute paths"
        return Failure(Reason.RESULT_INVALID, message) if is_misplaced else None


def _folder_outside(
    cwd: Path, obeyed: tuple[str, ...], name: str | None, *, anyway: bool
) -> Path | None:
    """Where to start a CLI that would take orders from the project, or None if it would not."""

    def is_exposed(start: Path) -> bool:
        home = real_path(Path.home())  # What is there is the user's own.
        folders = takewhile(lambda folder: folder != home, (start, *start.parents))
        return any(os.path.lexists(folder / name) for folder in folders for name in obeyed)

    if not (obeyed and os.path.isdir(cwd) and (anyway or is_exposed(real_path(cwd)))):
        return None
    base = Path.home() / ".okstra" if is_exposed(okstra_home()) else okstra_home()
    return base / "outside" / (name or uuid.uuid4().hex)
