"""Writing files so that a reader, or a crash, never meets half of one."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO


def now() -> datetime:
    """The time, to the millisecond that files keep."""
    moment = datetime.now(UTC)
    return moment.replace(microsecond=moment.microsecond // 1000 * 1000)


@contextmanager
def replacing(path: Path, *, durable: bool = False, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is whole. A symlink is not followed."""
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):
            error.filename, error.filename2 = str(path), None
        raise
    if durable:
        sync(path.parent)


def write_atomically(path: Path, data: bytes, *, durable: bool = False, mode: int = 0o666) -> None:
    with replacing(path, durable=durable, mode=mode) as file:
        file.write(data)


def copy_atomically(source: Path, target: Path) -> None:
    with source.open("rb") as original, replacing(target) as copy:
        shutil.copyfileobj(original, copy)


def write_all(fd: int, data: bytes) -> None:
    unwritten = memoryview(data)
    while unwritten:
        unwritten = unwritten[os.write(fd, unwritten) :]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say which file it was when a write to a descriptor fails."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def append_line(path: Path, line: bytes) -> None:
    """Append in one write, so that writers do not interleave, and never onto a torn line."""
    fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        size = os.fstat(fd).st_size
        torn = size > 0 and os.pread(fd, 1, size - 1) != b"\n"
        with naming(path):
            write_all(fd, b"\n" * torn + line.rstrip(b"\n") + b"\n")
    finally:
        os.close(fd)


def sync(path: Path) -> None:
    """Put a file, or a folder's entries, on disk."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        with naming(path):
            os.fsync(fd)
    finally:
        os.close(fd)


def stat_or_none(path: Path | str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def fingerprint(path: Path | str) -> tuple[int, int, int, int] | None:
    """Differs whenever the file has been written or replaced."""
    found = stat_or_none(path)
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns) if found else None


def modified_at(path: Path | str, *, non_empty: bool = False) -> datetime | None:
    """When a regular file was last written, or None if there is no such file."""
    found = stat_or_none(path)
    if not found or not stat.S_ISREG(found.st_mode) or (non_empty and not found.st_size):
        return None
    return datetime.fromtimestamp(found.st_mtime, UTC)


def read_tail(path: Path, max_bytes: int) -> str:
    """The end of a file that a worker wrote. Empty if there is none, or it is no regular file."""
    if modified_at(path) is None:
        return ""
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - max_bytes))
        return file.read(max_bytes).decode(errors="replace")
    return ""
