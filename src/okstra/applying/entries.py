"""Reading and replacing single files of a checkout, and entries of its index.

No symlink is ever followed, so nothing outside the checkout is read or written.
"""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from okstra.git.command import git, git_bytes
from okstra.git.worktree_admin import delete
from okstra.util import files
from okstra.util.errors import OkstraError


def encoded(name: bytes) -> str:
    """Percent-encode a path for a record, since a file's name need not be valid text."""
    return quote(name)


def decoded(path: str) -> str:
    return os.fsdecode(unquote_to_bytes(path))


def state_of(top: Path, name: str) -> str | None:
    """Describe the file or symlink at a path from `top`, or return None if there is neither."""
    if (found := lstat_in_checkout(top, name)) is None:
        return None
    if stat.S_ISLNK(found.st_mode):
        return f"link {hashlib.sha256(os.readlink(bytes(top / name))).hexdigest()}"
    if not stat.S_ISREG(found.st_mode):
        return None
    with open(top / name, "rb") as file:
        return f"{stat.S_IMODE(found.st_mode):o} {hashlib.file_digest(file, 'sha256').hexdigest()}"


def lstat_in_checkout(top: Path, name: str) -> os.stat_result | None:
    """Return the status of a path from `top`. What lies behind a symlink does not count."""
    path = top / name
    if files.real_path(path.parent) != path.parent:
        return None
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    # A file system that ignores case also answers for a file with another spelling.
    other = path.name.swapcase()
    if other != path.name and os.path.lexists(path.with_name(other)):
        names = os.listdir(path.parent)
        if path.name not in names and path.name.lower() in map(str.lower, names):
            return None
    return found


def set_entries(top: Path, entries: Iterable[tuple[bytes, str | None]], **variables: str) -> None:
    """Set or remove entries of an index. git makes all of these changes, or none."""
    listed = sorted(entries, key=lambda entry: entry[1] is not None)
    no_file = f"0 {'0' * len(git(top, 'rev-parse', 'HEAD'))}"
    lines = b"".join((entry or no_file).encode() + b"\t" + name + b"\0" for name, entry in listed)
    git_bytes(top, "update-index", "-z", "--index-info", input=lines, **variables)


def index_entries(top: Path, **variables: str) -> dict[bytes, str]:
    """Return the mode and the object id of each path in an index."""
    listing = git_bytes(top, "ls-files", "-z", "--stage", input=b"", **variables).split(b"\0")[:-1]
    parts = (line.partition(b"\t") for line in listing)
    return {name: entry.decode().rpartition(" ")[0] for entry, _, name in parts}


def put(top: Path, name: str, source: Path | None, temporary_name: str) -> None:
    """Move a file into place, or with None delete what is there. No symlink is followed."""
    target = top / name
    if files.real_path(target.parent) != target.parent:
        raise OkstraError(f"a folder of {name} has become a symlink")
    if source is None:
        target.unlink()
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():
        for emptied, _, _ in os.walk(target, topdown=False):
            os.rmdir(emptied)
    elif os.path.lexists(target) and state_of(top, name) is None:
        raise OkstraError(f"a special file, or one whose name differs in case, is at {name}")
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move_across(source, target.with_name(temporary_name), target)


def files_below(folder: Path) -> Iterator[Path]:
    """Yield everything in a folder that is no folder itself. No symlink is followed."""
    if folder.is_dir() and not folder.is_symlink():
        for path in folder.iterdir():
            yield from files_below(path) if path.is_dir() and not path.is_symlink() else [path]


def _move_across(source: Path, temporary: Path, target: Path) -> None:
    """Move a file to another file system, where it still appears all at once."""
    try:
        shutil.copy2(source, temporary, follow_symlinks=False)
        if not temporary.is_symlink():
            files.sync(temporary)
        os.replace(temporary, target)
    except OSError as error:
        delete(temporary)
        raise OSError(error.errno, error.strerror, str(target)) from None
    source.unlink()


def remove_if_empty(folder: Path) -> bool:
    with suppress(OSError):
        if files.real_path(folder) == folder:
            folder.rmdir()
    return not os.path.lexists(folder)
