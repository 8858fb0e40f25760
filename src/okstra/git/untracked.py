"""Listings of the files that git does not track, whether it ignores them or not."""

import os
from pathlib import Path

from okstra.git.command import git_bytes


def ignored_in(checkout: Path) -> list[str]:
    """List a checkout's ignored paths. A folder's path ends in a slash."""
    return _others(checkout, "--ignored")


def untracked_in(checkout: Path) -> list[str]:
    """List a checkout's untracked paths that are not ignored. A folder's path ends in a slash."""
    return _others(checkout)


def _others(checkout: Path, *flags: str) -> list[str]:
    listing = ("ls-files", "-z", "--others", "--exclude-standard", "--directory", *flags)
    return os.fsdecode(git_bytes(checkout, *listing)).split("\0")[:-1]
