"""Copies the files of `worktree.copyFiles`, such as `.env`, from the checkout into a worktree."""

import os
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

from okstra.git.command import (
    GitError,
    git_or_none,
)
from okstra.git.repository import Repository
from okstra.git.worktree_admin import (
    Worktree,
)
from okstra.util import files
from okstra.util.errors import describe_os_error
from okstra.util.text import one_line


def copy_in(repo: Repository, folder: Path, names: Sequence[str]) -> list[str]:
    """Copy ignored files, such as `.env`, into a worktree. Return a note on each that fails."""
    worktree, notes = Worktree.of(repo, folder), []
    for name in names:
        if cause := _copy_file(repo, worktree, name):
            notes.append(f"{one_line(name)} was not copied to the worktree: {cause}.")
    return notes


def _copy_file(repo: Repository, worktree: Worktree, name: str) -> str | None:
    """Copy one file. Return the reason if it could not be copied."""
    source = Path(os.path.normpath(repo.root / name))
    if "\0" in name or not files.real_path(source).is_relative_to(repo.root):
        return "it is not within the project"
    if not (found := files.stat_or_none(source)):
        return "the project has no such file"
    if not stat.S_ISREG(found.st_mode) or not source.is_relative_to(repo.root):
        return "it is not a regular file within the project"
    path = source.relative_to(repo.top)
    target = worktree.folder / path
    if os.path.realpath(target.parent) != str(target.parent):
        return "its folder is a link"
    try:
        # Ask in the worktree, because its rules decide whether the copy would be committed.
        question = ("check-ignore", "--quiet", f"./{path}")
        if git_or_none(worktree.folder, *question, **worktree.location) is None:
            return "git does not ignore it there, so it would be committed"
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as original, files.replacing(target, mode=0o600) as copy:
            shutil.copyfileobj(original, copy)
            os.fchmod(copy.fileno(), found.st_mode & 0o777)
    except GitError as error:
        return str(error)
    except OSError as error:
        return describe_os_error(error)
    return None
