"""The actor on a node: a guardian and one slot, as the supervisor's own machine has.

The slot's lifeline is held by Ray's worker process, so the tree ends when that process does.
"""

import fcntl
import os
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import ray

from okstra.backends.ray.lease import LEASE_SECONDS
from okstra.backends.ray.node_files import CHUNK_BYTES, NodeFiles, RemoteOutputs
from okstra.backends.ray.remote_launch import RemoteLaunch
from okstra.process import wire
from okstra.process.bootstrap import guardian_argv
from okstra.util.scratch import ScratchFolder
from okstra.util.version import VERSION

_LOCK = "workers.lock"


class NodeInfo(NamedTuple):
    """Where an actor runs: its okstra version, its node, and its scratch folder there."""

    version: str
    node_id: str
    host: str
    folder: str


class NodeSlot:
    """The Ray actor that runs one attempt at a time in a slot on its node.

    Its methods are called from three threads: one for the attempt, one for the lease, and one for a
    stop.
    """

    def __init__(self) -> None:
        self._folder = ScratchFolder(tempfile.gettempdir())
        self._files = NodeFiles(self._folder.path / "attempt")
        self._guardian, self._link = _start_slot(self._folder)
        self._sending = threading.Lock()
        self._is_stopped = False
        self._leased_until: float | None = None
        threading.Thread(target=self._watch_lease, daemon=True).start()

    def info(self) -> NodeInfo:
        node_id = ray.get_runtime_context().get_node_id()
        return NodeInfo(VERSION, node_id, socket.gethostname(), str(self._folder.path))

    def is_usable(self) -> bool:
        """Whether the idle slot is still there. It sends nothing unless it is ending."""
        try:
            self._link.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return isinstance(error, BlockingIOError) and self._folder.path.exists()
        return False

    def add_to_prompt(self, path: str, chunk: bytes) -> wire.Exited | None:
        try:
            self._files.add_to_prompt(path, chunk)
        except OSError as error:
            return _not_started(error)
        return None

    def launch(self, order: RemoteLaunch) -> wire.Exited | None:
        try:
            launch = self._files.prepare(order)
            with self._sending:
                if self._is_stopped:
                    return wire.Exited(None, "stopped")
                self._leased_until = time.monotonic() + LEASE_SECONDS
                self._link.sendall(wire.encode(launch))
        except OSError as error:
            return _not_started(error)
        return None

    def read(self) -> bytes:
        """The slot's next bytes. None are left once it, and all that it started, is gone."""
        with suppress(ConnectionError):
            if data := self._link.recv(CHUNK_BYTES):
                return data
        # If we cut the link ourselves, the tree is still ending.
        wait_for_tree(str(self._folder.path))
        return b""

    def stop(self) -> None:
        with self._sending, suppress(OSError):
            self._is_stopped = True
            self._link.sendall(wire.encode(wire.Stop()))

    def renew_lease(self) -> None:
        with self._sending:
            if self._leased_until is not None:
                self._leased_until = time.monotonic() + LEASE_SECONDS

    def conclude(self) -> RemoteOutputs:
        """End the attempt's lease. If it has left a result, call `clear_away` after reading it."""
        with self._sending:
            self._leased_until = None
        if (outputs := self._files.outputs()).result is None:
            self.clear_away()
        return outputs

    def read_result(self) -> bytes:
        return self._files.read_result()

    def clear_away(self) -> None:
        self._files.clear_away()

    def close(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)
        self._guardian.wait()
        self._folder.close()

    def _watch_lease(self) -> None:
        while (until := self._leased_until) is None or time.monotonic() < until:
            time.sleep(0.5)
        self.close()
        os._exit(1)  # Nobody may be left to dismiss us, and we may hold resources.


def wait_for_tree(folder: str) -> None:
    """Wait until the tree of the actor that had this folder is gone."""
    with suppress(FileNotFoundError), open(os.path.join(folder, _LOCK)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


def _start_slot(folder: ScratchFolder) -> tuple[subprocess.Popen[bytes], socket.socket]:
    (control, its_control), (link, its_link) = socket.socketpair(), socket.socketpair()
    with control, its_control, its_link:
        guardian = subprocess.Popen(
            guardian_argv(folder.path / _LOCK, str(its_control.fileno())),
            stdin=subprocess.DEVNULL,
            stdout=folder.lifeline,  # Its slot inherits this, so the lock outlasts the tree.
            stderr=subprocess.DEVNULL,
            cwd="/",
            pass_fds=[its_control.fileno()],
            start_new_session=True,  # Ray kills a worker's process group when it is done with it.
        )
        its_control.close()
        socket.send_fds(control, [b"."], [its_link.fileno()])
        its_link.close()
        # Only a slot that is ready holds the lock, so only then may it launch.
        if not link.recv(len(wire.encode(wire.Ready())), socket.MSG_WAITALL):
            raise ChildProcessError("okstra's guardian did not start")
    return guardian, link


def _not_started(error: OSError) -> wire.Exited:
    return wire.failure("spawn-failed", error, error.filename)
