"""What changes in a folder that is not okstra's. Nothing is written there, the index included."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from okstra.workspace.git import GitError, git, git_bytes
from okstra.workspace.stamps import Stamps, differing, is_cache, stamps_of, stamps_under

_MAX_FILES_OUTSIDE_GIT = 20_000


class Snapshot(TypedDict):
    top: str | None
    """Of its repository. None if git does not look after the folder."""
    scope: str
    """The part of the repository that is watched."""
    head: str
    stamps: Stamps
    """Of the files that differ from `head`, from `top`. Outside git, of every file."""


def take(folder: Path, *, whole_checkout: bool) -> Snapshot | None:
    """None if the folder is too big to watch."""
    with suppress(GitError, OSError):
        top = Path(git(folder, "rev-parse", "--show-toplevel"))
        scope = "." if whole_checkout else os.path.relpath(folder.resolve(), top)
        if not _is_ignored(top, scope):
            stamps = stamps_of(top, _dirty(top, scope))
            return Snapshot(top=str(top), scope=scope, head=_head(top), stamps=stamps)
    found = stamps_under(folder, "", _MAX_FILES_OUTSIDE_GIT)
    return None if found is None else Snapshot(top=None, scope=".", head="", stamps=found)


def changed_since(before: Snapshot, folder: Path) -> list[str]:
    """Paths from `folder`."""
    if before["top"] is None:
        after = stamps_under(folder, "", 2 * _MAX_FILES_OUTSIDE_GIT)
        changed = ["."] if after is None else differing(before["stamps"], after)
        return [path for path in changed if not is_cache(path)]
    top, scope, stamps = Path(before["top"]), before["scope"], before["stamps"]
    suspects = {*stamps, *_dirty(top, scope)}
    if before["head"] and (head := _head(top)) and head != before["head"]:
        names = ("diff-tree", "-r", "-z", "--name-only", before["head"], head)
        suspects.update(_work_among(_listed(top, *names, "--", scope)))
    here = folder.resolve()
    changed = differing(stamps, stamps_of(top, suspects))
    return [posixpath.relpath(top / path, here) for path in changed]


def _dirty(top: Path, scope: str) -> list[str]:
    lines = _listed(top, "status", "--porcelain", "-z", "--no-renames", "-uall", "--", scope)
    return _work_among([line[3:] for line in lines])


def _work_among(paths: list[str]) -> list[str]:
    return [path for path in paths if not is_cache(path) and ".okstra" not in path.split("/")]


def _listed(top: Path, *arguments: str) -> list[str]:
    return os.fsdecode(git_bytes(top, *arguments, GIT_LITERAL_PATHSPECS="1")).split("\0")[:-1]


def _head(top: Path) -> str:
    with suppress(GitError):
        return git(top, "rev-parse", "--quiet", "--verify", "HEAD")
    return ""


def _is_ignored(top: Path, scope: str) -> bool:
    with suppress(GitError):  # It exits 1 if not.
        return scope != "." and bool(git(top, "check-ignore", "--", f"./{scope}"))
    return False
