"""The run scope: owning a run from its claim until nothing is left to do."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, aclosing
from functools import cache, partial

import anyio

from okstra.backends.base import BackendUnavailable
from okstra.backends.registry import BackendFactory, Backends
from okstra.backends.tmux import Pane
from okstra.contracts import events as ev
from okstra.contracts.base import Reason, RunStatus, build_now
from okstra.git.command import git_holding
from okstra.journal.conversations import awaits_workflow
from okstra.journal.environments import Environments
from okstra.journal.file import Journal, JournalDeleted
from okstra.journal.project import id_to_type
from okstra.journal.projection import publish
from okstra.journal.state import BatchState, RunState
from okstra.observe.index import write_index
from okstra.supervisor.async_journal import finish_in_thread, render_rows, take_lock, under_lock
from okstra.supervisor.capacity import Capacity
from okstra.supervisor.claims import RunClaims
from okstra.supervisor.context import Hooks, RunContext
from okstra.supervisor.recorder import (
    LAST_LOCK_WAIT_SECONDS,
    LockNotReleased,
    Recorder,
    save_costs_if_possible,
)
from okstra.supervisor.recovery import release_spent_worktrees, wait_for_previous_workers
from okstra.supervisor.rounds import run_batch
from okstra.supervisor.worker_env import inherited_environment
from okstra.util import log
from okstra.util.errors import (
    OUT_OF_THREADS,
    OkstraError,
    RunHalted,
    describe_error,
    is_out_of_threads,
)
from okstra.util.locks import Ownership
from okstra.util.text import one_line
from okstra.util.threads import in_thread

_DELETION_SECONDS = 1


async def supervise(
    journal: Journal,
    ownership: Ownership,
    lead: Pane | None,
    hooks: Hooks,
    on_ready: Callable[[], None],
    *,
    backends: Mapping[str, BackendFactory] | None = None,
) -> None:
    """Run every open job. Starting and resuming are the same: the journal says what is left.

    Cancelling this interrupts the run. However it ends, no worker is left and ownership is gone.
    `backends` replaces the usual backends of those names. The default one also runs what an
    attempt needs first: a sandbox check, whose role is "probe", and a worktree's "set-up".
    """
    layout, on_ready = journal.layout, cache(on_ready)  # It is called at most once.
    work = partial(_work_until_idle, journal, lead, hooks, on_ready, backends or {})
    with log.bound(run_id=layout.run_id):
        try:
            await _take_over(journal)
            while not ownership.is_released:
                with git_holding(layout.workers_lock):
                    await work()
                await render_rows(journal)
                # Under the append lock, so that no batch can fall between two supervisors.
                with await take_lock(journal) as lock:
                    if not journal.state.needs_supervisor:
                        await _retire(journal, lock, ownership)
        except BaseException as error:
            # Shielded, because an interrupted run still has to say that it has ended.
            with anyio.CancelScope(shield=True):
                await _halt(journal, ownership, error)
            raise
        finally:
            ownership.release()


async def _take_over(journal: Journal) -> None:
    """Announce this supervisor, and wait until nothing of an earlier one is left."""
    await under_lock(journal, lambda: journal.append([ev.SupervisorStarted(pid=os.getpid())]))
    cut_short = [job.id for job in journal.state.jobs.values() if job.reason is Reason.INTERRUPTED]
    await wait_for_previous_workers(journal.layout, cut_short)
    await release_spent_worktrees(journal.layout, journal.state)


async def _halt(journal: Journal, ownership: Ownership, error: BaseException) -> None:
    """Record that `error` has ended the run. Raise `RunHalted` if the user can put it right."""
    layout, cause = journal.layout, _cause_of_halt(error)
    was_moved = bool(cause) and not (layout.root.exists() or journal.is_deleted)
    if was_moved:
        cause = f"its project was moved away from {layout.root} while it ran"
    if not (ownership.is_released or _contains(error, LockNotReleased)):
        # If this cannot be written, as on a full disk, the dropped owner lock alone tells.
        with (
            log.suppress(OSError, OkstraError),
            anyio.move_on_after(LAST_LOCK_WAIT_SECONDS),
            await take_lock(journal) as lock,
        ):
            await _retire(journal, lock, ownership, cause)
    if (cause or isinstance(error, Exception)) and await _is_being_deleted(journal, error):
        if not layout.journal.exists():  # Otherwise a new run has taken its number.
            # git spares nested repositories, and no `prune` would know of these.
            await in_thread(partial(shutil.rmtree, layout.checkouts, ignore_errors=True))
        raise JournalDeleted(layout) from error
    if was_moved:
        raise RunHalted(f"the run has stopped: {cause}. Run `okstra resume` in the new folder")
    if cause:
        resume = f"okstra resume {id_to_type(layout.root, layout.run_id)}"
        raise RunHalted(f"the run has stopped: {cause}. Fix that, then run `{resume}`") from error


async def _work_until_idle(
    journal: Journal,
    lead: Pane | None,
    hooks: Hooks,
    on_ready: Callable[[], None],
    replacements: Mapping[str, BackendFactory],
) -> None:
    layout, state, recorder = journal.layout, journal.state, Recorder(journal)
    claims, running = RunClaims(layout, state, recorder), Counter[str | None]()
    # The recorder is outermost, because closing a backend may still record an event.
    async with (
        recorder.running(),
        anyio.create_task_group() as background,
        aclosing(Backends(layout, lead, recorder, background, replacements)) as backends,
        claims.running(),
    ):
        run = RunContext(
            layout,
            state,
            recorder,
            backends,
            inherited_environment(),
            Environments(layout),
            hooks,
            claims,
            Capacity(state, recorder, running),
            running,
        )
        for name in _wanted_backends(state):
            with log.suppress(BackendUnavailable):  # Each attempt will record its fallback.
                await backends.get(name).prepare()
        # Their validators are built while the backends start, so that no result waits for that.
        build_now(*ev.LAST_EVENTS)
        await _run_batches(run, on_ready)


def _wanted_backends(state: RunState) -> set[str]:
    jobs = (job for batch in state.unfinished_batches.values() for job in batch.jobs)
    names: set[str] = {job.plan.backend for job in jobs if job.is_open}
    if state.workflow and state.has_open_workflow:
        names.add(state.workflow.spec.backend)
    return names


async def _run_batches(run: RunContext, on_ready: Callable[[], None]) -> None:
    async def run_one(batch: BatchState) -> None:
        await run_batch(run, batch)
        run.active.remove(batch)
        run.recorder.notify()

    async def run_workflow() -> None:
        with workflow_scope:
            await run.hooks.run_workflow(run)

    state, workflow_scope = run.state, anyio.CancelScope()
    async with anyio.create_task_group() as scopes:
        if state.has_open_workflow:
            scopes.start_soon(run_workflow)
        while True:
            change = run.recorder.next_change()
            for _, batch in sorted(state.unfinished_batches.items()):
                is_due = batch not in run.active and (batch.is_open or batch.rounds_in_flight)
                if is_due and not (run.awaits_checkers(batch) or awaits_workflow(state, batch)):
                    run.active.add(batch)
                    await run.capacity.make_room(run.active)
                    scopes.start_soon(run_one, batch)
            await run.capacity.recover()
            if not state.has_open_workflow:
                workflow_scope.cancel()
            # A roster's first rows come a moment after the start. Other code may never have any.
            if state.jobs or not (state.workflow and state.workflow.spec.roster):
                on_ready()
            if not (run.active or state.needs_supervisor):
                return
            await _wait_for(change, run)


async def _wait_for(change: anyio.Event, run: RunContext) -> None:
    try:
        with anyio.CancelScope(deadline=run.capacity.recovers_at):
            await change.wait()
    except BaseException:  # Said at once, because ending the workers takes a while.
        with log.suppress(OSError, OkstraError):
            await run.recorder.record(ev.SupervisorStopping())
        raise


async def _retire(
    journal: Journal, lock: ExitStack, ownership: Ownership, cause: str | None = None
) -> None:
    """Record the supervisor's end, and give up the run. `lock` is the append lock."""
    status = journal.state.status(owned=False)
    ended = ev.SupervisorEnded(status=status, message=cause)
    if status not in (RunStatus.COMPLETED, RunStatus.IN_PROGRESS):
        ended.level = "error" if cause or status is RunStatus.FAILED else "warning"

    def publish_end() -> None:
        save_costs_if_possible(journal.layout, journal.state)
        publish(journal.layout, journal.state, owned=False)

    def sync_and_leave() -> None:
        try:
            journal.sync()
        finally:
            publish_end()
        write_index(journal, journal.fingerprint)
        ownership.release()  # Last, because whoever waits for the run reads its files next.

    try:
        journal.append([ended])
    except Exception:
        journal.read()  # A failed append has dropped the state.
        await finish_in_thread(lock, publish_end)
        raise
    await finish_in_thread(lock, sync_and_leave)


def _contains(error: BaseException, kind: type[Exception]) -> bool:
    return BaseExceptionGroup("", [error]).subgroup(kind) is not None


async def _is_being_deleted(journal: Journal, error: BaseException) -> bool:
    """A deletion of the run's folder may take the file that we missed before the journal."""
    with anyio.move_on_after(_DELETION_SECONDS if _contains(error, FileNotFoundError) else 0):
        while not journal.is_deleted:
            await anyio.sleep(0.02)
    return journal.is_deleted


def _cause_of_halt(error: BaseException) -> str | None:
    """Describe an error that the user can put right. Return None for a cancellation or a bug."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_cause_of_halt, error.exceptions)), None)
    if isinstance(error, OSError | OkstraError):
        return one_line(describe_error(error), 1000)
    return OUT_OF_THREADS if is_out_of_threads(error) else None
