"""File locks.

The kernel releases a lock when its holder dies, so a held one shows a live process.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from okstra.util import log


def _try_lock(fd: int, kind: int) -> bool:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def logging_wait(path: Path) -> Iterator[None]:
    """Log a wait for the lock at `path`: at once, in case it never ends, and then with its time."""
    log.debug("lock.waiting", path=path)
    with log.timed("lock.waited", path=path):
        yield


def acquire(fd: int, path: Path, *, shared: bool = False) -> None:
    """Lock `fd`, which is `path` opened. This blocks for as long as another process holds it."""
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if not _try_lock(fd, kind):
        with logging_wait(path):
            fcntl.flock(fd, kind)


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        acquire(fd, path, shared=shared)
        yield
    finally:
        os.close(fd)


def is_held(path: Path, *, shared: bool = False) -> bool:
    """Whether anybody holds the lock exclusively or, with `shared`, in any way."""
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _try_lock(fd, fcntl.LOCK_EX if shared else fcntl.LOCK_SH)
    finally:
        os.close(fd)


class Ownership:
    """The exclusive lock that makes a process the supervisor of a run."""

    def __init__(self, fd: int) -> None:
        self._fd: int | None = fd

    @classmethod
    def claim(cls, path: Path) -> "Ownership | None":
        """Take the lock, or return None if another process owns the run.

        Call it under the journal's append lock.
        """
        fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        while not _try_lock(fd, fcntl.LOCK_EX):
            # `is_held` takes a shared lock for an instant. That is not an owner, so try again.
            if not _try_lock(fd, fcntl.LOCK_SH):
                os.close(fd)
                return None
        return cls(fd)

    @property
    def is_released(self) -> bool:
        return self._fd is None

    def release(self) -> None:
        if self._fd is not None:
            # Closing alone would leave the lock held by any forked child.
            fcntl.flock(self._fd, fcntl.LOCK_UN)
        self.leave_to_fork()

    def leave_to_fork(self) -> None:
        """Close our descriptor without unlocking, so that a forked child keeps the lock."""
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
