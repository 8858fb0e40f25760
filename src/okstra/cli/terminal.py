"""Writing to standard output and standard error. A reader that has gone away is not an error."""

import errno
import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from okstra.util import log
from okstra.util.errors import BadInput, OkstraError

STDOUT, STDERR = 1, 2


def fill_closed_descriptors() -> None:
    """Open /dev/null on any of descriptors 0 to 2 that is closed.

    Otherwise a file that we open later could get descriptor 1, and be printed into.
    """
    while (fd := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(fd, True)
    os.close(fd)
    if sys.stdin is None:  # Python found it closed.
        sys.stdin = os.fdopen(0, closefd=False)


@contextmanager
def stdout_kept_clean(is_wanted: bool) -> Iterator[None]:
    """Send to stderr what a user's code and its children print, so that stdout stays one JSON."""
    saved = os.dup(STDOUT)
    if is_wanted:
        os.dup2(STDERR, STDOUT)
    try:
        yield
    finally:
        with suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
        os.dup2(saved, STDOUT)
        os.close(saved)


def write(fd: int, text: str | bytes) -> bool:
    """Write text, and return whether anybody is still reading.

    The write is unbuffered, so that a thread that is stuck in it holds no lock.
    """
    if (output := log.output()) and output.stderr:
        # Text goes through the log's queue or waits for it, so that lines stay whole and in order.
        if fd == STDERR and isinstance(text, str):
            output.stderr.put(text)
            return True
        output.stderr.flush()
    unwritten = memoryview(
        text.encode(errors="backslashreplace") if isinstance(text, str) else text
    )
    while unwritten:
        try:
            unwritten = unwritten[os.write(fd, unwritten) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except OSError as error:
            if fd == STDOUT and error.errno not in (errno.EPIPE, errno.EIO, errno.ECONNRESET):
                error.filename = "standard output"
                raise
            return False
    return True


def emit(text: str) -> bool:
    """Print a command's result on stdout, and return whether anybody is still reading."""
    return write(STDOUT, text + "\n")


def say(text: str, *, as_json: bool = False) -> None:
    """Print a remark for a person on stderr. Among the lines of a JSON log, it is JSON too."""
    # Imported late: `--version` and `--help` need neither.
    import json

    from okstra.util.text import printable

    line = printable(text)
    if as_json or ((output := log.output()) and output.is_json):
        message = line.removeprefix("okstra: ")
        line = json.dumps({"event": "remark", "level": "warning", "message": message})
    write(STDERR, line + "\n")


def wait(seconds: float, why: str) -> None:
    """Sleep, after a remark on why, if there is one."""
    if why:
        say(f"okstra: {why}")
    time.sleep(seconds)


def can_redraw(fd: int) -> bool:
    """Whether `fd` is a terminal on which a view can be drawn over its last frame."""
    # Lines of the log would move the cursor between two frames, or be drawn over.
    shows_log = log.output() is not None and os.isatty(STDERR)
    return os.isatty(fd) and os.environ.get("TERM") != "dumb" and not shows_log


def emit_error(error: OkstraError) -> None:
    import json

    faults = error.faults if isinstance(error, BadInput) else []
    # A fault's `job` is a label: a quoted id, or a position such as #3.
    listed = [fault._asdict() | {"job": fault.job and fault.job.strip('"')} for fault in faults]
    with suppress(OSError):
        emit(json.dumps({"ok": False, "error": str(error), "faults": listed}))


def reader_is_gone(fd: int) -> bool:
    poller = select.poll()
    poller.register(fd, 0)
    return any(flags & (select.POLLERR | select.POLLHUP) for _, flags in poller.poll(0))


def flush() -> None:
    log.flush()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
