"""A run's claims in the machine's queue: which jobs may start, and why the others must wait."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import RunStatus
from okstra.journal.active_runs import is_listed, update_active_runs
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState, RunState
from okstra.supervisor.recorder import Recorder
from okstra.util import log
from okstra.util.threads import in_thread

if TYPE_CHECKING:
    from okstra.contracts.machine import MachineClaim
    from okstra.supervisor.machine.queue import MachineQueue, Need

_Key = tuple[str | None, str | None]
"""A job's provider and its `written_folder`."""
_Request = tuple[_Key, tuple[str, ...]]
"""That, and the claims that its batch may borrow."""

_FORGET_SECONDS = 0.4
"""A wait is over once no round has asked for this long. A busy round asks only now and then."""
_RELIST_SECONDS = 2


class RunClaims:
    """A run's link to the machine's queue, which it joins once a job is an agent or a writer.

    A round calls `take` for each job that it would start, and then `settle`.
    """

    def __init__(self, layout: RunLayout, state: RunState, recorder: Recorder) -> None:
        self._layout, self._state, self._recorder = layout, state, recorder
        self._opened: MachineQueue | None = None
        self._held: dict[JobState, MachineClaim] = {}
        self._refused: set[_Request] = set()
        """What `take` has refused since the last `settle`."""
        self._awaited: dict[object, set[_Request]] = {}
        """What each round is waiting for."""
        self._waits: dict[_Key, tuple[str, float]] = {}
        """The reason for each wait, and the time when the queue last gave it."""
        self._warnings: list[str] = []
        self._changed = anyio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the run in the queue for the length of the block, which must end its workers."""
        try:
            async with anyio.create_task_group() as tasks:
                self._tasks = tasks
                tasks.start_soon(self._follow_queue)
                tasks.start_soon(self._stay_listed)
                yield
                tasks.cancel_scope.cancel()
        finally:
            if self._opened:
                self._opened.close()

    def take(self, job: JobState) -> bool:
        """Whether the job may start now. If not, the recorder notifies when to ask again."""
        key = (job.provider, job.written_folder)
        request = (key, tuple(job.batch.plan.inside if job.batch else ()))
        if request in self._refused:
            return False
        answer = self._queue.take(self._need(request))
        if isinstance(answer, str):
            if self._state.waits.get(key) != answer or key not in self._waits:
                self._changed.set()
            self._refused.add(request)
            self._waits[key] = (answer, anyio.current_time())
            return False
        if self._waits.pop(key, None):
            self._changed.set()
        if answer:
            self._held[job] = answer
        return True

    def settle(self, round_scope: object) -> None:
        """Stop waiting for whatever the round has not asked for again, as when it is paused."""
        if not (self._refused or self._awaited):
            return
        before = self._awaited.pop(round_scope, set())
        if self._refused:
            self._awaited[round_scope], self._refused = self._refused, set()
        for request in before.difference(*self._awaited.values()):
            self._queue.step_aside(self._need(request))

    def give_back(self, job: JobState) -> None:
        if self._held and (claim := self._held.pop(job, None)):
            self._queue.give_back(claim)
            self._recorder.notify()

    def variables(self, job: JobState) -> dict[str, str]:
        """What the job's worker needs in its environment, in case it starts okstra again."""
        return self._queue.variables(claim) if (claim := self._held.get(job)) else {}

    @property
    def _queue(self) -> "MachineQueue":
        if self._opened is None:
            # Imported late: a batch of plain commands never needs it.
            from okstra.supervisor.machine.queue import MachineQueue

            layout = self._layout
            self._opened = MachineQueue(layout.run_id, layout.root, layout.workers_lock, self._warn)
            self._tasks.start_soon(self._opened.keep_posted)
        return self._opened

    def _need(self, request: _Request) -> "Need":
        (provider, cwd), inside = request
        return provider, None if cwd is None else self._layout.folder(cwd), inside

    def _warn(self, message: str) -> None:
        self._warnings.append(message)
        self._changed.set()

    async def _follow_queue(self) -> None:
        """Journal why jobs wait, and wake the rounds whenever the queue may have moved."""
        while True:
            self._changed = anyio.Event()
            if events := self._unrecorded():
                await self._recorder.record(*events)
            async with anyio.create_task_group() as waking:
                if self._waits:
                    waking.start_soon(self._wake_rounds)
                await self._changed.wait()
                waking.cancel_scope.cancel()

    async def _stay_listed(self) -> None:
        """Put the run back on the list of `okstra ps` if that is deleted or damaged."""
        while True:
            await anyio.sleep(_RELIST_SECONDS)
            with log.suppress(OSError):  # As with a read-only home.
                if not is_listed(self._layout) and self._layout.journal.exists():
                    await in_thread(update_active_runs, self._layout, RunStatus.IN_PROGRESS)

    async def _wake_rounds(self) -> None:
        await self._queue.changed()
        self._recorder.notify()
        self._changed.set()

    def _unrecorded(self) -> list[ev.Event]:
        awaited = {key for requests in self._awaited.values() for key, _ in requests}
        now = anyio.current_time()
        for key, (_, asked_at) in list(self._waits.items()):
            if key not in awaited and now - asked_at > _FORGET_SECONDS:
                del self._waits[key]
        events: list[ev.Event] = [ev.MachineWarning(message=text) for text in self._warnings]
        self._warnings, recorded = [], self._state.waits
        for key in dict.fromkeys([*recorded, *self._waits]):
            message = self._waits[key][0] if key in self._waits else None
            if message != recorded.get(key):
                # Runs that take turns change the reason with every job, which is no news.
                events.append(
                    event := ev.JobsWaiting(provider=key[0], folder=key[1], message=message)
                )
                event.level = "debug" if key in recorded else "info"
        return events
