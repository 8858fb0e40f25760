"""The supervisor's one way into the journal, and its ear on what others append."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import anyio

from okstra.contracts.events import Event
from okstra.journal.file import Journal
from okstra.journal.projection import write_team_state
from okstra.supervisor.append_lock import under_lock
from okstra.util.errors import OkstraError

_CHANNEL_SIZE = 256
_FOLLOW_SECONDS = 0.05
_SYNC_SECONDS = 0.02
_PROJECTION_SHARE = 0.03
"""Of the supervisor's time, so a small run's team-state is instant and a huge one's is cheap."""
_LONGEST_REST_AFTER_A_STALL = 1
"""Seconds. Time lost to the disk or Ctrl-Z says little about the next write's cost."""


@dataclass(slots=True)
class _Request:
    events: tuple[Event, ...]
    done: anyio.Event = field(default_factory=anyio.Event)
    admitted: bool = False
    error: Exception | None = None


class Recorder:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._sender, self._receiver = anyio.create_memory_object_stream[_Request](_CHANNEL_SIZE)
        self._change: anyio.Event | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as consumer:
            consumer.start_soon(self._append_requests)
            with self._sender:
                async with anyio.create_task_group() as upkeep:
                    for chore in (self._follow, self._keep_synced, self._keep_projected):
                        upkeep.start_soon(chore)
                    yield
                    upkeep.cancel_scope.cancel()

    async def record(self, *events: Event) -> bool:
        """Append `events`, even in a cancelled scope. False if the first one came too late."""
        with anyio.CancelScope(shield=True):
            admitted = await self.record_under_shield(*events)
        return admitted  # noqa: RET504 - mypy thinks that a scope might swallow a return

    async def record_under_shield(self, *events: Event) -> bool:
        """`record`, for a caller with a shield of its own. A scope is dear on a short job."""
        request = _Request(events)
        try:
            self._sender.send_nowait(request)
        except anyio.WouldBlock:
            await self._sender.send(request)
        await request.done.wait()
        if request.error:
            raise request.error
        return request.admitted

    def next_change(self) -> anyio.Event:
        """Take it before looking at the state, so that no change can slip in between."""
        self._change = self._change or anyio.Event()
        return self._change

    def notify(self) -> None:
        if self._change:
            self._change.set()
            self._change = None

    async def _append_requests(self) -> None:
        # Shielded: it must outlive the cancelled attempts, whose final events it writes.
        with anyio.CancelScope(shield=True), self._receiver:
            async for first in self._receiver:
                requests = [first]
                with suppress(anyio.WouldBlock, anyio.EndOfStream):
                    while True:
                        requests.append(self._receiver.receive_nowait())
                await self._append(requests)
                self.notify()

    async def _append(self, requests: list[_Request]) -> None:
        events = (event for request in requests for event in request.events)
        try:
            admitted = await under_lock(self._journal, lambda: self._journal.append(events))
        except (OSError, OkstraError) as error:
            for request in requests:
                request.error = error
        else:
            position = 0
            for request in requests:
                request.admitted = admitted[position]
                position += len(request.events)
        for request in requests:
            request.done.set()

    async def _follow(self) -> None:
        seen = self._journal.state.seq
        while True:
            await anyio.sleep(_FOLLOW_SECONDS)
            self._journal.read()
            if self._journal.state.seq != seen:
                seen = self._journal.state.seq
                self.notify()

    async def _past(self, seq: int) -> int:
        while self._journal.state.seq == seq:
            await self.next_change().wait()
        return self._journal.state.seq

    async def _keep_synced(self) -> None:
        """A write already survives SIGKILL. A sync is for power loss, so no job waits for one."""
        synced = 0
        while True:
            synced = await self._past(synced)
            await anyio.to_thread.run_sync(self._journal.sync)
            await anyio.sleep(_SYNC_SECONDS)

    async def _keep_projected(self) -> None:
        projected = 0
        while True:
            await self._past(projected)
            projected, rest = await under_lock(self._journal, self._project)
            await anyio.sleep(rest)

    def _project(self) -> tuple[int, float]:
        """Write team-state. Return the `seq` that it shows, and how long to rest after it."""
        began, cpu_began = anyio.current_time(), time.thread_time()
        write_team_state(self._journal.layout, self._journal.state, owned=True)
        elapsed, worked = anyio.current_time() - began, time.thread_time() - cpu_began
        rest = min(elapsed / _PROJECTION_SHARE, _LONGEST_REST_AFTER_A_STALL)
        return self._journal.state.seq, max(rest, worked / _PROJECTION_SHARE)
