"""Moving a worker's output from its pipe to its log, up to a limit."""

import fcntl
import os
from contextlib import suppress

from okstra.process import wire
from okstra.process.table import FAST_PATHS

_CHUNK_BYTES = 64 * 1024
_FLOOD_BYTES = 1024 * 1024
"""Past this much, output is spliced in pieces of this size."""
_WRITE_BACK_BYTES = 8 * 1024 * 1024


class Log:
    """A worker's log file, which takes output from its pipes up to a limit on its size."""

    def __init__(self, path: str, max_bytes: int, *, relay: bool) -> None:
        """With `relay`, the caller wants to see every byte."""
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o666)
        self._path, self._max_bytes = path, max_bytes
        self._may_splice = FAST_PATHS and not relay and hasattr(os, "splice")
        self._size = self._written_back = 0
        self.fault: wire.Exited | None = None
        """Why the worker must be ended. From then on, output is dropped."""

    def take_from(self, pipe: int) -> bytes | None:
        """Keep what a readable pipe holds. Return what can be relayed, or None at its end."""
        # Near the limit only a copy will do, since it must see whether one byte more came.
        is_flood = _FLOOD_BYTES <= self._size <= self._max_bytes - _FLOOD_BYTES
        if self._may_splice and is_flood and not self.fault:
            try:
                return b"" if self._splice(pipe) else None
            except OSError:  # The bytes are still in the pipe, and a copy names any real fault.
                self._may_splice = False
        data = os.read(pipe, _CHUNK_BYTES)
        return self._write(data) if data else None

    def close(self) -> None:
        os.close(self._fd)

    def _splice(self, pipe: int) -> int:
        # Not from the start: a user's pipes share one allowance, which quiet workers would waste.
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _FLOOD_BYTES)
        count = os.splice(pipe, self._fd, _FLOOD_BYTES)
        self._grow(count)
        return count

    def _write(self, data: bytes) -> bytes:
        if self.fault:
            return b""
        if len(data) > (room := self._max_bytes - self._size):
            data, self.fault = data[:room], wire.Exited(None, "log-limit")
        try:
            write_all(self._fd, data)
        except OSError as error:
            self.fault = wire.failure("log-failed", error, self._path)
        self._grow(len(data))
        return data

    def _grow(self, count: int) -> None:
        self._size += count
        if FAST_PATHS and self._size - self._written_back >= _WRITE_BACK_BYTES:
            # Linux starts writing these pages out, so the sync of a result has little left to do.
            with suppress(OSError):
                os.posix_fadvise(self._fd, self._written_back, 0, os.POSIX_FADV_DONTNEED)
            self._written_back = self._size


def write_all(fd: int, data: bytes) -> None:
    """Like `util.files.write_all`, whose imports would cost every slot memory."""
    while data:
        data = data[os.write(fd, data) :]
