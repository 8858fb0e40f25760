"""Signals as bytes on a pipe, so that one `poll` waits for them and for sockets alike."""

import os
import signal
from collections.abc import Iterator
from contextlib import suppress

ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class SignalPipe:
    def __init__(self) -> None:
        self.fd, self._write_fd = os.pipe()
        os.set_blocking(self.fd, False)
        os.set_blocking(self._write_fd, False)
        signal.set_wakeup_fd(self._write_fd, warn_on_full_buffer=False)
        for signum in (*ENDING_SIGNALS, signal.SIGCHLD):
            signal.signal(signum, lambda *_: None)
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # Ctrl-Z in a pane must not freeze us.
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def take_ending_signal(self) -> int | None:
        """Empty the pipe. Return a signal that asks this process to end, if one came."""
        with suppress(BlockingIOError):
            return next(
                (signum for signum in os.read(self.fd, 4096) if signum in ENDING_SIGNALS), None
            )
        return None

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        os.close(self.fd)
        os.close(self._write_fd)


def reap_children() -> Iterator[tuple[int, int]]:
    """Yield the pid and exit code of each child that has ended."""
    with suppress(ChildProcessError):
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            yield reaped[0], os.waitstatus_to_exitcode(reaped[1])


def has_children() -> bool:
    """Whether any child is left, dead or alive. False where there is no `waitid` to ask."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):
        return False
    return True
