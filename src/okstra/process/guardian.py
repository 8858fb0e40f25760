"""The guardian forks slots, and ends what a killed slot leaves behind.

One small interpreter serves a whole run, because a new one per job would cost more than the job.
In a tmux pane, the same program serves a single slot.
"""

import fcntl
import gc
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from okstra.process.signals import ENDING_SIGNALS, SignalPipe, reap_children
from okstra.process.slot import Slot
from okstra.process.table import become_subreaper, process_table
from okstra.process.tree import Members, adopted_tree, end_tree


class Guardian:
    def __init__(self, workers_lock_path: str) -> None:
        # Inherited by every slot, and so held until the last tree of this run is gone.
        fcntl.flock(os.open(workers_lock_path, os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_SH)
        self._table = process_table()
        if self._table.adopts_orphans:
            become_subreaper()
        self._signals = SignalPipe()
        self._file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # We hold a socket for every slot.
            most = self._file_limit[1] if self._file_limit[1] >= 0 else 10_240
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, self._file_limit[1]))
        self._control: socket.socket | None = None
        self._links: dict[int, socket.socket] = {}
        self._links_of_the_dead: list[socket.socket] = []
        gc.freeze()  # A collection in a slot would copy the pages that it shares with us.

    def serve(self, control: socket.socket | None) -> None:
        """Fork a slot for each socket that arrives on `control`. Return when all have ended."""
        self._control = control
        while self._control or self._links:
            poller = select.poll()
            poller.register(self._signals.fd, select.POLLIN)
            if self._control:
                poller.register(self._control, select.POLLIN)
            if any(fd != self._signals.fd for fd, _ in poller.poll()):
                self._accept()
            if signum := self._signals.take_ending_signal():
                self._close_control()
                for pid in self._links:  # Our own children, not yet reaped.
                    os.kill(pid, signum)
            self._reap()
            if self._links_of_the_dead:
                self._clean_up_after_slots()

    def fork_slot(self, link: socket.socket) -> None:
        link.setblocking(True)
        link.set_inheritable(False)
        # Held back until the slot has a signal pipe of its own.
        signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
        try:
            if (pid := os.fork()) == 0:
                self._become_slot(link)
            self._links[pid] = link
        except OSError:
            link.close()  # The supervisor reads the end of the file, and fails that attempt.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING_SIGNALS)

    def _become_slot(self, link: socket.socket) -> None:
        try:
            self._close_control()
            self._signals.close()
            for sibling in self._links.values():
                sibling.close()
            resource.setrlimit(resource.RLIMIT_NOFILE, self._file_limit)
            Slot(link, self._table).serve()
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
        finally:
            os._exit(0)

    def _accept(self) -> None:
        fds: list[int] = []
        if self._control:
            with suppress(OSError):
                fds = socket.recv_fds(self._control, 1, 1)[1]
        if fds:
            self.fork_slot(socket.socket(fileno=fds[0]))
        else:
            self._close_control()

    def _close_control(self) -> None:
        if self._control:
            self._control.close()
            self._control = None

    def _reap(self) -> None:
        for pid, _ in reap_children():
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
            self._links_of_the_dead.pop().close()


def main() -> None:
    """Arguments: the workers lock, and the control socket's descriptor or a pane's socket path."""
    workers_lock_path, address = sys.argv[-2:]
    if address.isdigit():
        control = socket.socket(fileno=int(address))
        control.set_inheritable(False)
        Guardian(workers_lock_path).serve(control)
    elif link := _connect_from_pane(address):
        guardian = Guardian(workers_lock_path)
        guardian.fork_slot(link)
        guardian.serve(None)
    os._exit(0)


def _connect_from_pane(address: str) -> socket.socket | None:
    """The supervisor may die at any moment, so the pane itself sees that nothing is left."""
    with suppress(OSError, KeyError):
        argv = ["tmux", "set-option", "-p", "-t", os.environ["TMUX_PANE"], "remain-on-exit", "off"]
        os.waitpid(os.posix_spawnp("tmux", argv, os.environ), 0)
    link = socket.socket(socket.AF_UNIX)
    try:
        link.connect(address)
    except OSError:
        return None
    finally:
        with suppress(OSError):
            os.unlink(address)
            os.rmdir(os.path.dirname(address))
    return link
