"""The run scope: owning a run from its claim until nothing is left to do."""

import os
import resource
from collections.abc import Callable
from contextlib import suppress

import anyio

from okstra.backends.base import BackendUnavailable
from okstra.backends.registry import open_backends
from okstra.backends.tmux import Pane
from okstra.contracts import events as ev
from okstra.contracts.base import Reason, RunStatus
from okstra.errors import OkstraError, RunHalted, describe_os_error
from okstra.rules.state import BatchState, RunState
from okstra.rules.text import one_line
from okstra.store.environments import Environments
from okstra.store.journal import Journal
from okstra.store.locks import Ownership
from okstra.store.projection import publish
from okstra.supervisor.context import RunContext
from okstra.supervisor.leftovers import outlast_earlier_workers
from okstra.supervisor.nesting import inherited_environment
from okstra.supervisor.recorder import Recorder
from okstra.supervisor.rounds import run_batch


async def supervise(
    journal: Journal, ownership: Ownership, lead: Pane | None, on_ready: Callable[[], None]
) -> None:
    """Run every open job. Starting and resuming are the same: the journal says what is left.

    Cancelling this interrupts the run. However it ends, no worker is left and ownership is gone.
    """
    layout = journal.layout
    try:
        journal.append([ev.SupervisorStarted(pid=os.getpid())])
        cut_short = [j.id for j in journal.state.jobs.values() if j.reason is Reason.INTERRUPTED]
        await outlast_earlier_workers(layout, cut_short)
        while True:
            await _work_until_idle(journal, lead, on_ready)
            # Under the append lock, so that no batch can fall between two supervisors.
            with journal.locked() as state:
                if not state.needs_supervisor:
                    return _retire(journal, ownership)
    except BaseException as error:
        cause = _cause_of_halt(error)
        with suppress(OSError, OkstraError):  # On a full disk, the dropped lock alone tells.
            _retire(journal, ownership, cause)
        if cause is None:
            raise
        raise RunHalted(
            f"the run has stopped: {cause}. Fix that, then run `okstra resume {layout.run_id}`"
        ) from error
    finally:
        ownership.release()


async def _work_until_idle(
    journal: Journal, lead: Pane | None, on_ready: Callable[[], None]
) -> None:
    layout, state, recorder = journal.layout, journal.state, Recorder(journal)
    async with recorder.running(), open_backends(layout, lead, recorder.record) as backends:
        run = RunContext(
            layout, state, recorder, backends, inherited_environment(), Environments(layout)
        )
        _allow_enough_files(state)
        for name in {
            job.plan.backend for job in state.jobs.values() if job.batch and job.is_open
        } & backends.keys():
            with suppress(BackendUnavailable):  # Each attempt degrades, on the record.
                await backends[name].prepare()
        on_ready()
        await _run_batches(run)


async def _run_batches(run: RunContext) -> None:
    active: set[BatchState] = set()

    async def run_one(batch: BatchState) -> None:
        await run_batch(run, batch)
        active.remove(batch)
        run.recorder.notify()

    async with anyio.create_task_group() as batches:
        while active or run.state.needs_supervisor:
            change = run.recorder.next_change()
            for batch in run.state.batches:
                if batch not in active and batch.is_open:
                    active.add(batch)
                    batches.start_soon(run_one, batch)
            await change.wait()


def _retire(journal: Journal, ownership: Ownership, cause: str | None = None) -> None:
    with journal.locked() as state:
        status = state.status(owned=False)
        ended = ev.SupervisorEnded(status=status, message=cause)
        if status not in (RunStatus.COMPLETED, RunStatus.IN_PROGRESS):
            ended.level = "error" if cause or status is RunStatus.FAILED else "warning"
        try:
            journal.append([ended])
            journal.sync()
        finally:
            journal.read()
            publish(journal.layout, journal.state, owned=False)
        ownership.release()


def _cause_of_halt(error: BaseException) -> str | None:
    """What the user can put right. None for a cancellation, or a bug."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_cause_of_halt, error.exceptions)), None)
    if isinstance(error, OSError):
        return one_line(describe_os_error(error), 1000)
    return one_line(str(error), 1000) if isinstance(error, OkstraError) else None


def _allow_enough_files(state: RunState) -> None:
    """Only as many as needed, since workers inherit the limit."""
    needed = 128 + 3 * sum(batch.plan.concurrency for batch in state.batches if batch.is_open)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < needed:
        with suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (min(needed, hard) if hard >= 0 else needed, hard)
            )
