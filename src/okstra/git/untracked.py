"""What only a checkout has, since git does not track it. A folder's path ends in a slash."""

import os
from pathlib import Path

from okstra.git.command import git_bytes


def ignored_in(checkout: Path) -> list[str]:
    return _others(checkout, "--ignored")


def untracked_in(checkout: Path) -> list[str]:
    """Those that git does not ignore."""
    return _others(checkout)


def _others(checkout: Path, *flags: str) -> list[str]:
    listing = ("ls-files", "-z", "--others", "--exclude-standard", "--directory", *flags)
    return os.fsdecode(git_bytes(checkout, *listing)).split("\0")[:-1]
