"""Listings of the files that git does not track, whether it ignores them or not."""

import os
import tempfile
from pathlib import Path

from okstra.git.command import git, git_bytes


def ignored_in(checkout: Path) -> list[str]:
    """List a checkout's ignored paths. A folder's path ends in a slash."""
    return _others(checkout, "--ignored")


def untracked_in(checkout: Path) -> list[str]:
    """List a checkout's untracked paths that are not ignored. A folder's path ends in a slash."""
    return _others(checkout)


def _others(checkout: Path, *flags: str) -> list[str]:
    listing = ("ls-files", "-z", "--others", "--exclude-standard", "--directory", *flags)
    return os.fsdecode(git_bytes(checkout, *listing)).split("\0")[:-1]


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
