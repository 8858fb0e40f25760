"""Reading a project's conventions: its instruction files for agents, and its `reviewRules`.

They are read once, when a run or a job is accepted. What cannot be used is left out with a note,
since a file in a commit cannot be corrected any more.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from okstra.contracts.conventions import NAMES, ConventionFile, Conventions
from okstra.git.text_files import FilesInCommit, FilesOnDisk, TextFile, TextFiles, Unreadable
from okstra.intake.config import PROJECT_FILE, MergedConfig, parse_config
from okstra.intake.worker_settings import gather_settings, top_of
from okstra.providers import conventions
from okstra.providers.base import Provider
from okstra.providers.conventions import FolderTest
from okstra.providers.settings import CannotStart
from okstra.util.errors import BadInput
from okstra.util.files import real_path
from okstra.util.text import join_limited, one_line

MAX_FILES = 200
_MAX_KEPT_CHARACTERS = 400_000
_MAX_NOTES = 20
_OUTSIDE = "only a relative path within the project is followed"
_IMPORT = re.compile(r"[ \t]*@(\S+\.(?:md|mdx|mdc|markdown|rst|txt))[ \t]*", re.IGNORECASE)
_FENCE = re.compile(r"[ \t]*(?:```|~~~)")


def conventions_on_disk(
    settings: MergedConfig, agents: Sequence[Provider], at_hand: FolderTest
) -> Conventions:
    """Read the conventions as they are now. `agents` are all who may be given them."""
    root = real_path(settings.root)
    reader = _ConventionReader(root, FilesOnDisk(top_of(root)), agents)
    return reader.read(settings.review_rules, at_hand, keeps_others=True)


def conventions_at(
    settings: MergedConfig,
    agents: Sequence[Provider],
    commit: str | None,
    at_hand: FolderTest,
    changed: Sequence[str] | None = None,
) -> Conventions:
    """Read the conventions of a commit, so that a change to it cannot rewrite its own rules.

    `changed` are the paths of that change, if it exists already.
    """
    root = real_path(settings.root)
    reader = _ConventionReader(root, FilesInCommit(top_of(root), commit), agents)
    rules = reader.committed_rules(settings, is_changed=PROJECT_FILE in (changed or ()))
    reader.compare_with_disk(rules, at_hand)
    return reader.read(rules, at_hand, keeps_others=changed is None)


class _ConventionReader:
    """Reads the files from one source. Its own paths start at the top of the repository."""

    def __init__(self, root: Path, source: TextFiles, agents: Sequence[Provider]) -> None:
        self._root, self._source, self._agents = root, source, agents
        self._prefix = "/".join(root.relative_to(source.top).parts)
        self._where = "the base commit" if isinstance(source, FilesInCommit) else "the project"
        self._notes: list[str] = []
        self._loaded: dict[str, TextFile | None] = {}
        self._faults: dict[str, str] = {}

    def committed_rules(self, settings: MergedConfig, *, is_changed: bool) -> list[str]:
        """List the commit's `reviewRules`. A config that git does not track is the user's own."""
        path = self._from_top(PROJECT_FILE)
        try:
            if (file := self._source.read(path)) is None and not is_changed:
                return settings.review_rules
            named = parse_config(file.text if file else "", PROJECT_FILE).review_rules
        except (Unreadable, BadInput) as error:
            self._notes.append(
                f"the reviewRules of {PROJECT_FILE} are left out, since the base commit's "
                f"version cannot be read: {one_line(str(error))}"
            )
            return settings.users_review_rules
        rules = named or settings.users_review_rules
        if rules != settings.review_rules:
            self._notes.append(f"reviewRules is taken from the base commit's {PROJECT_FILE}")
        return rules

    def compare_with_disk(self, rules: Sequence[str], at_hand: FolderTest) -> None:
        """Note the files that the user has edited or added, and may expect to count."""
        disk, differing = FilesOnDisk(self._source.top), []
        paths = [*self._candidates(disk, at_hand), *map(self._from_top, rules)]
        for path in list(dict.fromkeys(paths))[:MAX_FILES]:
            try:
                now = disk.read(path)
            except Unreadable:
                continue  # Only the commit's version counts, and `read` speaks of that.
            before = self._load(path)
            if now and now.text != (before.text if before else ""):
                differing.append(self._from_root(path))
        if differing:
            self._notes.append(
                "conventions are read from the base commit, so workers do not get what is new in "
                + one_line(join_limited(differing))
            )

    def read(self, rules: Sequence[str], at_hand: FolderTest, *, keeps_others: bool) -> Conventions:
        """With `keeps_others`, the files of the folders that are not at hand are read too."""
        due = self._candidates(self._source, at_hand)
        others = self._candidates(self._source, lambda _: True) if keeps_others else []
        folders = {path: self._folder_of(path) for path in [*due, *others]}
        named = dict.fromkeys(map(self._from_top, rules), "")
        wanted = sorted((folders | named).items(), key=lambda pair: bool(pair[1]))
        if unread := [self._from_root(path) for path, _ in wanted[MAX_FILES:]]:
            self._notes.append(
                f"{one_line(join_limited(unread))} left out: at most {MAX_FILES} files are read"
            )
        found = [one for path, folder in wanted[:MAX_FILES] for one in self._expand(path, folder)]
        for path in named:
            if self._loaded.get(path, True) is None:
                self._faults.setdefault(path, f"reviewRules names it, but {self._where} lacks it")
        hidden = self._hidden([path for path, _, _ in found])
        files: dict[tuple[str, str], ConventionFile] = {}
        room = _MAX_KEPT_CHARACTERS
        for path, folder, text in found:
            if text and path not in hidden and (path, folder) not in files:
                name, is_rule = self._from_root(path), path in named
                file = conventions.as_convention(name, text, folder, is_review_rule=is_rule)
                file.text = file.text if len(file.text) <= room else ""
                files[path, folder], room = file, room - len(file.text)
        kept = list(files.values())
        return Conventions(
            files=kept,
            hidden=[self._from_root(path) for path in hidden],
            notes=[*self._all_notes(), *conventions.notes_on_length(kept, at_hand)],
        )

    def _all_notes(self) -> list[str]:
        faults = [
            f"{one_line(self._from_root(path))} is not given to workers: {one_line(why)}"
            for path, why in self._faults.items()
        ]
        notes = list(dict.fromkeys([*self._notes, *faults]))
        if (more := len(notes) - _MAX_NOTES) > 0:
            notes[_MAX_NOTES:] = [f"{more:,} more instruction files are not given to workers"]
        return notes

    def _candidates(self, source: TextFiles, at_hand: FolderTest) -> list[str]:
        """List the instruction files from the top down. Those of the root may not exist."""
        parts = self._prefix.split("/") if self._prefix else []
        tops = [posixpath.join(*parts[:n], name) for n in range(len(parts) + 1) for name in NAMES]
        below = [
            path
            for path in source.named(NAMES)
            if (folder := self._folder_of(path)) and ".okstra" not in folder.split("/")
            if at_hand(folder)
        ]
        return [*tops, *sorted(below, key=lambda path: (path.count("/"), path))]

    def _expand(self, first: str, folder: str) -> Iterator[tuple[str, str, str]]:
        """Yield a file and those that it imports, each with its folder and its own text."""
        queue = [first]
        for path in queue:  # It grows meanwhile.
            if (file := self._load(path)) is None:
                if path != first:
                    self._faults.setdefault(path, f"it is imported, but {self._where} lacks it")
                continue
            is_indirect = path != first or file.target != path
            is_usual = posixpath.basename(file.target) in NAMES
            if is_indirect and not is_usual and self._source.is_private(file.target):
                self._faults[path] = "a link or an import may not lead to a file that git ignores"
                continue
            text, imports = _without_imports(file.text)
            yield path, folder, text
            for name in dict.fromkeys(imports):
                other = posixpath.normpath(posixpath.join(posixpath.dirname(file.target), name))
                if name.startswith(("~", "/")):
                    self._notes.append(f"{one_line(name)} is not imported: {_OUTSIDE}")
                elif other not in self._loaded and not self._has_room:
                    self._faults[other] = f"imports are followed up to {2 * MAX_FILES} files in all"
                elif other not in queue:
                    self._load(other)  # Now, so that it counts against the limit.
                    queue.append(other)

    @property
    def _has_room(self) -> bool:
        return len(self._loaded) < 2 * MAX_FILES

    def _load(self, path: str) -> TextFile | None:
        if path not in self._loaded:
            try:
                self._loaded[path] = self._source.read(path)
            except Unreadable as why:
                self._loaded[path], self._faults[path] = None, str(why)
        return self._loaded[path]

    def _hidden(self, paths: Sequence[str]) -> list[str]:
        """Find what any one of the agents may not read, since all of them get the same text."""
        top, root, hidden = self._source.top, self._root, []
        places = {p: {top / p, top / file.target} for p in paths if (file := self._loaded[p])}
        every = [place for both in places.values() for place in both]
        for agent in (agent for agent in self._agents if agent.has_settings and every):
            env = {**os.environ, **agent.own_env}
            try:
                settings = gather_settings(agent, root, env, project_root=root, is_copy=True)
                denied = set(agent.denied(every, settings))
            except CannotStart:
                continue  # The agent will not be started, and its job says why.
            hidden += [path for path, both in places.items() if not denied.isdisjoint(both)]
        self._faults |= dict.fromkeys(hidden, "the deny rules or ignore file of a CLI hide it")
        return list(dict.fromkeys(hidden))

    def _from_top(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._prefix, path)).removeprefix(
            f"{self._source.top}/"
        )

    def _from_root(self, path: str) -> str:
        top = self._source.top
        return os.path.relpath(top / path, self._root)

    def _folder_of(self, path: str) -> str:
        """Return a file's folder from the project root, or "" if that is not below the root."""
        folder = posixpath.dirname(self._from_root(path))
        return "" if folder.split("/")[0] == ".." else folder


def _without_imports(text: str) -> tuple[str, list[str]]:
    """Take out the lines that only import a file, as `@AGENTS.md` does, and list those files."""
    kept, imports, is_code = [], [], False
    for line in text.split("\n"):
        is_code ^= bool(_FENCE.match(line))
        if not is_code and (found := _IMPORT.fullmatch(line)):
            imports.append(found[1])
        else:
            kept.append(line)
    return "\n".join(kept).strip(), imports
