"""The diff between a snapshot and its base, read one file at a time."""

import os
import posixpath
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from okstra.contracts.isolation import FrozenTree
from okstra.git.command import NOT_SPARSE, as_text, git, git_bytes, git_to_file
from okstra.git.diffs import SUBMODULE_MODE, DiffEntry, patch_spans, read_entries
from okstra.git.exclusions import LFS_POINTER, MAX_FILE_BYTES, Content, FileFacts, content_of
from okstra.git.file_diffs import DIFF
from okstra.util.scratch import temporary_folder

# With --text, no attribute such as `-diff` can keep a file's lines out of the patch.
_DIFF = (*DIFF, "--text")
_OLD_SIDE, _NEW_SIDE = (re.compile(rb"^[%b ](.*)" % sign, re.MULTILINE) for sign in (b"-", b"+"))


class TreeDiff:
    """The diff of a snapshot, kept in a temporary file so that any size costs little memory.

    Paths are from the project root. With `whole`, it covers the repository outside that too.
    """

    def __init__(
        self, root: Path, frozen: FrozenTree, variables: Mapping[str, str], *, whole: bool = False
    ) -> None:
        self._root, self._frozen, self._variables = root, frozen, variables
        self._before = frozen.base or git(root, "mktree", **variables)
        scope = [frozen.since or self._before, frozen.tree, "--", ":/" if whole else "."]
        entries = self._list(scope)
        self._too_big = self._find_too_big(entries)
        if self._too_big:
            names = {name for entry in self._too_big for name in (entry.old_path, entry.path)}
            scope += map(_all_but, names)
            entries = self._list(scope)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        git_to_file(root, self._file, *_DIFF, "--patch", *scope, input=b"", **variables)
        self._file.seek(0)
        self._spans = dict(zip(entries, patch_spans(self._file), strict=True))
        self.entries = {self._path(entry.path): entry for entry in [*entries, *self._too_big]}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def old_path(self, path: str) -> str:
        return self._path(self.entries[path].old_path)

    def size(self, path: str) -> int:
        """Return the size of a file's patch, in bytes."""
        return self._spans.get(self.entries[path], (0, 0))[1]

    def patch(self, path: str) -> str:
        """Return a file's patch with its paths unquoted, or "" if the file is unchanged."""
        if (entry := self.entries.get(path)) is None:
            return ""
        old, hunks = self.old_path(path), self._hunks(entry).decode(errors="replace")
        header = [f"diff --git a/{old} b/{path}"]
        if entry.kind == "added":
            header.append(f"new file mode {entry.mode}")
        elif entry.kind == "deleted":
            header.append(f"deleted file mode {entry.old_mode}")
        elif entry.mode != entry.old_mode:
            header += [f"old mode {entry.old_mode}", f"new mode {entry.mode}"]
        if entry.kind == "renamed":
            header += [f"rename from {old}", f"rename to {path}"]
        if hunks:
            header.append("--- /dev/null" if entry.kind == "added" else f"--- a/{old}")
            header.append("+++ /dev/null" if entry.kind == "deleted" else f"+++ b/{path}")
        return "".join(line.replace("\n", "\\n") + "\n" for line in header) + hunks

    def old_content(self, path: str) -> bytes | None:
        """Return a changed file as the base has it, or None if it is absent or too big there."""
        entry = self.entries.get(path)
        if entry not in self._spans or entry.kind == "added" or entry.old_mode == SUBMODULE_MODE:
            return None
        return self._git("cat-file", "blob", entry.old_object)

    def facts(self) -> list[FileFacts]:
        return [
            FileFacts(path, self.old_path(path), self._content(entry))
            for path, entry in self.entries.items()
        ]

    def base_attributes(self, names: Iterable[str]) -> dict[str, dict[str, str]]:
        """Return, for each changed path, those of the named git attributes that the base sets."""
        paths = {name for entry in self.entries.values() for name in (entry.old_path, entry.path)}
        top = self._root.joinpath(*[".."] * self._frozen.prefix.count("/"))
        with temporary_folder() as folder:
            variables = {**self._variables, "GIT_INDEX_FILE": f"{folder}/index"}
            git(top, *NOT_SPARSE, "read-tree", self._before, **variables)
            question = ("check-attr", "--cached", "--stdin", "-z", *names)
            answer = git_bytes(top, *question, input=b"\0".join(paths), **variables)
        attributes: dict[str, dict[str, str]] = defaultdict(dict)
        fields = iter(answer.split(b"\0")[:-1])
        for path, name, value in zip(fields, fields, fields, strict=True):
            if value != b"unspecified":
                attributes[self._path(path)][name.decode()] = as_text(value)
        return attributes

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        return git_bytes(self._root, *arguments, input=given, **self._variables)

    def _list(self, scope: list[str]) -> list[DiffEntry]:
        return read_entries(self._git(*_DIFF, "--raw", "-z", *scope))

    def _find_too_big(self, entries: list[DiffEntry]) -> dict[DiffEntry, Content]:
        """Find the files too big to compare, for which git needs several times their size."""
        objects = "".join(f"{entry.old_object}\n{entry.object}\n" for entry in entries).encode()
        question = ("cat-file", "--buffer", "--batch-check=%(objectsize)")
        answers = self._git(*question, given=objects).splitlines()
        is_big = (answer.isdigit() and int(answer) > MAX_FILE_BYTES for answer in answers)
        return {
            entry: Content.CROSSED_THE_LIMIT
            if before != after and entry.kind in ("modified", "renamed")
            else Content.TOO_BIG
            for entry, before, after in zip(entries, is_big, is_big, strict=True)
            if before or after
        }

    def _hunks(self, entry: DiffEntry) -> bytes:
        offset, length = self._spans.get(entry, (0, 0))
        patch = os.pread(self._file.fileno(), length, offset)
        return patch[patch.index(b"\n@@") + 1 :] if b"\n@@" in patch else b""

    def _content(self, entry: DiffEntry) -> Content:
        if entry in self._too_big:
            return self._too_big[entry]
        if {entry.old_mode, entry.mode} <= {SUBMODULE_MODE, "000000"}:
            return Content.REPOSITORY
        hunks = self._hunks(entry)
        if b"\0" not in hunks and LFS_POINTER not in hunks:
            return Content.TEXT
        sides = (side.findall(hunks) for side in (_OLD_SIDE, _NEW_SIDE))
        old, new = (b"\n".join(lines) if lines else None for lines in sides)
        return content_of(as_text(entry.path), old, new)

    def _path(self, name: bytes) -> str:
        path, prefix = as_text(name), self._frozen.prefix
        if path.startswith(prefix):
            return path.removeprefix(prefix)
        return posixpath.relpath(f"/{path}", f"/{prefix}")


def _all_but(name: bytes) -> str:
    """Return a pathspec that excludes one file. A literal one would exclude such a folder too."""
    escaped = re.sub(rb"[^\w/]", rb"\\\g<0>", name[:-1]) + b"[\\" + name[-1:] + b"]"
    return f":(top,exclude,glob){os.fsdecode(escaped)}"
