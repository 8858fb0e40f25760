"""A file watcher, which sleeps until one of some files changes.

`stat` decides, at a short interval, which works everywhere. On Linux a directory notification also
cuts the sleep short, so that we can look less often and still wake sooner.
"""

import fcntl
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from okstra.util import files, log

POLL_SECONDS = 0.025
_NOTIFIED_POLL_SECONDS = 0.25
"""The poll interval under notifications, as a write to a network mount may notify nobody."""
_SECONDS_PER_PATH = 0.001
"""The interval added for each path, so that very many files cost no more CPU than a few."""


class FileWatcher:
    """A watch on some files. Make it before reading them, so that no change can slip in between."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        self._before = self._look()

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        tick = max(POLL_SECONDS, len(self.paths) * _SECONDS_PER_PATH)
        with _notifiers({os.path.dirname(path) or "." for path in self.paths}) as folders:
            was_woken = False
            while True:
                is_armed = _arm(folders)
                if self._look() != self._before or (left := deadline - time.monotonic()) <= 0:
                    return
                # If the last signal was for another file, such as a growing log, poll for one turn.
                if is_armed and not was_woken:
                    timeout = min(left, max(tick, _NOTIFIED_POLL_SECONDS))
                    was_woken = signal.sigtimedwait([signal.SIGIO], timeout) is not None
                else:
                    time.sleep(min(left, tick))
                    was_woken = False

    def _look(self) -> list[object]:
        return list(map(files.fingerprint, self.paths))


@contextmanager
def _notifiers(folders: set[str]) -> Iterator[list[int]]:
    """Open the folders for notifications. Yield no descriptors unless all of them can notify."""
    can_notify = hasattr(fcntl, "F_NOTIFY") and not os.environ.get("OKSTRA_PORTABLE")
    if not can_notify or len(folders) > 64 or threading.active_count() > 1:
        yield []
        return
    signal.signal(signal.SIGIO, lambda *_: None)
    with ExitStack() as stack:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        fds = []
        try:
            for folder in folders:
                fds.append(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
                stack.callback(os.close, fds[-1])
        except OSError as error:
            log.swallowed(error)
            fds = []
        yield fds


def _arm(folders: list[int]) -> bool:
    """Ask for one SIGIO at the next change. Unlike inotify, this costs nothing at exit."""
    try:
        for fd in folders:
            fcntl.fcntl(fd, fcntl.F_NOTIFY, fcntl.DN_MODIFY | fcntl.DN_CREATE | fcntl.DN_RENAME)
    except OSError as error:
        log.swallowed(error)
        return False
    return bool(folders)
