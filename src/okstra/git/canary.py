"""Making files invalid in a throwaway worktree. Nothing is committed, and the audit undoes it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from okstra.git.command import GitError, git_bytes

INVALID_TEXT = "]}) CANARY ({[\n"
"""No common language or data format accepts it. YAML would, if it began with the parenthesis."""
_FAILS_WHEN_RUN = b"\n\nraise SystemExit(1)\n"


def make_invalid(project: Path, paths: Iterable[str], *, keeps_syntax: bool = False) -> None:
    """A file keeps its mode. One that the change deleted comes back, as an invalid one."""
    for name in paths:
        path = Path(os.path.normpath(project / name))
        if _is_displaced(path):
            continue
        if path.is_symlink():
            path.unlink()  # Writing to it would reach its target, which may be the user's.
        path.parent.mkdir(parents=True, exist_ok=True)
        if keeps_syntax and path.suffix == ".py":
            path.write_bytes(_failing(path.read_bytes() if path.exists() else b""))
        else:
            path.write_text(INVALID_TEXT)


def stage_invalid(project: Path, paths: Iterable[str]) -> None:
    """Otherwise `git diff --exit-code` would catch the canary, whatever the change is."""
    names = b"".join(os.fsencode(path) + b"\0" for path in paths)
    with suppress(GitError):  # As for a path whose place a folder has taken.
        git_bytes(project, "update-index", "--add", "-z", "--stdin", input=names)


def _failing(source: bytes) -> bytes:
    """A script may exit before its last line, so this goes before its `__main__` block."""
    start, guard, rest = source.partition(b"\nif __name__ ==")
    return start.rstrip() + b"\n" + _FAILS_WHEN_RUN + guard + rest


def _is_displaced(path: Path) -> bool:
    """Whether the change put a folder in a deleted file's place, or a file in its folder's."""
    is_a_folder = path.is_dir() and not path.is_symlink()
    return is_a_folder or any(parent.is_symlink() or parent.is_file() for parent in path.parents)
