"""Telling a full disk, which halts a run until there is room, from a fault of one job or merge."""

import errno
import os
from contextlib import suppress
from pathlib import Path

_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MIN_FREE_BYTES = 2**20


def raise_if_disk_full(error: Exception, *folders: Path) -> None:
    """Raise `OSError` if `error`, from a write in `folders`, was caused by a full disk.

    A full disk halts the run until there is room, and is not the fault of one job or merge. git
    does not always name the cause, so the folders' free space is checked too.
    """
    full = next(filter(_is_full, folders), None)
    named = next((code for code in _CODES if os.strerror(code) in str(error)), None)
    if full or named:
        code = named or errno.ENOSPC
        raise OSError(code, os.strerror(code), str(full or folders[0])) from error


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        disk = os.statvfs(folder)  # Some network mounts report no size at all.
        return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < _MIN_FREE_BYTES
    return False
