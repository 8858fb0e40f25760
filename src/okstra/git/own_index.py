"""A worktree as seen through an index of okstra's own, which no worker's git has touched."""

import os
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from okstra.git.command import git_bytes, nul_separated
from okstra.git.ref_guard import config_variables
from okstra.git.untouched import untouched_among
from okstra.git.worktree_admin import delete

_STRICT_SETTINGS = {
    "core.checkStat": "default",
    "core.fileMode": "true",
    "core.sparseCheckout": "false",
    "core.symlinks": "true",
    "core.trustctime": "true",
    "core.untrackedCache": "false",
}
_STATUS = ("status", "--porcelain=v2", "-z", "--no-renames", "-uall", "--ignored=matching")
_DIFF = ("diff-index", "--cached", "--binary", "--no-ext-diff", "--no-textconv")
_SPECIAL_ENTRY = re.compile(rb"\0(120000|160000) (\w+) \d\t([^\0]+)")


@dataclass(slots=True)
class WorktreeScan:
    """The differences between a worktree's files and its index. A folder's path ends in a slash."""

    tracked: dict[str, str] = field(default_factory=dict)
    """The changed tracked files, each with what was done to it."""
    submodules: dict[str, bool] = field(default_factory=dict)
    """The dirty submodules, each with whether it is at another commit."""
    untracked: list[str] = field(default_factory=list)
    """The untracked files and nested repositories."""
    ignored: list[str] = field(default_factory=list)


class OwnIndex:
    """A private git index for a worktree, so that a worker cannot hide a change by staging it."""

    def __init__(self, folder: Path, git_dir: Path, file: Path) -> None:
        self.folder, self.git_dir, self.file = folder, git_dir, file
        self._variables = config_variables(os.environ, _STRICT_SETTINGS) | {
            "GIT_DIR": str(git_dir),
            "GIT_WORK_TREE": str(folder),
            "GIT_INDEX_FILE": str(file),
        }

    def git(self, *arguments: str, paths: Iterable[str] = (), **variables: str) -> str:
        listed = nul_separated(paths)
        output = git_bytes(self.folder, *arguments, input=listed, **self._variables | variables)
        return os.fsdecode(output).removesuffix("\n")

    def copy_worktree_index(self) -> None:
        """Start from the worktree's index, to save hashing. Call it before any worker has run."""
        with suppress(FileNotFoundError):
            _copy_index(self.git_dir / "index", self.file)

    def replace_worktree_index(self) -> None:
        """Replace the worktree's index, and with it whatever a worker staged or flagged."""
        _copy_index(self.file, self.git_dir / "index")

    def load(self, commit: str) -> None:
        Path(f"{self.file}.lock").unlink(missing_ok=True)  # A kill may have left the lock behind.
        self.git("read-tree", "--reset", commit)
        self.git("update-index", "-q", "--ignore-submodules", "--refresh")

    def links_and_submodules(self) -> tuple[list[str], dict[str, str]]:
        """Return the tracked symlinks, and each submodule with its commit."""
        found = _SPECIAL_ENTRY.findall(b"\0" + os.fsencode(self.git("ls-files", "-z", "--stage")))
        links = [os.fsdecode(path) for mode, _, path in found if mode == b"120000"]
        pins = {os.fsdecode(path): pin.decode() for mode, pin, path in found if mode == b"160000"}
        return links, pins

    def scan(self) -> WorktreeScan:
        scan = WorktreeScan()
        for line in self.git(*_STATUS, "--ignore-submodules=none").split("\0")[:-1]:
            if line[0] in "?!":
                (scan.untracked if line[0] == "?" else scan.ignored).append(line[2:])
            elif line[0] == "1" and line[3] != ".":
                _, state, kind, _, old_mode, new_mode, _, _, path = line.split(" ", 8)
                if state[1] == "D":
                    scan.tracked[path] = "deleted"
                elif kind[0] == "S" and old_mode == new_mode:
                    scan.submodules[path] = kind[1] == "C"
                else:
                    scan.tracked[path] = "modified" if old_mode == new_mode else "mode changed"
        modified = [path for path, action in scan.tracked.items() if action == "modified"]
        for path in untouched_among(self.folder, modified, **self._variables):
            del scan.tracked[path]
        return scan

    def stage(self, paths: Collection[str]) -> None:
        for path in paths:
            # Git keeps times by the second, and looks twice only at a file whose mtime is recent.
            if os.path.realpath(self.folder / path) == str(self.folder / path):
                with suppress(OSError):
                    os.utime(self.folder / path)
        gone = {path for path in paths if not self._holds_file(path)}
        if gone:
            self.git("update-index", "--force-remove", "-z", "--stdin", paths=gone)
        if present := [path for path in paths if path not in gone]:
            self.git("update-index", "--add", "--replace", "-z", "--stdin", paths=present)

    def patch(self, base: str, prefix: str = "") -> bytes:
        sides = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
        return git_bytes(self.folder, *_DIFF, *sides, base, input=b"", **self._variables)

    def restore(self, paths: Collection[str]) -> None:
        """Write these tracked files anew from the index."""
        if paths:
            self.git("checkout-index", "--force", "--index", "-z", "--stdin", paths=paths)

    def remove(self, paths: Iterable[str]) -> None:
        """Delete these paths, and the folders that they leave empty."""
        for path in map(self.folder.joinpath, paths):
            if os.path.realpath(path.parent) != str(path.parent):
                continue  # A link has replaced a parent folder, so this path may lead outside.
            delete(path)
            with suppress(OSError):
                while (path := path.parent) != self.folder:
                    path.rmdir()

    def _holds_file(self, path: str) -> bool:
        file = self.folder / path
        is_reachable = os.path.realpath(file.parent) == str(file.parent)
        return is_reachable and (os.path.islink(file) or os.path.isfile(file))


def _copy_index(source: Path, target: Path) -> None:
    """Copy an index atomically, by way of its lock file, as git itself writes one."""
    draft = Path(f"{target}.lock")
    # copy2 keeps the index's mtime, which git uses to spot recent edits.
    shutil.copy2(source, draft)
    os.replace(draft, target)
