"""The `cli-wrapper` backend: child processes, in slots that one guardian forks."""

import socket
import subprocess
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

import anyio

from okstra.backends.base import Backend, Placement, Worker
from okstra.backends.link import Link, SlotWorker
from okstra.backends.registry import BackendContext
from okstra.backends.traces import TracingBackend
from okstra.process import wire
from okstra.process.bootstrap import guardian_argv
from okstra.process.tree import GIVE_UP_SECONDS
from okstra.util import log
from okstra.util.threads import in_thread

_CAUSES_THAT_RETIRE_A_SLOT = ("signalled", "slot-lost")


def open_child_backend(context: BackendContext) -> Backend:
    """Make a run's `cli-wrapper` backend. Inside tmux, it also shows its agents in trace panes."""
    children = ChildBackend(context.layout.workers_lock)
    return TracingBackend(children, context.screens) if context.lead else children


class ChildBackend(Backend):
    """The backend that runs workers as child processes, and reuses their slots."""

    def __init__(self, workers_lock: Path) -> None:
        """`workers_lock` stays locked for as long as any worker lives."""
        self._workers_lock = workers_lock
        self._guardians: list[subprocess.Popen[bytes]] = []
        self._control: socket.socket | None = None
        self._forking = anyio.Lock()
        self._idle: list[Link] = []

    async def prepare(self) -> None:
        async with self._forking:
            await self._control_socket()

    def start(
        self, launch: wire.Launch, placement: Placement
    ) -> AbstractAsyncContextManager[Worker]:
        return _ChildWorker(self, launch)

    async def take_slot(self) -> Link:
        """Return a slot that is ready. Give it back with `put_back`, or close it."""
        return self._idle_slot() or await self._new_slot()

    def put_back(self, link: Link) -> None:
        self._idle.append(link)

    def close_idle_slots(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def aclose(self) -> None:
        self.close_idle_slots()
        if self._control:
            self._control.close()
        # Shielded, because the next supervisor waits for the lock that a guardian holds.
        with anyio.move_on_after(GIVE_UP_SECONDS, shield=True):
            while any(guardian.poll() is None for guardian in self._guardians):
                await anyio.sleep(0.002)

    def _idle_slot(self) -> Link | None:
        while self._idle:
            if (link := self._idle.pop()).is_alive():
                return link
            link.close()
        return None

    async def _new_slot(self) -> Link:
        ours, theirs = socket.socketpair()
        link = Link(ours)
        try:
            with theirs, suppress(ConnectionError):
                # One at a time, so that a small socket buffer can never block us.
                async with self._forking:
                    control = await self._control_socket()
                    await anyio.wait_writable(control)
                    socket.send_fds(control, [b"."], [theirs.fileno()])
            # Only a slot that is ready holds the workers lock, so only then may it launch.
            await link.receive()
        except BaseException:
            link.close()
            raise
        return link

    async def _control_socket(self) -> socket.socket:
        """Return the socket of a live guardian, which forks a slot for each one that it is sent."""
        if self._control is None or self._guardians[-1].poll() is not None:
            if self._control:  # Somebody killed the guardian. Its slots work on without it.
                self._control.close()
            self._control = await in_thread(self._start_guardian)
        return self._control

    def _start_guardian(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            guardian = subprocess.Popen(
                guardian_argv(self._workers_lock, str(theirs.fileno())),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # A kill of our process group must leave it to clean up.
            )
        log.debug("guardian.start", pid=guardian.pid)
        self._guardians.append(guardian)
        return ours


class _ChildWorker:
    """The lifetime of one worker. A class, since an async generator would slow a short job."""

    def __init__(self, slots: ChildBackend, launch: wire.Launch) -> None:
        self._slots, self._launch = slots, launch

    async def __aenter__(self) -> Worker:
        self._link = await self._slots.take_slot()
        try:
            await self._link.send(self._launch)
        except BaseException:
            self._link.close()
            raise
        self._worker = SlotWorker(self._link)
        return self._worker

    async def __aexit__(self, *error: object) -> None:
        try:
            await self._worker.__aexit__(*error)
        finally:
            exited = self._worker.exited
            if exited and exited.cause not in _CAUSES_THAT_RETIRE_A_SLOT:
                self._slots.put_back(self._link)
            else:
                self._link.close()
            if exited and exited.is_shortage:  # Each is a process, and processes are short.
                self._slots.close_idle_slots()
