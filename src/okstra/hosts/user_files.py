"""Reading and writing a file that belongs to the user or the host, and keeping its attributes."""

import errno
import os
import stat
from pathlib import Path

from okstra.util import files, log


def read(path: Path) -> str | None:
    """Read a text file with its line ends and byte order mark, or return None if it is missing."""
    if not os.path.lexists(path):
        return None
    if not path.is_file():
        raise ValueError("it is not a regular file")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None


def write(path: Path, text: str) -> None:
    """Write a file atomically, through any symlink, and keep its mode and owner."""
    target = files.real_path(path)
    found = files.stat_or_none(target)
    if found and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))
    if found and found.st_nlink > 1:  # Replacing the file would break its hard links.
        target.write_bytes(text.encode())
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(target, durable=True) as file:
        if found:
            os.fchmod(file.fileno(), stat.S_IMODE(found.st_mode))
            with log.suppress(PermissionError):
                os.fchown(file.fileno(), found.st_uid, found.st_gid)
        file.write(text.encode())
