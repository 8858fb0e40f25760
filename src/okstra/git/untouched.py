"""Files that git calls modified although nobody has written to them.

A file that was committed before an attribute came to apply to it, such as `text`, `ident` or a
filter, does not convert back to its own blob. git then reports it straight after a checkout.
"""

import filecmp
import os
import stat
from collections.abc import Collection
from pathlib import Path

from okstra.git.command import git_bytes, nul_separated
from okstra.util.scratch import temporary_folder

_STATUS = ("status", "--porcelain", "-z", "--no-renames")


def untouched_among(top: Path, modified: Collection[str], **variables: str) -> set[str]:
    """Return the files that are byte for byte what a checkout of the index would write."""
    if not modified:
        return set()
    with temporary_folder() as fresh:
        export = ("checkout-index", f"--prefix={fresh}/", "-z", "--stdin")
        git_bytes(top, *export, input=nul_separated(modified), **variables)
        return {path for path in modified if _is_same_file(top / path, Path(fresh, path))}


def read_status(top: Path, *options: str, **variables: str) -> tuple[list[bytes], set[str]]:
    """Split the paths that `git status` lists into the really changed and the untouched."""
    entries = git_bytes(top, *_STATUS, *options, input=b"", **variables).split(b"\0")[:-1]
    modified = [os.fsdecode(entry[3:]) for entry in entries if entry.startswith(b" M")]
    untouched = untouched_among(top, modified, **variables)
    return [e[3:] for e in entries if os.fsdecode(e[3:]) not in untouched], untouched


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        modes = one.lstat().st_mode, other.lstat().st_mode
        is_comparable = all(map(stat.S_ISREG, modes)) and not (modes[0] ^ modes[1]) & stat.S_IXUSR
        return is_comparable and filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False  # What cannot be read counts as changed.
