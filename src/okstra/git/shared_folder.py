"""Detection of changes in a folder that okstra does not own.

Nothing is written there, not even to git's index.
"""

import os
import posixpath
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from okstra.git.command import GitError, git, git_paths
from okstra.git.file_stats import Stamps, content_stamps, differing, is_cache, stamps_under
from okstra.git.ref_guard import MARK_DOMAIN
from okstra.git.untracked import ignored_in
from okstra.util.files import real_path

_MAX_FILES_OUTSIDE_GIT = 20_000
_NOT_WATCHED = ("/", ".lock", ".log", ".pid", ".swp", ".tmp")


class FolderSnapshot(TypedDict):
    """The state of a watched folder, against which later changes are found."""

    top: str | None
    """The top folder of its repository, or None if git does not track the folder."""
    scope: str
    """The part of the repository that is watched."""
    head: str
    stamps: Stamps
    """Stamps of the files that differ from `head`, from `top`. Outside git, of every file."""
    stash: str | None
    """The stash's commit. Only the user's checkout has it, where no agent commits or stashes."""


def take(folder: Path, *, whole_checkout: bool) -> FolderSnapshot | None:
    """Take a snapshot of a folder, or return None if it is too big to watch."""
    with suppress(GitError, OSError):
        top = Path(git(folder, "rev-parse", "--show-toplevel"))
        scope = "." if whole_checkout else os.path.relpath(real_path(folder), top)
        if not _is_ignored(top, scope):
            watched = [*_dirty(top, scope), *(_ignored_files(top) if whole_checkout else ())]
            return FolderSnapshot(
                top=str(top),
                scope=scope,
                head=_commit(top, "HEAD"),
                stamps=content_stamps(top, watched),
                stash=_commit(top, "refs/stash") if whole_checkout else None,
            )
    found = stamps_under(folder, "", _MAX_FILES_OUTSIDE_GIT)
    if found is None:
        return None
    return FolderSnapshot(top=None, scope=".", head="", stamps=found, stash=None)


def changed_since(before: FolderSnapshot, folder: Path) -> list[str]:
    """Return the paths that have changed since a snapshot, relative to `folder`."""
    if before["top"] is None:
        after = stamps_under(folder, "", 2 * _MAX_FILES_OUTSIDE_GIT)
        changed = ["."] if after is None else differing(before["stamps"], after)
        return [path for path in changed if not is_cache(path)]
    top, scope, stamps = Path(before["top"]), before["scope"], before["stamps"]
    if not top.is_dir():  # The project was moved while its run was stopped.
        top = Path(git(folder, "rev-parse", "--show-toplevel"))
    dirty, head = _dirty(top, scope), _commit(top, "HEAD")
    suspects = {*stamps, *dirty}
    if _has_the_user_moved_on(before, top, head):
        suspects = {*dirty, *(stamps.keys() & _ignored_files(top))}
    elif before["head"] and head and head != before["head"]:
        names = ("diff-tree", "-r", "-z", "--name-only", before["head"], head)
        suspects.update(_work_among(_listed(top, *names, "--", scope)))
    here, after = real_path(folder), content_stamps(top, suspects)
    changed = sorted(path for path in suspects if stamps.get(path) != after[path])
    return [posixpath.relpath(top / path, here) for path in changed]


def _has_the_user_moved_on(before: FolderSnapshot, top: Path, head: str) -> bool:
    """Return whether the user committed, switched or stashed, which explains files now clean."""
    if before["stash"] is None:
        return False
    if head == before["head"]:
        return _commit(top, "refs/stash") not in ("", before["stash"])
    with suppress(GitError):
        mover = git(top, "log", "--walk-reflogs", "-1", "--no-show-signature", "--format=%H %ge")
        return mover.startswith(head) and MARK_DOMAIN not in mover
    return False


def _ignored_files(top: Path) -> list[str]:
    """List ignored files such as `.env`, but not folders or what programs write all the time."""
    return _work_among([path for path in ignored_in(top) if not path.endswith(_NOT_WATCHED)])


def _dirty(top: Path, scope: str) -> list[str]:
    lines = _listed(top, "status", "--porcelain", "-z", "--no-renames", "-uall", "--", scope)
    return _work_among([line[3:] for line in lines])


def _work_among(paths: list[str]) -> list[str]:
    return [path for path in paths if not is_cache(path) and ".okstra" not in path.split("/")]


def _listed(top: Path, *arguments: str) -> list[str]:
    return git_paths(top, *arguments, GIT_LITERAL_PATHSPECS="1")


def _commit(top: Path, ref: str) -> str:
    with suppress(GitError):
        return git(top, "rev-parse", "--quiet", "--verify", ref)
    return ""


def _is_ignored(top: Path, scope: str) -> bool:
    with suppress(GitError):  # `git check-ignore` exits with 1 if the path is not ignored.
        return scope != "." and bool(git(top, "check-ignore", "--", f"./{scope}"))
    return False
