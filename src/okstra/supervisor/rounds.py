"""The batch and round scopes: doing what the scheduler chooses."""

import random
from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup

from okstra.backends.base import RoundKey
from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.journal.budgets import Account, budget_units
from okstra.journal.checkpoints import CLEANUP, cleanup
from okstra.journal.fold.jobs import CANCELLED_MESSAGE
from okstra.journal.retry import Failure, retry_delay
from okstra.journal.state import BatchState, JobState
from okstra.providers.failures import is_overload
from okstra.supervisor.attempt import INTERRUPTED, Attempt
from okstra.supervisor.context import RunContext
from okstra.supervisor.scheduling import FAIL_FAST_MESSAGE, RoundScheduler
from okstra.util import clock

_LONGEST_SLEEP_SECONDS = 30
"""A pause ends by the wall clock, which runs on while a laptop sleeps."""

_CANCELLED = Failure(Reason.CANCELLED, CANCELLED_MESSAGE)
_FAILED_FAST = Failure(Reason.CANCELLED, FAIL_FAST_MESSAGE)

_Report = Callable[[], Awaitable[None]]


async def run_batch(run: RunContext, batch: BatchState) -> None:
    """Run the rounds of a batch that have work left, one after another."""
    resumes = run.state.resumes
    report_changes = await _watch_shared_folders(run, batch)
    for number, jobs in sorted(batch.rounds.items()):
        if run.state.resumes != resumes:
            return  # An earlier round may be open again, so the run starts this batch anew.
        # After a crash, a round whose jobs have all ended may still owe its clean-up.
        if number in batch.rounds_in_flight or any(job.is_open for job in jobs):
            await _Round(run, batch, number, report_changes).run()
    await report_changes()  # If its last rounds were cancelled before they began.


async def _watch_shared_folders(run: RunContext, batch: BatchState) -> _Report:
    if not any(job.plan.provider for job in batch.jobs):
        return anyio.lowlevel.checkpoint_if_cancelled
    from okstra.supervisor.shared_folders import SharedFolders  # Plain commands never need it.

    folders = SharedFolders(run, batch)
    await folders.take_snapshots()
    return folders.report


class _Round:
    """The scope of one round. It starts and stops attempts as its scheduler says."""

    def __init__(
        self, run: RunContext, batch: BatchState, number: int, report_changes: _Report
    ) -> None:
        self._run, self._batch, self._report_changes = run, batch, report_changes
        self._key = RoundKey(batch.number, number)
        self._scheduler = RoundScheduler(
            run.state, batch, number, run.running_by_provider, run.in_flight, run.claims.take
        )
        self._jobs = batch.rounds[number]
        self._tasks: dict[JobState, anyio.TaskHandle[None]] = {}

    async def run(self) -> None:
        started = ev.RoundStarted(batch=self._key.batch, round=self._key.round)
        dispatched = self._run.hooks.round_checkpoints(self._jobs, has_ended=False)
        await self._run.recorder.record(started, *dispatched)
        try:
            async with anyio.create_task_group() as attempts:
                while not self._scheduler.is_done:
                    await self._take_steps(attempts)
        finally:
            self._run.claims.settle(self)
            # Shielded, because an interrupted round must still close its panes and say so.
            with anyio.CancelScope(shield=True):
                if not (self._batch.is_open and self._scheduler.is_done):
                    await self._report_changes()  # The batch has ended, or is interrupted.
                await self._clean_up()

    async def _take_steps(self, attempts: TaskGroup) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        change, now = self._run.recorder.next_change(), clock.now()
        steps = self._scheduler.next_steps(now)
        if not steps.record:  # Otherwise it has yet to come to the jobs that wait for a turn.
            self._run.claims.settle(self)
        for job in steps.stop:
            self._tasks[job].cancel()
        for job in steps.start:
            if job.provider and budget_units(self._run.state, self._batch):
                # Opened here, so that the first of several jobs knows that it must share.
                self._run.in_flight.accounts[job] = Account()
            self._tasks[job] = attempts.start_soon(self._run_jobs, job)
        if steps.record:
            await self._run.recorder.record(*steps.record)
        elif steps.wake_at:
            with anyio.move_on_after(
                min((steps.wake_at - now).total_seconds(), _LONGEST_SLEEP_SECONDS)
            ):
                await change.wait()
        elif not self._scheduler.is_done:
            await change.wait()

    async def _run_jobs(self, job: JobState) -> None:
        """Run the job, and go on with the next for as long as commands are all that is ready.

        A new task for each, and waking the round to start it, would cost a fifth of a short job.
        """
        task = self._tasks[job]
        try:
            await self._run_job(job)
            while job.status is Status.COMPLETED and (following := self._scheduler.next_command()):
                job, self._tasks[following] = following, task
                await self._run_job(job)  # If the task was cancelled, this gives the job back.
        finally:
            self._run.recorder.notify()

    async def _run_job(self, job: JobState) -> None:
        try:
            await anyio.lowlevel.checkpoint_if_cancelled()
            attempt = Attempt(self._run, job, self._key, partial(self._why_stopped, job))
            backend = self._run.backends.get(job.plan.backend)
            if (step := await attempt.run()) == "room":
                await self._run.capacity.wait_after_refusal(job)
            elif step == "retry" and backend.needs_backoff:
                self._run.claims.give_back(job)  # Others may use its place in the meantime.
                busy = job.provider is not None and is_overload(job.message or "")
                await anyio.sleep(retry_delay(job.retries_spent, random.random(), overloaded=busy))
        finally:
            del self._tasks[job]
            self._run.in_flight.accounts.pop(job, None)
            self._run.claims.give_back(job)
            self._scheduler.give_back(job)

    def _why_stopped(self, job: JobState) -> Failure:
        if job.cancel_requested:
            return _CANCELLED
        # A handle shows only its own `cancel`, and not that of a scope around it.
        is_our_doing = self._tasks[job].status is anyio.TaskHandle.Status.CANCELLING
        return _FAILED_FAST if is_our_doing else INTERRUPTED

    async def _clean_up(self) -> None:
        """Release what the finished workers hold, and journal how many panes were closed."""
        keep = self._batch.plan.keep_panes and not self._batch.is_open
        panes = await self._run.backends.release(self._key, keep=keep)
        collected = self._run.hooks.round_checkpoints(self._jobs, has_ended=True)
        cleaned = cleanup(CLEANUP, panes)
        cleaned.batch, cleaned.round = self._key
        await self._run.recorder.record(*collected, cleaned)
