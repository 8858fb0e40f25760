"""The `cli-wrapper` backend: child processes, in slots that one guardian forks."""

import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import anyio

from okstra.backends.base import Placement, RoundKey, Worker
from okstra.backends.link import Link, SlotWorker
from okstra.process import wire
from okstra.process.bootstrap import guardian_argv
from okstra.process.tree import GIVE_UP_SECONDS

_CAUSES_THAT_RETIRE_A_SLOT = ("signalled", "slot-lost")


class ChildBackend:
    def __init__(self, workers_lock: Path) -> None:
        """`workers_lock` stays locked for as long as any worker lives."""
        self._workers_lock = workers_lock
        self._guardians: list[subprocess.Popen[bytes]] = []
        self._control: socket.socket | None = None
        self._forking = anyio.Lock()
        self._idle: list[Link] = []

    async def prepare(self) -> None:
        self._control_socket()

    async def start(self, launch: wire.Launch, placement: Placement) -> Worker:
        link = self._idle_slot() or await self._new_slot()
        await link.send(launch)

        def on_exit(ending: wire.Exited) -> None:
            if ending.cause in _CAUSES_THAT_RETIRE_A_SLOT:
                link.close()
            else:
                self._idle.append(link)

        return SlotWorker(link, on_exit)

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        return 0  # A finished child holds nothing.

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().close()
        if self._control:
            self._control.close()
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
                    control = self._control_socket()
                    await anyio.wait_writable(control)
                    socket.send_fds(control, [b"."], [theirs.fileno()])
            # Only a slot that is ready holds the workers lock, so only then may it launch.
            await link.receive()
        except BaseException:
            link.close()
            raise
        return link

    def _control_socket(self) -> socket.socket:
        if self._control and self._guardians[-1].poll() is None:
            return self._control
        if self._control:  # Somebody killed the guardian. Its slots work on without it.
            self._control.close()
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
        self._guardians.append(guardian)
        self._control = ours
        return ours
