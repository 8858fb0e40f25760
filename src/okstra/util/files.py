"""File helpers, above all atomic writes, so that no reader or crash sees half of a file."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from okstra.util import log


@contextmanager
def _replacing(path: Path | str, *, durable: bool, mode: int) -> Iterator[int]:
    """Yield a temporary file that replaces `path` once written. A symlink is not followed."""
    folder = os.path.dirname(path) or "."
    temporary = f"{folder}/.{os.urandom(8).hex()}.tmp"
    try:
        fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            yield fd
            if durable:
                os.fsync(fd)
        finally:
            os.close(fd)
        os.replace(temporary, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError):
            error.filename, error.filename2 = str(path), None
        raise
    if durable:
        sync(folder)


def write_atomically(
    path: Path | str, data: bytes, *, durable: bool = False, mode: int = 0o666
) -> None:
    with _replacing(path, durable=durable, mode=mode) as fd:
        write_all(fd, data)


@contextmanager
def replacing(path: Path | str, *, durable: bool = False, mode: int = 0o666) -> Iterator[BinaryIO]:
    with _replacing(path, durable=durable, mode=mode) as fd, open(fd, "wb", closefd=False) as file:
        yield file


def copy_atomically(source: Path | str, target: Path | str, *, mode: int = 0o666) -> None:
    with open(source, "rb") as original, replacing(target, mode=mode) as copy:
        shutil.copyfileobj(original, copy)


def write_all(fd: int, data: bytes | bytearray) -> None:
    unwritten = memoryview(data)
    while unwritten:
        unwritten = unwritten[os.write(fd, unwritten) :]


@contextmanager
def errors_naming_path(path: Path | str) -> Iterator[None]:
    """Add `path` to an `OSError` that names no file, as one from a write to a descriptor."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def append_line(path: Path | str, line: bytes) -> None:
    """Append a line in one write, so that concurrent writers do not interleave.

    If a crash left the last line unfinished, the new one starts after a line break.
    """
    fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        size = os.fstat(fd).st_size
        torn = size > 0 and os.pread(fd, 1, size - 1) != b"\n"
        with errors_naming_path(path):
            write_all(fd, b"\n" * torn + line.rstrip(b"\n") + b"\n")
    finally:
        os.close(fd)


def sync(path: Path | str) -> None:
    """Flush a file, or a folder's entries, to disk."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        with errors_naming_path(path):
            os.fsync(fd)
    finally:
        os.close(fd)


def real_path(path: os.PathLike[str] | str) -> Path:
    """Resolve a path. Before Python 3.13, `Path.resolve` raises RuntimeError at a symlink loop."""
    return Path(os.path.realpath(path))


def stat_or_none(path: Path | str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


class Fingerprint(NamedTuple):
    """A value that changes whenever a file is written or replaced."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, found: os.stat_result) -> "Fingerprint":
        return cls(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def fingerprint(path: Path | str) -> Fingerprint | None:
    found = stat_or_none(path)
    return Fingerprint.of(found) if found else None


def modified_at(path: Path | str, *, non_empty: bool = False) -> datetime | None:
    """Return when a regular file was last written, or None if there is no such file."""
    found = stat_or_none(path)
    if not found or not stat.S_ISREG(found.st_mode) or (non_empty and not found.st_size):
        return None
    return datetime.fromtimestamp(found.st_mtime, UTC)


def read_tail(path: Path | str, max_bytes: int) -> str:
    """Read the end of a file. Returns "" if it is missing, unreadable or not a regular file."""
    if modified_at(path) is None:
        return ""
    with log.suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - max_bytes))
        return file.read(max_bytes).decode(errors="replace")
    return ""
