"""The recorder: the supervisor's one writer of the journal, and of what is derived from it."""

import math
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing

import anyio

from okstra.contracts.events import Event
from okstra.journal.channel import AppendRequest, EventSender, receive_batch
from okstra.journal.file import Journal
from okstra.journal.layout import RunLayout
from okstra.journal.projection import write_team_state
from okstra.journal.state import RunState
from okstra.observe.index import MIN_INDEXED_BYTES, IndexKeeper
from okstra.supervisor.async_journal import (
    finish_in_thread,
    read_backlog,
    render_rows,
    take_lock,
    try_lock,
)
from okstra.supervisor.output import OutputRecorder
from okstra.util import log
from okstra.util.errors import OkstraError
from okstra.util.threads import in_thread

CHANNEL_SIZE = 256
_FOLLOW_SECONDS = 0.05
_SYNC_SECONDS = 0.02
_PROJECTION_SHARE = 0.03
"""The share of the time that goes to team-state: a small run's is instant, a huge one's cheap."""
_SECONDS_A_ROW = 1e-5
"""About what one row adds to a write of team-state."""
_LONGEST_REST_AFTER_A_STALL = 1
"""In seconds. Time lost to the disk or Ctrl-Z says little about the next write's cost."""
_INDEX_SECONDS, _INDEX_SHARE = 0.04, 0.02
"""The least time between two updates of the index, and the largest share of the time they take."""
_FIRST_INDEX_SECONDS = 0.1
"""A supervisor that is done sooner writes a big run's index only once, as it leaves."""
_INDEX_RETRY_SECONDS = 5
LAST_LOCK_WAIT_SECONDS = 10
"""How long a run that is stopping waits for the append lock. Until then there is no limit."""


class LockNotReleased(OkstraError):
    """A run that is stopping has given up on the append lock. It resumes as after a crash."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(
            f"another process has held the lock on {journal.layout.journal} for "
            f"{LAST_LOCK_WAIT_SECONDS} s, so the last events could not be recorded"
        )


def save_costs_if_possible(layout: RunLayout, state: RunState) -> None:
    """A read-only home must not stop a run. `cost` and `prune` save later what is missing."""
    if state.charges:
        from okstra.observe.cost_history import save_costs  # Plain commands never need it.

        with log.suppress(OSError):
            save_costs(layout, state)


class _Waiters:
    """An event that can be waited for again and again. With no waiter, `wake` costs nothing."""

    _event: anyio.Event | None = None

    def next_event(self) -> anyio.Event:
        self._event = self._event or anyio.Event()
        return self._event

    def wake(self) -> None:
        if self._event:
            self._event.set()
            self._event = None


class Recorder(EventSender):
    """The consumer of a run's two bounded channels: events for the journal, and workers' output.

    It also folds in what other processes append, syncs the journal, and keeps up team-state and
    the index.
    """

    def __init__(self, journal: Journal) -> None:
        sender, self._requests = anyio.create_memory_object_stream[AppendRequest](CHANNEL_SIZE)
        super().__init__(sender)
        self.output = OutputRecorder()
        self._journal = journal
        self._watchers, self._upkeep = _Waiters(), _Waiters()
        # Our two users of the append lock queue here, which is quicker than polling for it.
        self._writing = anyio.Lock(fast_acquire=True)
        self._lock_wait = anyio.CancelScope()
        self._longest_lock_wait = math.inf

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Record for the length of the block. What was sent in it is written before it ends."""
        async with anyio.create_task_group() as consumer:
            consumer.start_soon(self._append_requests)
            with self._stream:
                async with self.output.running(), anyio.create_task_group() as upkeep:
                    upkeep.start_soon(self._follow)
                    upkeep.start_soon(self._keep_synced)
                    upkeep.start_soon(self._keep_projected)
                    upkeep.start_soon(self._keep_indexed)
                    upkeep.start_soon(self._limit_lock_waits_once_stopping)
                    yield
                    upkeep.cancel_scope.cancel()

    async def record_at_once(self, *events: Event) -> bool:
        """`record`, which writes in the caller's own turn if nothing is ahead of the events.

        It is for the start and the success of a command, which may come by the thousand. So it may
        let no other task run, and `next_change` may be up to `_FOLLOW_SECONDS` late to tell of it.
        """
        may_write = self.is_drained and not self._lock_wait.cancelled_caught
        if not (may_write and (admitted := self._journal.append_if_free(events))):
            return await self.record(*events)
        self._upkeep.wake()
        return admitted[0]

    def next_change(self) -> anyio.Event:
        """Return an event that is set at the next change of the state.

        Take it before looking at the state, so that no change can slip in between. An
        `anyio.Condition` would instead need its lock to be held from the look to the wait.
        """
        return self._watchers.next_event()

    def notify(self) -> None:
        """Wake whoever waits for `next_change`."""
        self._watchers.wake()
        self._upkeep.wake()

    async def _append_requests(self) -> None:
        # Shielded, because it must outlive the cancelled attempts, whose final events it writes.
        with anyio.CancelScope(shield=True), self._requests:
            while requests := await receive_batch(self._requests):
                await self._append(requests)
                self.notify()

    async def _append(self, requests: list[AppendRequest]) -> None:
        events = (event for request in requests for event in request.events)
        try:
            async with self._writing:
                with await self._take_lock():
                    admitted = self._journal.append(events)
        except Exception as error:  # Raised here, it would leave the senders waiting for ever.
            for request in requests:
                request.error = error
        else:
            position = 0
            for request in requests:
                request.admitted = admitted[position]
                position += len(request.events)
        for request in requests:
            request.done.set()

    async def _take_lock(self) -> ExitStack:
        # After one wait has run out, no later event is written: the journal would have a gap.
        if not self._lock_wait.cancelled_caught:
            if lock := await try_lock(self._journal):  # The usual case needs no cancel scope.
                return lock
            with anyio.move_on_after(self._longest_lock_wait) as self._lock_wait:
                return await take_lock(self._journal)
        raise LockNotReleased(self._journal)

    async def _limit_lock_waits_once_stopping(self) -> None:
        """Appends are shielded, so without this a held lock would outlast a Ctrl-C for ever."""
        try:
            await anyio.sleep_forever()
        finally:
            self._longest_lock_wait = LAST_LOCK_WAIT_SECONDS
            self._lock_wait.deadline = anyio.current_time() + LAST_LOCK_WAIT_SECONDS

    async def _follow(self) -> None:
        """Fold in what other processes append. It takes no lock, so a held one hides no cancel."""
        seen = self._journal.state.seq
        while True:
            await anyio.sleep(_FOLLOW_SECONDS)
            await read_backlog(self._journal)
            self._journal.read()
            if self._journal.state.seq != seen:
                seen = self._journal.state.seq
                self.notify()

    async def _wait_past(self, seq: int) -> int:
        while self._journal.state.seq == seq:
            await self._upkeep.next_event().wait()
        return self._journal.state.seq

    async def _keep_synced(self) -> None:
        """A write already survives SIGKILL. A sync is for power loss, so no job waits for one."""
        synced = 0
        while True:
            synced = await self._wait_past(synced)
            await in_thread(self._journal.sync)
            await anyio.sleep(_SYNC_SECONDS)

    async def _keep_indexed(self) -> None:
        journal, seen = self._journal, 0
        await anyio.sleep(_FIRST_INDEX_SECONDS)
        while journal.fingerprint.size < MIN_INDEXED_BYTES:
            seen = await self._wait_past(seen)
            await anyio.sleep(_INDEX_SECONDS)
        while True:
            # It is only a cache, so a failure to write it must not stop the run.
            with log.suppress(OSError), closing(IndexKeeper(journal)) as keeper:
                while True:
                    await self._update_index(keeper)
            await anyio.sleep(_INDEX_RETRY_SECONDS)

    async def _update_index(self, keeper: IndexKeeper) -> None:
        """Bring the index up to date, and return when the next update is due."""
        while keeper.add_some():
            await anyio.lowlevel.checkpoint()
        began, journal = time.thread_time(), self._journal
        indexed, found = journal.state.seq, journal.fingerprint
        # Otherwise another process has appended, and `_follow` will soon fold that in.
        if not journal.unread_bytes:
            keeper.seal(found)
        await anyio.sleep(max(_INDEX_SECONDS, (time.thread_time() - began) / _INDEX_SHARE))
        await self._wait_past(indexed)

    async def _keep_projected(self) -> None:
        # The admission of the work has just written team-state, so we begin with the rest for that.
        projected, worked = 0, len(self._journal.state.jobs) * _SECONDS_A_ROW
        await anyio.sleep(min(worked / _PROJECTION_SHARE, _LONGEST_REST_AFTER_A_STALL))
        while True:
            await self._wait_past(projected)
            worked = await render_rows(self._journal)
            async with self._writing:
                with await take_lock(self._journal) as lock:
                    projected, began = self._journal.state.seq, anyio.current_time()
                    worked += await finish_in_thread(lock, self._project)
            elapsed = anyio.current_time() - began
            rest = min(elapsed / _PROJECTION_SHARE, _LONGEST_REST_AFTER_A_STALL)
            await anyio.sleep(max(rest, worked / _PROJECTION_SHARE))

    def _project(self) -> float:
        """Write team-state, and return the CPU time that it took."""
        began = time.thread_time()
        write_team_state(self._journal.layout, self._journal.state, owned=True)
        save_costs_if_possible(self._journal.layout, self._journal.state)
        return time.thread_time() - began
