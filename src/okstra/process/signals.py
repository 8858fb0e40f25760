"""Signals as bytes on a pipe, so that one `poll` waits for them and for sockets alike."""

import os
import signal

# The public wrapper makes enums of its result, which costs each slot ten pages.
from _signal import pthread_sigmask  # type: ignore[import-not-found]

ENDING_SIGNALS = tuple(map(int, (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)))


class SignalPipe:
    """A pipe on which this process's signals arrive. Making one installs the signal handlers."""

    def __init__(self) -> None:
        self._open()
        # Caught, since a worker would inherit what we ignore. Ctrl-Z in a pane must not freeze us.
        for signum in (*ENDING_SIGNALS, signal.SIGCHLD, signal.SIGTSTP):
            signal.signal(signum, lambda *_: None)
        self.release()

    def take_ending_signal(self) -> int | None:
        """Empty the pipe. Return a signal that asks this process to end, if one came."""
        try:
            arrived = os.read(self.fd, 4096)
        except BlockingIOError:
            return None
        for signum in arrived:
            if signum in ENDING_SIGNALS:
                return signum
        return None

    def hold(self) -> None:
        """Around a fork: keep signals back until the child has a pipe of its own."""
        pthread_sigmask(signal.SIG_SETMASK, ENDING_SIGNALS)

    def release(self) -> None:
        pthread_sigmask(signal.SIG_SETMASK, ())

    def renew(self) -> None:
        """In the child of a fork, which keeps the handlers."""
        os.close(self.fd)
        os.close(self._write_fd)
        self._open()
        self.release()

    def _open(self) -> None:
        self.fd, self._write_fd = os.pipe()
        os.set_blocking(self.fd, False)
        os.set_blocking(self._write_fd, False)
        signal.set_wakeup_fd(self._write_fd, warn_on_full_buffer=False)


def reap_children() -> dict[int, int]:
    """The exit code of each child that has ended, by pid."""
    codes = {}
    try:
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            codes[reaped[0]] = os.waitstatus_to_exitcode(reaped[1])
    except ChildProcessError:
        pass
    return codes


def has_children() -> bool:
    """Whether any child is left, dead or alive. False where there is no `waitid` to ask."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (ChildProcessError, AttributeError):
        return False
    return True
