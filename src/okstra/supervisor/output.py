"""The bounded channel on which attempts' output and status reach the files that record them.

The worker's log does not come this way: its slot writes that. What does is the worker's start, its
answer, and the steps for its audit sidecar.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

import anyio
from anyio.streams.memory import MemoryObjectSendStream

from okstra.journal.channel import receive_batch
from okstra.process import wire
from okstra.providers.base import AnswerPart, ProgressNotice
from okstra.util.threads import in_thread

CHANNEL_SIZE = 64
"""Each item comes from one read of a worker's pipe, so a full channel holds a few megabytes."""

Update = wire.Started | AnswerPart | ProgressNotice
"""A piece of a worker's output or status that is to be written down."""


class _QueuedUpdates(NamedTuple):
    sender: "OutputSender"
    updates: Sequence[Update]
    written: anyio.Event


class OutputSender:
    """One attempt's end of the output channel."""

    def __init__(
        self, stream: MemoryObjectSendStream[_QueuedUpdates], write: Callable[[Update], None]
    ) -> None:
        self._stream, self._write = stream, write
        self._last: anyio.Event | None = None
        self._written: Sequence[Update] = ()
        self.error: Exception | None = None
        """Why an update could not be written. The attempt's files are then incomplete."""

    def send_nowait(self, updates: Sequence[Update]) -> None:
        """Send the updates, or raise `anyio.WouldBlock` if the channel is full."""
        self._stream.send_nowait(item := _QueuedUpdates(self, updates, anyio.Event()))
        self._last = item.written

    async def send(self, updates: Sequence[Update]) -> None:
        """Send the updates once there is room. If this is cancelled, send the same list again."""
        item = _QueuedUpdates(self, updates, anyio.Event())
        await self._stream.send(item)
        self._last = item.written

    async def flush(self) -> None:
        """Wait until all that was sent has been written, or has failed with `error`."""
        if self._last:
            await self._last.wait()

    def write(self, updates: Sequence[Update]) -> None:
        """Write what has come through the channel. The consumer calls this, in its thread."""
        # A send that is cancelled just as room is made may have gone through all the same.
        if updates is self._written:
            return
        self._written = updates
        try:
            for update in updates:
                self._write(update)
        except Exception as error:  # Raised here, it would leave the senders waiting for ever.
            self.error = self.error or error


class OutputRecorder:
    """The consumer of the output channel. It writes in a thread, so a slow disk delays no timeout.

    When the channel is full, attempts stop reading, and their workers block on their own pipes.
    """

    def __init__(self) -> None:
        self._sender, self._receiver = anyio.create_memory_object_stream[_QueuedUpdates](
            CHANNEL_SIZE
        )
        self._error: Exception | None = None

    def sender(self, write: Callable[[Update], None]) -> OutputSender:
        """Return a sender whose updates are given to `write`, in order and in a thread."""
        return OutputSender(self._sender, write)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Consume for the length of the block. A failed write cancels it, and is then raised."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._consume, tasks.cancel_scope)
            with self._sender:
                yield
        if self._error:
            raise self._error

    async def _consume(self, block: anyio.CancelScope) -> None:
        thread = anyio.CapacityLimiter(1)  # Slow git commands may hold all the default threads.
        # Shielded, because a cancelled attempt still sends the end of its answer, and waits for it.
        with anyio.CancelScope(shield=True), self._receiver:
            while items := await receive_batch(self._receiver):
                await in_thread(_write, items, limiter=thread)
                for item in items:
                    self._error = self._error or item.sender.error
                    item.written.set()
                if self._error:
                    block.cancel()


def _write(items: list[_QueuedUpdates]) -> None:
    for item in items:
        item.sender.write(item.updates)
