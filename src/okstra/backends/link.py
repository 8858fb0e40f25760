"""The supervisor's end of a slot's socket: a bounded channel for output and status."""

import socket
from collections.abc import Callable
from contextlib import suppress

import anyio

from okstra.backends.base import Report
from okstra.process import wire
from okstra.process.tree import GIVE_UP_SECONDS

_RECEIVE_BYTES = 256 * 1024
PATIENCE_SECONDS = GIVE_UP_SECONDS + 10
SLOT_LOST = wire.Exited(None, "slot-lost", "the death of the okstra process that watched it")


class Link:
    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        self._socket = sock
        self._inbox = bytearray()

    async def send(self, message: wire.Message) -> None:
        """A slot that is gone shows on `receive`, so it is no error here."""
        unsent = memoryview(wire.encode(message))
        with suppress(ConnectionError):
            while unsent:
                try:
                    unsent = unsent[self._socket.send(unsent) :]
                except BlockingIOError:
                    with anyio.CancelScope(shield=True):  # Half a message would jam the slot.
                        await anyio.wait_writable(self._socket)

    async def receive(self) -> wire.Message | None:
        """None once the slot, and all that it started, is gone."""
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
        """For an idle slot, which has nothing to say unless it is ending."""
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    async def aclose(self) -> None:
        """Cut the lifeline, and wait until the slot has gone."""
        with suppress(OSError), anyio.move_on_after(PATIENCE_SECONDS, shield=True):
            self._socket.shutdown(socket.SHUT_WR)
            while await self.receive() is not None:
                pass
        self.close()

    def close(self) -> None:
        self._socket.close()


class SlotWorker:
    """An attempt in a slot, wherever that slot runs."""

    def __init__(self, link: Link, on_exit: Callable[[wire.Exited], None]) -> None:
        self._link, self._on_exit = link, on_exit
        self._has_exited = False

    async def receive(self) -> Report:
        message = await self._link.receive()
        if isinstance(message, wire.Started) and self._link.has_next(wire.Exited):
            return wire.Started(message.pid, message.process_start, is_old_news=True)
        if isinstance(message, wire.Started | wire.Output | wire.Collecting):
            return message
        return self._exited(message if isinstance(message, wire.Exited) else SLOT_LOST)

    async def stop(self, heed: Callable[[Report], None]) -> None:
        if self._has_exited:
            return
        with anyio.move_on_after(PATIENCE_SECONDS, shield=True):
            await self._link.send(wire.Stop())
            while not self._has_exited:
                heed(await self.receive())
        if not self._has_exited:  # The slot itself is frozen.
            heed(self._exited(SLOT_LOST))

    def show(self, output: bytes) -> None:
        pass

    def _exited(self, ending: wire.Exited) -> wire.Exited:
        self._has_exited = True
        self._on_exit(ending)
        return ending
