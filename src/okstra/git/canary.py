"""The canary: files that are broken on purpose, to see whether a check notices.

It happens in a throwaway worktree. Nothing is committed, and the write audit undoes it.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from okstra.git.command import GitError, git_bytes, nul_separated

INVALID_TEXT = "]}) CANARY ({[\n"
"""Text that no common language or data format accepts.

YAML would accept it if it began with the parenthesis.
"""
_FAILS_WHEN_RUN = b"\n\nraise SystemExit(1)\n"


def make_invalid(project: Path, paths: Iterable[str], *, keeps_syntax: bool = False) -> None:
    """Break each of `paths`, keeping its mode. A file that was deleted comes back, broken."""
    for name in paths:
        path = Path(os.path.normpath(project / name))
        if _is_displaced(path):
            continue
        if path.is_symlink():
            path.unlink()  # Writing to a link would reach its target, which may be the user's file.
        path.parent.mkdir(parents=True, exist_ok=True)
        if keeps_syntax and path.suffix == ".py":
            path.write_bytes(_failing(path.read_bytes() if path.exists() else b""))
        else:
            path.write_text(INVALID_TEXT)


def stage_invalid(project: Path, paths: Iterable[str]) -> None:
    """Stage the broken files, or `git diff --exit-code` would catch every canary."""
    with suppress(GitError):  # git refuses a path if, for example, a folder has taken its place.
        git_bytes(project, "update-index", "--add", "-z", "--stdin", input=nul_separated(paths))


def _failing(source: bytes) -> bytes:
    """Make Python source exit with 1 while it stays valid.

    A script may exit before its last line, so the exit goes before its `__main__` block.
    """
    start, guard, rest = source.partition(b"\nif __name__ ==")
    return start.rstrip() + b"\n" + _FAILS_WHEN_RUN + guard + rest


def _is_displaced(path: Path) -> bool:
    """Whether the change put a folder in a deleted file's place, or a file in its folder's."""
    is_a_folder = path.is_dir() and not path.is_symlink()
    return is_a_folder or any(parent.is_symlink() or parent.is_file() for parent in path.parents)
