"""The bounded channel on which a supervisor's tasks send events to its recorder."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from okstra.contracts.events import Event

T = TypeVar("T")


@dataclass(slots=True)
class AppendRequest:
    """Events that are to be appended together, and the recorder's reply once `done` is set."""

    events: tuple[Event, ...]
    done: anyio.Event = field(default_factory=anyio.Event)
    admitted: bool = False
    error: Exception | None = None


class EventSender:
    """The sending end of the channel, which the tasks of one run share."""

    def __init__(self, stream: MemoryObjectSendStream[AppendRequest]) -> None:
        self._stream = stream

    async def record(self, *events: Event) -> bool:
        """Return once `events` are in the journal. False if the state refused the first of them."""
        # Shielded, because a cancelled scope still has to record how its work ended.
        with anyio.CancelScope(shield=True):
            admitted = await self.record_under_shield(*events)
        return admitted  # noqa: RET504 - mypy thinks that a scope might swallow a return

    def record_soon(self, event: Event) -> bool:
        """Send an event ahead of all later ones, and do not wait. False if the channel is full."""
        try:
            self._stream.send_nowait(AppendRequest((event,)))
        except anyio.WouldBlock:
            return False
        return True

    async def record_under_shield(self, *events: Event) -> bool:
        """`record`, for a caller that has its own shield. A second scope slows a short job."""
        request = AppendRequest(events)
        try:
            self._stream.send_nowait(request)  # `send` would cost a turn of the event loop.
        except anyio.WouldBlock:
            await self._stream.send(request)
        await request.done.wait()
        if request.error:
            raise request.error
        return request.admitted


async def receive_batch(receiver: MemoryObjectReceiveStream[T]) -> list[T]:
    """Wait for an item, and return it with all that wait behind it. Empty at the channel's end."""
    items = []
    with suppress(anyio.WouldBlock, anyio.EndOfStream):
        items.append(await receiver.receive())
        while True:
            items.append(receiver.receive_nowait())
    return items
