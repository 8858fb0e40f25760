"""Listings of files by whether git ignores them, above all of those that it does not track."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from okstra.git.command import GitError, git, git_paths
from okstra.util.scratch import temporary_folder

_NOT_THE_PROJECTS = frozenset({".git", ".okstra"})
_OTHERS = ("ls-files", "-z", "--others", "--directory")


def ignored_in(checkout: Path) -> list[str]:
    """List a checkout's ignored paths. A folder's path ends in a slash."""
    return git_paths(checkout, *_OTHERS, "--exclude-standard", "--ignored")


def untracked_in(checkout: Path) -> list[str]:
    """List a checkout's untracked paths that are not ignored. A folder's path ends in a slash."""
    return git_paths(checkout, *_OTHERS, "--exclude-standard")


def ignored_by(rules: str, folder: Path) -> list[Path]:
    """List what `rules`, written like a .gitignore, match in `folder`, a repository or not."""
    # In an empty repository every file is untracked, and only those can be ignored.
    with _empty_repository_over(folder) as location:
        (rules_file := Path(location["GIT_DIR"], "rules")).write_text(rules, "utf-8")
        names = git_paths(folder, *_OTHERS, "--ignored", f"--exclude-from={rules_file}", **location)
    return [folder / name for name in names]


def ignored_by_git(folder: Path) -> list[Path]:
    return [folder / name for name in ignored_in(folder)]


def unignored_files(folder: Path) -> set[str]:
    """List the paths below `folder` that git tracks or would add, also in nested repositories.

    Outside a repository, .gitignore files count all the same. A path may have been deleted.
    """
    if shutil.which("git") is None:
        paths = {str(path.relative_to(folder)) for path in folder.rglob("*")}
    else:
        paths = _unignored(folder)
    return {path for path in paths if _NOT_THE_PROJECTS.isdisjoint(path.split("/"))}


def _unignored(folder: Path) -> set[str]:
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--exclude=.okstra")
    try:
        listed = git_paths(folder, *listing, LC_ALL="C")
    except GitError as error:
        if not error.is_outside_a_repository:
            raise
        with _empty_repository_over(folder) as location:
            listed = git_paths(folder, *listing, **location)
    paths = {path.removesuffix("/") for path in listed}
    for inner in [path for path in paths if os.path.exists(f"{folder}/{path}/.git")]:
        if inner != "." and not os.path.islink(folder / inner):
            paths |= {f"{inner}/{path}" for path in _unignored(folder / inner)}
    return paths


@contextmanager
def _empty_repository_over(folder: Path) -> Iterator[dict[str, str]]:
    """Yield the variables with which git takes `folder` for the checkout of an empty repository."""
    with temporary_folder() as scratch:
        git(scratch, "init", "--quiet", "--bare", "--template=")
        yield {"GIT_DIR": str(scratch), "GIT_WORK_TREE": str(folder)}
