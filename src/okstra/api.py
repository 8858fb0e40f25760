"""The Python API. The command line is built on it."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Self

import anyio
from anyio.abc import ObjectReceiveStream

from okstra.backends.tmux import Pane, Tmux
from okstra.contracts.backends import BackendName
from okstra.contracts.base import RunStatus
from okstra.contracts.events import BatchSubmitted, Event
from okstra.contracts.jobs import Budget
from okstra.contracts.records import FinishCommand
from okstra.contracts.rows import Snapshot, WorkerRow
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.intake.batches import Jobs, read_batch
from okstra.intake.resolve import Overrides
from okstra.journal.active_runs import UNFINISHED
from okstra.journal.file import Journal, JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_project_root, find_run
from okstra.journal.projection import current_snapshot
from okstra.observe.events import EventStream
from okstra.observe.watcher import POLL_SECONDS
from okstra.supervisor import submit as admission
from okstra.supervisor.async_journal import read_backlog, under_lock
from okstra.supervisor.cancel import cancel, pause
from okstra.supervisor.detach import run_detached
from okstra.supervisor.run import supervise
from okstra.tasks.hooks import TaskHooks
from okstra.tasks.table import task_type_named
from okstra.util import files, locks, log
from okstra.util.errors import BadInput, OkstraError
from okstra.util.threads import in_thread

StrPath = str | os.PathLike[str]


class Run:
    """A handle on a run, from `submit`, `resume` or `open_run`. Use it in a `with` block."""

    def __init__(self, submission: admission.Submission, hooks: TaskHooks | None = None) -> None:
        self._submission, self._hooks = submission, hooks or TaskHooks()
        self._journal = submission.journal
        self._lead = self._record_lead_pane() if submission.ownership else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._submission.close()

    @property
    def id(self) -> str:
        return self._journal.layout.run_id

    @property
    def layout(self) -> RunLayout:
        """Internal: where its files lie. `snapshot` has the paths that are public."""
        return self._journal.layout

    @property
    def journal(self) -> JournalReader:
        """Internal: for a view that needs less than a whole `snapshot`."""
        return self._journal

    @property
    def notes(self) -> list[str]:
        """What to tell the user about this request, such as that a config entry was ignored."""
        return self._submission.notes

    @property
    def added(self) -> list[str]:
        """The ids of the jobs that this request has added to an existing run."""
        number = self._submission.batch
        return [job.id for job in self._journal.state.batches[number - 1].jobs] if number else []

    @property
    def succeeded(self) -> bool:
        """Whether the command would exit 0. For a batch added to a run, only its own jobs count."""
        self._journal.refresh()
        state = self._journal.state
        if number := self._submission.batch:
            return state.batches[number - 1].is_completed
        status = state.status(owned=False)
        if state.workflow or not state.batches:
            return status is RunStatus.COMPLETED
        # Workers inside the lead are no part of a dispatch, and may go on after a resume.
        is_dispatch = any(isinstance(event, BatchSubmitted) for event in self._submission.events)
        is_sound = is_dispatch or status in (RunStatus.COMPLETED, RunStatus.IN_PROGRESS)
        return is_sound and all(batch.is_completed for batch in state.batches)

    def snapshot(self) -> Snapshot:
        return current_snapshot(self._journal)

    async def complete(self) -> Snapshot:
        """Run the jobs, or wait for the supervisor that does.

        Cancelling this interrupts a run that it supervises: the workers are ended first, and
        `resume` continues. A job's failure is in its row. Only `RunHalted` is raised.
        """
        await self.finish()
        return self.snapshot()

    def on_finish(self, command: str, timeout_seconds: float = 30) -> None:
        """Have a shell command run each time that the run ends or needs a person.

        It gets the run's summary on stdin. Call this before `complete` or `detach`.
        """
        from okstra.tasks.on_finish import set_command

        if not command.strip() or "\0" in command or not 0 < timeout_seconds <= 86_400:
            raise BadInput("on_finish: expected a shell command, and at most 86,400 seconds")
        stored = FinishCommand(command=command, timeout_seconds=timeout_seconds)
        self.notes.extend(set_command(self._journal, stored))

    def detach(self) -> None:
        """Leave the run to a supervisor that outlives this process, its group and its tree.

        This forks, so call it before any thread or event loop exists.
        """
        if ownership := self._submission.ownership:
            run_detached(self.finish, self.layout.supervisor_log, self.cancel_check())
            ownership.leave_to_fork()
            self._submission.ownership = None
        elif self._has_ended_without_on_finish():
            anyio.run(self._run_on_finish, backend="trio")

    def events(self, *, follow: bool = True) -> ObjectReceiveStream[Event]:
        """Every event of the run from the first, and with `follow` until the run ends."""
        return EventStream(self._journal.layout, follow=follow)

    def listen(self, listener: Callable[[Event], None]) -> None:
        """Internal: pass on this request's events, and then each one as `finish` meets it."""
        for event in self._submission.events:
            listener(event)
        self._journal.listener = listener

    def cancel_check(self) -> Callable[[], bool] | None:
        """Internal: for a user's workflow, a way to learn of a cancel while its code blocks."""
        workflow = self._journal.state.workflow

        def was_cancelled() -> bool:
            with log.suppress(OSError, OkstraError), JournalReader(self.layout) as journal:
                journal.refresh()
                return journal.state.cancelled
            return False

        return was_cancelled if workflow and workflow.spec.function else None

    async def cancel(self, *worker_ids: str) -> list[str]:
        """Cancel those workers, or with none the whole run. Return their ids once they are gone."""
        was_owned = locks.is_held(self.layout.owner_lock)
        with Journal(self._journal.layout) as journal:
            cancelled = await cancel(journal, worker_ids)
        if journal.state.on_finish and not was_owned and self._has_ended():
            await self._run_on_finish()
        return cancelled

    async def pause(self) -> bool:
        """Let the running jobs end, and start no more until `resume`. False if no work is left."""
        with Journal(self._journal.layout) as journal:
            return await pause(journal)

    async def finish(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Internal: `complete`, without the cost of a snapshot."""
        submission = self._submission
        if submission.ownership is None and self._has_ended_without_on_finish():
            await self._run_on_finish()  # Its supervisor has gone without running it.
        while submission.ownership is None:
            await read_backlog(self._journal)
            while self._is_supervised_elsewhere():
                await anyio.sleep(POLL_SECONDS)
            if submission.take_over is None:
                await in_thread(self._journal.sync)
                return
            await under_lock(self._journal, submission.take_over)
            submission.take_over = None
            if submission.ownership:
                self._lead = await in_thread(self._record_lead_pane)
        ownership, submission.ownership = submission.ownership, None
        hooks = self._hooks
        try:
            await supervise(
                self._journal, ownership, self._lead, hooks, on_ready, backends=hooks.backends
            )
        except BaseException as error:
            await self._run_on_finish(is_interrupted=not isinstance(error, Exception))
            raise
        # Shielded, because the run is over, and a late interrupt must not leave a team open.
        with anyio.CancelScope(shield=True):
            await in_thread(self._reconcile_teams)
        if self._owes_on_finish():
            on_ready()  # A caller that has detached must not wait for the command.
            await self._run_on_finish()

    def _has_ended_without_on_finish(self) -> bool:
        return self._owes_on_finish() and self._has_ended()

    def _owes_on_finish(self) -> bool:
        if self._journal.state.on_finish is None:
            return False
        from okstra.tasks.on_finish import is_owed  # Imported late: few runs have one.

        return is_owed(self._journal)

    def _has_ended(self) -> bool:
        owned = self._journal.catch_up()
        return self._journal.state.status(owned=owned) not in UNFINISHED

    async def _run_on_finish(self, *, is_interrupted: bool = False) -> None:
        if not self._journal.state.seq:  # A failed write has dropped the state.
            with log.suppress(OSError, OkstraError):
                self._journal.read()
        if self._owes_on_finish():
            from okstra.tasks.on_finish import run_if_due

            await run_if_due(self._journal, self.notes.append, is_interrupted=is_interrupted)

    def _is_supervised_elsewhere(self) -> bool:
        """Whether another process supervises work that this request waits for."""
        owned = self._journal.catch_up()
        state, batch = self._journal.state, self._submission.batch
        if batch and not state.batches[batch - 1].is_open and state.needs_supervisor:
            return False  # Our batch is done, and the rest is somebody else's.
        return owned

    def _reconcile_teams(self) -> None:
        own_session = os.environ.get("CLAUDE_CODE_SESSION_ID")
        if sessions := list(filter(None, [*self._journal.state.lead_sessions, own_session])):
            from okstra.hosts.teams import reconcile_teams

            reconcile_teams(sessions)

    def _record_lead_pane(self) -> Pane | None:
        """Find and store the lead's pane, which can be done only before this process detaches."""
        if lead := Tmux.from_environment().find_lead_pane():
            for record in self.layout.lead_pane_records:
                with log.suppress(OSError):
                    files.write_atomically(record, f"{lead.id}\n".encode())
        return lead


def submit(
    jobs: Jobs,
    *,
    project_root: StrPath | None = None,
    run: str | None = None,
    request_id: str | None = None,
    concurrency: int | None = None,
    backend: BackendName | None = None,
    keep_panes: bool = False,
    trace: bool = True,
) -> Run:
    """Check a batch and put it in the journal, of a new run or of `run`. `Run.complete` runs it.

    Raises `BadInput` with every fault of a bad batch, and then nothing has been written.
    """
    intake = read_batch(
        jobs,
        find_project_root(project_root),
        run,
        Overrides(concurrency, backend, keep_panes, trace),
    )
    return Run(admission.admit_batch(intake.root, intake.check, intake.into, request_id))


async def dispatch(
    jobs: Jobs,
    *,
    project_root: StrPath | None = None,
    run: str | None = None,
    request_id: str | None = None,
) -> list[WorkerRow]:
    """Run a batch to its end, and return the run's rows."""
    submitting = partial(submit, jobs, project_root=project_root, run=run, request_id=request_id)
    with await admit_in_thread(submitting) as started:
        return (await started.complete()).workers


async def admit_in_thread(admit: Callable[[], Run]) -> Run:
    """Internal: call `admit`, which reads files, runs git and may wait for a supervisor to leave.

    A cancellation waits for it and closes its run, which would otherwise stay ours for ever.
    """
    runs: list[Run] = []
    errors: list[Exception] = []

    async def call() -> None:
        try:
            # That supervisor needs the loop's shared threads to leave, so this takes none of them.
            runs.append(await in_thread(admit, limiter=anyio.CapacityLimiter(1)))
        except Exception as error:  # Raised below as itself, and not inside a group.
            errors.append(error)

    try:
        # In a task of its own, since asyncio's `Task.cancel` would abandon the thread.
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call)
    except BaseException:
        for run in runs:
            run.__exit__()
        raise
    if errors:
        raise errors[0]
    return runs[0]


def send(
    worker_id: str,
    text: str,
    *,
    project_root: StrPath | None = None,
    run: str | None = None,
    interrupt: bool = False,
) -> Run:
    """Add a follow-up for an agent of a run, by default the newest. `Run.complete` runs it.

    It waits for the agent's turn to end, unless it is to `interrupt` that.
    """
    from okstra.intake.messages import check_message

    layout = find_run(find_project_root(project_root), run)
    check = partial(check_message, worker_id, text, layout.root, interrupt=interrupt)
    return Run(admission.admit_batch(layout.root, check, layout, None))


def resume(
    run: str | None = None,
    *,
    project_root: StrPath | None = None,
    retry_failed: bool = False,
    budget: Budget | None = None,
    when_ready: bool = False,
    provider: str | None = None,
    workflow: Callable[..., Awaitable[object]] | None = None,
) -> Run:
    """Queue again what a crash, an interrupt, a limit or a budget left. `Run.complete` runs it.

    With `when_ready`, jobs wait until their usage limit has lifted. `provider`, which is
    `provider[:model]`, takes over what is left.
    A workflow of your own is imported again, unless you give its function as `workflow`.
    """
    if not isinstance(budget, Budget | None):
        raise BadInput(f"budget: found {budget!r:.100}, expected one such as okstra.Budget(usd=2)")
    layout = find_run(find_project_root(project_root), run)
    return resume_run(
        layout,
        TaskHooks(),
        retry_failed=retry_failed,
        budget=budget,
        when_ready=when_ready,
        provider=provider,
        workflow=workflow,
    )


def resume_run(
    layout: RunLayout,
    hooks: TaskHooks,
    *,
    retry_failed: bool,
    budget: Budget | None = None,
    when_ready: bool = False,
    provider: str | None = None,
    workflow: Callable[..., Awaitable[object]] | None = None,
    may_change_folder: bool = False,
) -> Run:
    """Internal: `resume`. A command, unlike a library, may go to where a workflow was started."""
    notes: list[str] = []

    def prepare(spec: WorkflowSpec) -> None:
        task_type_named(spec.task_type)  # A run of an unknown type is refused before any change.
        if spec.posting:
            from okstra.forge.connection import settings_for

            settings_for(layout.root, spec.posting.to)  # A missing token must cost no worker.
        if spec.function:
            from okstra.user_workflow.task import WorkflowCall, enter_folder

            if may_change_folder:
                enter_folder(layout.root, spec.function)
            hooks.workflow = call = WorkflowCall(workflow)
            notes.extend(call.prepare(layout.root, spec.function))

    mover = None
    if provider is not None:
        from okstra.workflow.moving import Move

        mover = Move(layout, provider)
    submission = admission.admit_resume(
        layout,
        retry_failed=retry_failed,
        budget=budget or Budget(),
        when_ready=when_ready,
        mover=mover,
        prepare=prepare,
    )
    submission.notes += notes
    return Run(submission, hooks)


def open_run(run: str | None = None, *, project_root: StrPath | None = None) -> Run:
    """An existing run, by its id or its team-state path. By default the project's newest."""
    return Run(admission.Submission(Journal(find_run(find_project_root(project_root), run))))
