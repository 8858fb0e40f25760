"""The guardian forks slots, and ends what a killed slot leaves behind.

One small interpreter serves a whole run, because a new one per job would cost more than the job.
"""

import fcntl
import gc
import os
import resource
import select
import socket
import sys
import time
from contextlib import suppress

from okstra.process import wire
from okstra.process.signals import SignalPipe, reap_children
from okstra.process.slot import Slot
from okstra.process.table import FAST_PATHS, process_table, subreaper_call
from okstra.process.tree import Members, adopted_tree, end_tree

_ROOM_FOR_ONE_FD = socket.CMSG_LEN(4)
_REHEARSALS = 9
"""Python 3.11 rewrites a function's bytecode at its eighth call, and its caches at the next."""


class Guardian:
    """The parent of a run's slots. It forks them, and ends the tree of one that is killed."""

    def __init__(self, workers_lock_path: str) -> None:
        # Inherited by every slot, and so held until the last tree of this run is gone.
        fcntl.flock(os.open(workers_lock_path, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_SH)
        self._table = process_table()
        self._adopt_orphans = subreaper_call() if self._table.adopts_orphans else lambda: None
        self._adopt_orphans()
        self._signals = SignalPipe()
        self._file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # We hold a socket for every slot.
            most = self._file_limit[1] if self._file_limit[1] >= 0 else 10_240
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, self._file_limit[1]))
        self._poller = select.poll()
        self._control: socket.socket | None = None
        # Bare descriptors: a slot closes its siblings', and would copy the page of each object.
        self._links: dict[int, int] = {}
        self._links_of_the_dead: list[int] = []

    def rehearse(self) -> None:
        """Run a slot's code here, so that slots share what Python caches as it warms up.

        Only before the first fork: an attempt ends every child of the process that it runs in.
        """
        launch = wire.Launch(["true"], "/", {}, os.devnull, os.devnull, max_log_bytes=0)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            slot = Slot(theirs.fileno(), self._table, self._signals)
            for _ in range(_REHEARSALS):
                ours.sendall(wire.encode(launch))
                slot.wait(0)
                slot.serve_one()

    def serve(self, control: socket.socket) -> None:
        """Fork a slot for each socket that arrives on `control`. Return when all have ended."""
        self._control = control
        self._poller.register(self._signals.fd, select.POLLIN)
        self._poller.register(control, select.POLLIN)
        # Kept lean: a page that we write to after a fork becomes that slot's own as well.
        while self._control or self._links:
            for fd, _ in self._poller.poll():
                if fd == self._signals.fd:
                    self._handle_signals()
                else:
                    self._accept()

    def fork_slot(self, link: int) -> None:
        os.set_blocking(link, True)
        os.set_inheritable(link, False)
        gc.freeze()  # A collection in a slot would copy the pages that it shares with us.
        self._signals.hold()
        try:
            if (pid := os.fork()) == 0:
                self._become_slot(link)
            self._links[pid] = link
        except OSError as error:
            with suppress(OSError):  # We answer as the slot would if it could not start its worker.
                refusal = wire.failure("spawn-failed", error, "a process")
                os.write(link, wire.encode(wire.Ready()) + wire.encode(refusal))
            os.close(link)
        self._signals.release()

    def _become_slot(self, link: int) -> None:
        try:
            self._signals.renew()
            if self._control:
                os.close(self._control.fileno())
            for sibling in self._links.values():
                os.close(sibling)
            resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limit)
            self._adopt_orphans()
            Slot(link, self._table, self._signals).serve()
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(0)

    def _accept(self) -> None:
        try:
            rights = self._control.recvmsg(1, _ROOM_FOR_ONE_FD)[1] if self._control else []
        except OSError:
            rights = []
        if rights and rights[0][2]:
            self.fork_slot(int.from_bytes(rights[0][2], sys.byteorder))
        else:
            self._close_control()

    def _handle_signals(self) -> None:
        if signum := self._signals.take_ending_signal():
            self._close_control()
            for pid in self._links:  # Our own children, not yet reaped.
                os.kill(pid, signum)
        self._reap()
        if self._links_of_the_dead:
            self._clean_up_after_slots()

    def _close_control(self) -> None:
        if self._control:
            self._poller.unregister(self._control)
            self._control.close()
            self._control = None

    def _reap(self) -> None:
        for pid in reap_children():
            if pid in self._links:
                self._links_of_the_dead.append(self._links.pop(pid))

    def _orphans(self) -> Members:
        self._reap()
        return adopted_tree(self._table, os.getpid(), spare=self._links)

    def _clean_up_after_slots(self) -> None:
        if self._table.adopts_orphans:
            end_tree(self._table, self._orphans, wait=time.sleep, clock=time.monotonic)
        # Only now does the supervisor learn that they are gone, so it cannot retry too early.
        while self._links_of_the_dead:
            os.close(self._links_of_the_dead.pop())


def main() -> None:
    """Arguments: the workers lock, and the control socket's descriptor."""
    workers_lock_path, control_fd = sys.argv[-2:]
    control = socket.socket(fileno=int(control_fd))
    control.set_inheritable(False)
    guardian = Guardian(workers_lock_path)
    if FAST_PATHS:
        guardian.rehearse()
    guardian.serve(control)
    os._exit(0)
