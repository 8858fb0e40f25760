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
        self._last: AppendRequest | None = None

    @property
    def is_drained(self) -> bool:
        """Whether the recorder has dealt with every event that was sent."""
        return self._last is None or self._last.done.is_set()

    async def record(self, *events: Event) -> bool:
        """Return once `events` are in the journal. False if the state refused the first of them."""
        request = AppendRequest(events)
        # Shielded, because a cancelled scope still has to record how its work ended.
        with anyio.CancelScope(shield=True):
            self._last = request
            try:
                self._stream.send_nowait(request)  # `send` would cost a turn of the event loop.
            except anyio.WouldBlock:
                await self._stream.send(request)
            await request.done.wait()
        if request.error:
            raise request.error
        return request.admitted

    def record_soon(self, event: Event) -> bool:
        """Send an event ahead of all later ones, and do not wait. False if the channel is full."""
        try:
            self._stream.send_nowait(request := AppendRequest((event,)))
        except anyio.WouldBlock:
            return False
        self._last = request
        return True


async def receive_batch(receiver: MemoryObjectReceiveStream[T]) -> list[T]:
    """Wait for an item, and return it with all that wait behind it. Empty at the channel's end."""
    items = []
    with suppress(anyio.WouldBlock, anyio.EndOfStream):
        items.append(await receiver.receive())
        while True:
            items.append(receiver.receive_nowait())
    return items
