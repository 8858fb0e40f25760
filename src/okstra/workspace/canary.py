"""Making files invalid in a throwaway worktree. Nothing is committed, and the audit undoes it."""

import os
from collections.abc import Iterable
from pathlib import Path

INVALID_TEXT = ")]} CANARY {[(\n"
"""No common language or data format accepts it."""


def make_invalid(project: Path, paths: Iterable[str]) -> None:
    """A file keeps its mode. One that the change deleted comes back, as an invalid one."""
    for name in paths:
        path = Path(os.path.normpath(project / name))
        if _is_displaced(path):
            continue
        if path.is_symlink():
            path.unlink()  # Writing to it would reach its target, which may be the user's.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(INVALID_TEXT)


def _is_displaced(path: Path) -> bool:
    """Whether the change put a folder in a deleted file's place, or a file in its folder's."""
    is_a_folder = path.is_dir() and not path.is_symlink()
    return is_a_folder or any(parent.is_symlink() or parent.is_file() for parent in path.parents)
