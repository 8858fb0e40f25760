"""The supervisor's end of a slot's socket: a bounded channel for output and status."""

import socket
from contextlib import suppress
from typing import Self

import anyio

from okstra.backends.base import Report
from okstra.process import wire
from okstra.process.tree import GIVE_UP_SECONDS

_RECEIVE_BYTES = 256 * 1024
_INTERIM_REPORTS = (wire.Started, wire.Output, wire.Collecting)
STOP_WAIT_SECONDS = GIVE_UP_SECONDS + 10
"""How long a slot that was told to stop may keep us waiting, before it counts as lost."""
SLOT_LOST = wire.Exited(None, "slot-lost", "the death of the okstra process that watched it")


class Link:
    """A connection to one slot, which carries `wire` messages. Closing it ends the slot."""

    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self._socket = sock
        self._inbox = bytearray()

    async def send(self, message: wire.Message) -> None:
        """Send a message. If the slot is gone, `receive` tells, so that is no error here."""
        unsent = memoryview(wire.encode(message))
        with suppress(ConnectionError):
            while unsent:
                try:
                    unsent = unsent[self._socket.send(unsent) :]
                except BlockingIOError:
                    # Shielded, because a slot would take what follows half a message for its rest.
                    with anyio.CancelScope(shield=True):
                        await anyio.wait_writable(self._socket)

    async def receive(self) -> wire.Message | None:
        """Return the next message, or None once the slot, and all that it started, is gone."""
        while (message := wire.take_message(self._inbox)) is None:
            await anyio.wait_readable(self._socket)
            try:
                data = self._socket.recv(_RECEIVE_BYTES)
            except BlockingIOError:
                continue
            except ConnectionError:
                return None
            if not data:
                return None
            self._inbox += data
        return message

    def has_next(self, kind: type[wire.Message]) -> bool:
        """Whether the next message is of that kind, and has been read from the socket already."""
        return wire.starts_with(self._inbox, kind)

    def is_alive(self) -> bool:
        """Whether an idle slot is still there. It sends nothing unless it is ending."""
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    async def aclose(self) -> None:
        """Hang up, and wait until the slot has ended its tree and gone."""
        # Shielded, because a cancelled caller must not leave while the tree still runs.
        with suppress(OSError), anyio.move_on_after(STOP_WAIT_SECONDS, shield=True):
            self._socket.shutdown(socket.SHUT_WR)
            while await self.receive() is not None:
                pass
        self.close()

    def close(self) -> None:
        self._socket.close()


class SlotWorker:
    """A worker in a slot, wherever that slot runs. Leaving its `async with` ends the tree."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._wait_left: float | None = None
        """The seconds of waiting that are left after `stop`."""
        self.exited: wire.Exited | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.exited is None:
            # Unshielded, a cancelled attempt would leave before its tree is gone.
            with anyio.CancelScope(shield=True):
                await self.stop()
                while self.exited is None:
                    await self.receive()

    async def receive(self) -> Report:
        if self._wait_left is None:
            message = await self._link.receive()
        else:
            message = await self._receive_within(self._wait_left)
        if isinstance(message, wire.Started) and self._link.has_next(wire.Exited):
            return wire.Started(message.pid, message.process_start, has_exited=True)
        if isinstance(message, _INTERIM_REPORTS):
            return message
        self.exited = message if isinstance(message, wire.Exited) else SLOT_LOST
        return self.exited

    async def stop(self) -> None:
        if self.exited is None and self._wait_left is None:
            self._wait_left = STOP_WAIT_SECONDS
            await self._link.send(wire.Stop())

    def show(self, output: bytes) -> None:
        pass

    async def _receive_within(self, seconds: float) -> wire.Message | None:
        """Return None if the slot is frozen. A slow reader does not use up the slot's time."""
        message, deadline = None, anyio.current_time() + seconds
        with anyio.CancelScope(deadline=deadline):
            message = await self._link.receive()
        self._wait_left = deadline - anyio.current_time()
        return message
