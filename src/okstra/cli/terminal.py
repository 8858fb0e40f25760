"""Standard output and standard error. A reader that has gone away is never an error."""

import errno
import os
import select
import sys
from contextlib import suppress

from okstra.util.errors import BadInput, OkstraError
from okstra.util.text import printable

STDOUT, STDERR = 1, 2


def fill_closed_descriptors() -> None:
    """Otherwise a file that we open could become "stdout", and be printed into."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(fd, True)
    os.close(fd)


def write(fd: int, text: str) -> bool:
    """Return whether anybody still reads. Unbuffered, so a stuck thread holds no lock."""
    unwritten = memoryview(text.encode(errors="backslashreplace"))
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
    """A command's result, on stdout."""
    return write(STDOUT, text + "\n")


def say(text: str) -> None:
    """A remark for a person, on stderr."""
    write(STDERR, printable(text) + "\n")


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
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
