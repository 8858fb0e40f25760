"""Changing a file that belongs to the user or the host."""

import errno
import os
import stat
from pathlib import Path

from okstra.util import files, log


def read(path: Path) -> str | None:
    """None if there is no such file. Line ends and a byte order mark are kept."""
    if not os.path.lexists(path):
        return None
    if not path.is_file():
        raise ValueError("it is not a regular file")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text") from None


def write(path: Path, text: str) -> None:
    """Atomically, through any symlink, and with the mode and owner that the file had."""
    target = files.real_path(path)
    found = files.stat_or_none(target)
    if found and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))
    if found and found.st_nlink > 1:  # A new file would part it from its other names.
        target.write_bytes(text.encode())
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(target, durable=True) as file:
        if found:
            os.fchmod(file.fileno(), stat.S_IMODE(found.st_mode))
            with log.suppress(PermissionError):
                os.fchown(file.fileno(), found.st_uid, found.st_gid)
        file.write(text.encode())
