"""Moving the supervisor out of its caller's process group, session and tree."""

import os
import sys
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from okstra.supervisor.interrupts import run_until_interrupted
from okstra.util import log
from okstra.util.errors import OkstraError


def run_detached(
    supervise: Callable[[Callable[[], None]], Awaitable[None]],
    log_path: Path,
    was_cancelled: Callable[[], bool] | None,
) -> None:
    """Run `supervise` in an orphaned fork. Return once it calls its argument, or has ended.

    A fork inherits the owner's lock, so the run is never without one, and it imports nothing anew.
    Call this before any event loop or thread exists.
    """
    ready, announce = os.pipe()
    if middle := os.fork():
        os.close(announce)
        with suppress(ChildProcessError):
            os.waitpid(middle, 0)  # From here on, the supervisor is no descendant of ours.
        os.read(ready, 1)
        os.close(ready)
        return
    try:
        os.close(ready)
        os.setsid()
        if os.fork() == 0:
            _let_go_of_caller(log_path)
            run_until_interrupted(lambda: supervise(lambda: _say_ready(announce)), was_cancelled)
    except OkstraError as error:
        log.flush()
        print(error, file=sys.stderr, flush=True)
    except Exception:
        log.flush()
        traceback.print_exc()
    finally:
        log.flush()
        with suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
        os._exit(0)


def _say_ready(announce: int) -> None:
    with log.suppress(OSError):
        os.write(announce, b".")


def _let_go_of_caller(log_path: Path) -> None:
    """A caller that reads its pipes to their end must not wait for us."""
    for fd in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if fd > 2 and os.get_inheritable(fd):  # What Python opened itself is not inheritable.
                os.close(fd)
    null = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(null, fd)
    with suppress(OSError):
        log_file = os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        for fd in (1, 2):  # A user's workflow may print.
            os.dup2(log_file, fd)
