"""Listings of files by whether git ignores them, above all of those that it does not track."""

import os
import shutil
import tempfile
from pathlib import Path

from okstra.git.command import GitError, git, git_bytes

_NOT_THE_PROJECTS = frozenset({".git", ".okstra"})


def ignored_in(checkout: Path) -> list[str]:
    """List a checkout's ignored paths. A folder's path ends in a slash."""
    return _others(checkout, "--ignored")


def untracked_in(checkout: Path) -> list[str]:
    """List a checkout's untracked paths that are not ignored. A folder's path ends in a slash."""
    return _others(checkout)


def _others(checkout: Path, *flags: str) -> list[str]:
    listing = ("ls-files", "-z", "--others", "--exclude-standard", "--directory", *flags)
    return os.fsdecode(git_bytes(checkout, *listing)).split("\0")[:-1]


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
        listed = git_bytes(folder, *listing, LC_ALL="C")
    except GitError as error:
        if not error.is_outside_a_repository:
            raise
        with tempfile.TemporaryDirectory(prefix="okstra-") as scratch:
            git(Path(scratch), "init", "--quiet", "--bare", "--template=")
            listed = git_bytes(folder, *listing, GIT_DIR=scratch, GIT_WORK_TREE=str(folder))
    paths = {path.removesuffix("/") for path in os.fsdecode(listed).split("\0")[:-1]}
    for inner in [path for path in paths if os.path.exists(f"{folder}/{path}/.git")]:
        if inner != "." and not os.path.islink(folder / inner):
            paths |= {f"{inner}/{path}" for path in _unignored(folder / inner)}
    return paths


def ignored_by(rules: str, folder: Path) -> list[Path]:
    """List what `rules`, written like a .gitignore, match in `folder`, a repository or not."""
    with tempfile.TemporaryDirectory(prefix="okstra-") as scratch:
        # In an empty repository every file is untracked, and only those can be ignored.
        git(Path(scratch), "init", "--quiet", "--bare", "--template=")
        (rules_file := Path(scratch, "rules")).write_text(rules, "utf-8")
        location = {"GIT_DIR": scratch, "GIT_WORK_TREE": str(folder)}
        return _listed(folder, f"--exclude-from={rules_file}", **location)


def ignored_by_git(folder: Path) -> list[Path]:
    return _listed(folder, "--exclude-standard")


def _listed(folder: Path, source: str, **location: str) -> list[Path]:
    """List ignored paths. A folder that is ignored as a whole is listed instead of its files."""
    arguments = ("ls-files", "-z", "--others", "--ignored", "--directory", source)
    names = git_bytes(folder, *arguments, input=b"", **location).split(b"\0")[:-1]
    return [folder / os.fsdecode(name) for name in names]
