"""Looking at processes and signalling one, on Linux and elsewhere."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

FAST_PATHS = sys.platform == "linux" and not os.environ.get("OKSTRA_PORTABLE")
"""`OKSTRA_PORTABLE=1` picks on Linux what other systems get."""


class Process(NamedTuple):
    """A pid and its start time. Unlike a pid alone, it can never come to mean a stranger."""

    pid: int
    start: str


class ProcessTable(Protocol):
    """The system's list of processes, and a way to signal one that cannot hit a reused pid."""

    adopts_orphans: bool
    """Whether a subreaper inherits the orphans of its descendants."""

    def find(self, pid: int) -> Process | None: ...
    def children(self, parent: int) -> list[Process]: ...
    def session(self, leader: int) -> list[Process]: ...
    def send(self, process: Process, signum: int) -> None: ...


def process_table() -> ProcessTable:
    has_proc = os.path.exists(f"/proc/self/task/{os.getpid()}/children")
    return ProcTable() if FAST_PATHS and has_proc else PsutilTable()


def subreaper_call() -> Callable[[], object]:
    """A call that makes its caller a subreaper. Finding it costs far more memory than making it."""
    import ctypes

    set_child_subreaper = 36
    return partial(ctypes.CDLL(None).prctl, set_child_subreaper, 1, 0, 0, 0)


def _read(path: str) -> bytes:
    data = b""
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            while more := os.read(fd, 4096):
                data += more
        finally:
            os.close(fd)
    except OSError:
        return b""
    return data


def _members_of_session(table: ProcessTable, pids: list[int], leader: int) -> list[Process]:
    members = []
    for pid in pids:
        with suppress(OSError):
            # Asked again after `find`, in case the pid changed hands in between.
            if os.getsid(pid) == leader and (found := table.find(pid)) and os.getsid(pid) == leader:
                members.append(found)
    return members


class ProcTable:
    """The `ProcessTable` for Linux, which uses `/proc` and pidfds."""

    adopts_orphans = True

    def find(self, pid: int) -> Process | None:
        return self._stat(pid)[0]

    def children(self, parent: int) -> list[Process]:
        try:
            threads = os.listdir(f"/proc/{parent}/task")
        except OSError:
            return []
        pids = b" ".join(_read(f"/proc/{parent}/task/{thread}/children") for thread in threads)
        found = (self._stat(int(pid)) for pid in pids.split())
        return [child for child, its_parent in found if child and its_parent == parent]

    def session(self, leader: int) -> list[Process]:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        return _members_of_session(self, pids, leader)

    def send(self, process: Process, signum: int) -> None:
        try:
            pidfd = os.pidfd_open(process.pid)
        except (OSError, AttributeError):  # Gone, an old kernel, or a sandbox without pidfds.
            _kill_if_same(self, process, signum)
            return
        # The pidfd pins the process, so no recycling can follow this check.
        with suppress(OSError):
            if self.find(process.pid) == process:
                signal.pidfd_send_signal(pidfd, signum)
        os.close(pidfd)

    @staticmethod
    def _stat(pid: int) -> tuple[Process | None, int]:
        # The name, in brackets, may itself hold brackets and spaces.
        fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split(maxsplit=20)
        return (Process(pid, fields[19].decode()), int(fields[1])) if fields else (None, 0)


class PsutilTable:
    """The portable `ProcessTable`. It may lose an orphan that has left its session."""

    adopts_orphans = False

    def __init__(self) -> None:
        import psutil

        self._psutil = psutil

    def find(self, pid: int) -> Process | None:
        with suppress(self._psutil.Error):
            process = self._psutil.Process(pid)
            if process.status() != self._psutil.STATUS_ZOMBIE:
                return Process(pid, f"{process.create_time():.2f}")
        return None

    def children(self, parent: int) -> list[Process]:
        with suppress(self._psutil.Error):
            children = self._psutil.Process(parent).children()
            return [found for c in children if (found := self.find(c.pid)) and c.is_running()]
        return []

    def session(self, leader: int) -> list[Process]:
        return _members_of_session(self, self._psutil.pids(), leader)

    def send(self, process: Process, signum: int) -> None:
        _kill_if_same(self, process, signum)


def _kill_if_same(table: ProcessTable, process: Process, signum: int) -> None:
    with suppress(OSError):
        if table.find(process.pid) == process:
            os.kill(process.pid, signum)


def is_gone(pid: int) -> bool:
    """True only if it is certain. A sandbox may refuse us a look, and that means unknown."""
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError) as error:
        return not isinstance(error, PermissionError)
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()[:1] == [b"Z"]
