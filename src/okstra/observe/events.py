"""A run's events as an async stream."""

from collections import deque

import anyio
from anyio.abc import ObjectReceiveStream

from okstra.contracts.base import RunStatus
from okstra.contracts.events import Event
from okstra.journal.file import READ_AHEAD_BYTES, JournalReader
from okstra.journal.layout import RunLayout
from okstra.observe.watcher import POLL_SECONDS
from okstra.util.threads import in_thread


class EventStream(ObjectReceiveStream[Event]):
    """A stream of a run's events, read from the journal at the consumer's pace.

    It can therefore neither lose an event nor stall the run.
    """

    def __init__(self, layout: RunLayout, *, follow: bool) -> None:
        self._journal: JournalReader | None = JournalReader(layout)
        self._follow = follow
        self._unread: deque[Event] = deque()

    async def receive(self) -> Event:
        await anyio.lowlevel.checkpoint()
        while not self._unread:
            if self._journal is None:
                raise anyio.EndOfStream
            if await self._read_backlog(self._journal):
                continue
            events, owned = self._journal.observe()
            self._unread += events
            if (
                not self._follow
                or self._journal.state.status(owned=owned) is not RunStatus.IN_PROGRESS
            ):
                await self.aclose()
            elif not events:
                await anyio.sleep(POLL_SECONDS)
        return self._unread.popleft()

    async def _read_backlog(self, journal: JournalReader) -> bool:
        """Parse a piece of a large backlog in a thread. Return whether there was one."""
        if journal.unread_bytes <= READ_AHEAD_BYTES:
            return False
        ahead = await in_thread(journal.read_ahead)
        self._unread += journal.fold_in(ahead)
        return bool(ahead.lines)

    async def aclose(self) -> None:
        if self._journal:
            self._journal.close()
            self._journal = None
