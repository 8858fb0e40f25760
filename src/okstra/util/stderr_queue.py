"""Writing to stderr from a thread, so that a reader who has stopped cannot stop okstra."""

import atexit
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable

_STDERR = 2
_MOST_QUEUED_BYTES = 4 * 2**20
_STALL_SECONDS = 2
"""How long stderr may accept nothing before `flush` gives up on it."""


class StderrQueue:
    """A queue of text for stderr, which one thread writes in order. Adding to it never waits.

    Log lines are dropped while the queue is full. `describe_gap` is then given their number, and
    returns the line that takes their place.
    """

    def __init__(self, describe_gap: Callable[[int], str]) -> None:
        self._describe_gap = describe_gap
        self._start_empty()
        atexit.register(self.flush)
        # A fork copies no thread, and may copy a held lock. What is queued stays the parent's.
        os.register_at_fork(before=self.flush, after_in_child=self._start_empty)

    def _start_empty(self) -> None:
        self._lock = threading.RLock()  # Re-entrant, since a finalizer may log at any moment.
        self._queue: deque[bytes] = deque()
        self._queued_bytes = 0
        self._dropped = 0
        self._writer: threading.Thread | None = None
        self._progress_at = 0.0

    def debug(self, line: str) -> None:
        """Queue a line of the log, if there is room. structlog calls this."""
        with self._lock:
            if self._queued_bytes < _MOST_QUEUED_BYTES and not self._dropped:
                self.put(f"{line}\n")
            else:
                self._dropped += 1

    def put(self, text: str) -> None:
        """Queue text that must not be dropped, such as an error message."""
        data = text.encode(errors="backslashreplace")
        with self._lock:
            self._queue.append(data)
            self._queued_bytes += len(data)
            if self._writer is None:
                self._progress_at = time.monotonic()
                writer = threading.Thread(target=self._write_queued, name="okstra-log", daemon=True)
                writer.start()
                self._writer = writer

    def flush(self) -> None:
        """Wait until everything is written, or until stderr has stalled."""
        while (writer := self._writer) is not None:
            remaining = self._progress_at + _STALL_SECONDS - time.monotonic()
            if remaining <= 0:
                return
            writer.join(remaining)

    def _write_queued(self) -> None:
        """Write until the queue is empty, and end, so that the process can fork after a `flush`."""
        while (data := self._take()) is not None:
            try:
                self._write(memoryview(data))
            except OSError:
                continue  # The reader has gone, so there is nobody left to tell.

    def _take(self) -> bytes | None:
        with self._lock:
            if self._dropped and not self._queue:
                self.put(f"{self._describe_gap(self._dropped)}\n")
                self._dropped = 0
            if not self._queue:
                self._writer = None
                return None
            # All at once, because a busy event loop lets this thread run only now and then.
            data = b"".join(self._queue)
            self._queue.clear()
            return data

    def _write(self, unwritten: memoryview) -> None:
        size = len(unwritten)
        try:
            while unwritten:
                # Whole lines, and no more than a pipe takes in one piece. So a slow reader counts
                # as progress, and giving up on a stalled one leaves no half of a line behind.
                piece = bytes(unwritten[: select.PIPE_BUF])
                try:
                    written = os.write(_STDERR, piece[: piece.rfind(b"\n") + 1] or piece)
                except BlockingIOError:
                    select.select([], [_STDERR], [])
                    continue
                unwritten, self._progress_at = unwritten[written:], time.monotonic()
        finally:
            with self._lock:
                self._queued_bytes -= size
