"""Putting work into a journal. Whoever does so also tries to become the run's supervisor."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Protocol

import anyio
from pydantic import ValidationError

from okstra.contracts import events as ev
from okstra.contracts.base import RunStatus
from okstra.contracts.batch import PlannedJob
from okstra.contracts.jobs import Budget
from okstra.contracts.records import RequestRecord
from okstra.contracts.workflow_spec import WorkflowSpec
from okstra.intake.resolve import CheckedBatch
from okstra.journal.environments import Environments
from okstra.journal.file import Bookmark, Journal
from okstra.journal.layout import TASKS_DIR, RunLayout
from okstra.journal.pauses import waiting_notes
from okstra.journal.project import make_tasks_dir, reserve_run, run_by_id
from okstra.journal.projection import publish_current
from okstra.journal.retry import jobs_to_requeue
from okstra.journal.state import BatchState, JobState, RunState
from okstra.observe.watcher import POLL_SECONDS
from okstra.process.table import is_gone
from okstra.supervisor.worker_env import enclosing_claims, refuse_if_too_deep
from okstra.util import files, locks, log
from okstra.util.errors import BadInput, describe_os_error

CheckBatch = Callable[[RunState], CheckedBatch]

_LINGERING_LOCK_SECONDS = 1
"""A child that a killed supervisor had just forked holds its lock until the exec. The wait is
bounded, because from inside a sandbox a live supervisor's pid may seem gone too."""
_MOST_ROWS_PUBLISHED = 100
"""In a bigger run that has a supervisor, team-state gets a new batch's rows from that, a moment
later. Writing all the rows with each batch would make a loop of additions quadratic."""
_bookmarks: dict[RunLayout, Bookmark] = {}
"""The run that this process last added a batch to, so that a loop of additions folds each event
once. Whoever uses the state takes it out, so no two threads share it."""


@dataclass(slots=True)
class Submission:
    """An open journal that work was put into, and whether this process must now supervise it."""

    journal: Journal
    ownership: locks.Ownership | None = None
    """Set if the holder must supervise. Otherwise another process does, or nothing is left."""
    batch: int | None = None
    """The number of a batch that joined an existing run."""
    events: list[ev.Event] = field(default_factory=list)
    """Those that its admission has appended."""
    notes: list[str] = field(default_factory=list)
    take_over: Callable[[], None] | None = None
    """To call under the append lock once the other supervisor has gone. It may set `ownership`."""

    def close(self) -> None:
        if self.ownership:
            self.ownership.release()
        # A workflow's state holds values that its code has had in hand, and may have changed.
        if self.batch and not self.journal.state.workflow:
            _bookmarks.clear()
            with log.suppress(OSError):
                _bookmarks[self.journal.layout] = self.journal.bookmark()
        self.journal.close()


def admit_batch(
    root: Path, check: CheckBatch, into: RunLayout | None, request_id: str | None
) -> Submission:
    """Journal a batch, in a new run or `into` one, unless `request_id` has been seen before."""
    refuse_if_too_deep()
    with _nothing_started():
        if request_id is None:
            return _admit(root, check, into, None, lambda _: None)
        digest = hashlib.sha256(request_id.encode(errors="replace")).hexdigest()
        record = root / TASKS_DIR / f".requests/{digest}.json"
        if not record.parent.exists() and into is None:
            check(RunState())  # A bad batch must leave nothing behind, not even a lock file.
        make_tasks_dir(root)
        record.parent.mkdir(exist_ok=True)

        def remember(layout: RunLayout) -> None:
            text = RequestRecord(run_id=layout.run_id).model_dump_json()
            files.write_atomically(record, text.encode(), durable=True)

        with locks.locked(record.with_name("lock")):
            return _rejoin(root, record, request_id) or _admit(
                root, check, into, request_id, remember
            )


def admit_workflow(
    root: Path, task_key: str, spec: WorkflowSpec, prepare_run_dir: Callable[[RunLayout], None]
) -> Submission:
    """Journal a workflow in a new run. `prepare_run_dir` first puts there what it will need."""
    refuse_if_too_deep()
    with _nothing_started():
        layout = reserve_run(root, task_key, spec.task_type)
        prepare_run_dir(layout)
        Environments(layout).add_providers(spec.providers)
        with _opened(layout) as submission:
            opening = [ev.RunCreated(run_id=layout.run_id), ev.WorkflowStarted(inquiry=spec)]
            with submission.journal.locked():
                _claim(submission)
                _append(submission, opening)
            _publish(submission)
            return submission


class Mover(Protocol):
    """The move of a run's remaining jobs to another provider, for `resume --provider`.

    `requeued` are the jobs that had ended, and that the resume queues again.
    """

    def check(self, state: RunState, requeued: Sequence[JobState]) -> list[str]:
        """Raise `BadInput` if they cannot move, or return notes for the user. It may be slow."""

    def event(
        self, state: RunState, requeued: Sequence[JobState], *, is_live: bool
    ) -> ev.JobsMoved | None: ...


@dataclass(frozen=True, slots=True)
class _ResumeRequest:
    """What the user asks of a resume."""

    retry_failed: bool
    budget: Budget
    when_ready: bool
    mover: Mover | None

    def events(self, state: RunState, *, is_live: bool) -> list[ev.Event]:
        events = self._for_the_work(state, is_live=is_live)
        is_lifted = state.is_paused or (state.pause_requested and events)
        return [ev.RunUnpaused(), *events] if is_lifted else events

    def _for_the_work(self, state: RunState, *, is_live: bool) -> list[ev.Event]:
        retry_failed, workflow = self.retry_failed, state.workflow
        jobs = jobs_to_requeue(state, retry_failed=retry_failed)
        # A workflow queues its own jobs again as it reaches them, since it may not need them all.
        requeued = [job.id for job in jobs if not job.plan.step]
        resumed = ev.RunResumed(requeued=requeued, budget=self.budget, when_ready=self.when_ready)
        moved = self.mover.event(state, jobs, is_live=is_live) if self.mover else None
        events: list[ev.Event] = [resumed, moved] if moved else [resumed]
        if is_live:
            return events if requeued or moved or self.budget != Budget() else []
        was_cancelled = workflow is not None and workflow.outcome is RunStatus.CANCELLED
        has_news = bool(workflow and (workflow.wants_another_pass or (moved and moved.routes)))
        if any(job.plan.step for job in jobs) or (was_cancelled and retry_failed) or has_news:
            return [*events, ev.WorkflowReopened(retry_failed=retry_failed)]
        if workflow and (workflow.upshot.is_unfinished or workflow.has_failed_to_post):
            reopened = ev.WorkflowReopened(retry_failed=retry_failed, keeps_steps=not retry_failed)
            return [*events, reopened]
        return events if jobs or state.needs_supervisor or state.supervisor_pid else []


def admit_resume(
    layout: RunLayout,
    *,
    retry_failed: bool,
    budget: Budget,
    when_ready: bool = False,
    mover: Mover | None = None,
    prepare: Callable[[WorkflowSpec], None] = lambda _: None,
) -> Submission:
    """Journal a resume. If a workflow is to go on, `prepare` is called first, and may refuse."""
    refuse_if_too_deep()
    with _nothing_started(), _opened(layout) as submission:
        state = submission.journal.state
        wanted = _ResumeRequest(retry_failed, budget, when_ready, mover)
        if mover:
            submission.notes += mover.check(
                state, jobs_to_requeue(state, retry_failed=retry_failed)
            )
        events = wanted.events(state, is_live=False)
        if state.workflow and events and not locks.is_held(layout.owner_lock):
            prepare(state.workflow.spec)
        resume = partial(_resume, submission, wanted)
        with _lock_for_new_work(submission) as is_leaving:
            if is_leaving:  # What is to be queued again is known only once it has gone.
                submission.take_over = resume
            else:
                resume()
        _publish(submission)
        if mover or budget != Budget():
            submission.notes += _blind_spots(submission.journal.state)
        return submission


def _blind_spots(state: RunState) -> list[str]:
    """Say whose cost the budget will not count, now that it or a provider has changed."""
    from okstra.intake.budgets import blind_spots  # Imported late: most runs have no budget.

    notes, prices = [], state.workflow.spec.prices if state.workflow else {}
    for batch in state.batches:
        budget = batch.plan.budget.model_copy(update=state.budget.model_dump(exclude_none=True))
        # A workflow is likely to ask again whom it has asked before.
        jobs = [job for job in batch.jobs if job.is_open or job.plan.step]
        routes = [state.moved(route) for job in jobs for route in job.routes]
        moved = {move.to.provider: move.definition for move in state.moves.values()}
        definitions = moved | batch.plan.providers
        notes += blind_spots(budget, routes, definitions, prices | batch.plan.prices)
    return list(dict.fromkeys(notes))


def _resume(submission: Submission, wanted: _ResumeRequest) -> None:
    journal, state = submission.journal, submission.journal.state
    if journal.is_torn and not (state.jobs or state.workflow):
        raise BadInput(
            f"{journal.layout.run_id} was cut off before its work was stored; start it again"
        )
    _claim(submission)
    if events := wanted.events(state, is_live=not submission.ownership):
        for event in events:
            if isinstance(event, ev.JobsMoved) and event.definition:
                Environments(journal.layout).add_providers({event.to.provider: event.definition})
        _append(submission, events)
        submission.notes += waiting_notes(state) if wanted.when_ready else []
    if submission.ownership is None:
        submission.notes.append("the run already has a supervisor; joining it")
    elif not events:
        submission.ownership.release()
        submission.ownership = None
        failed = jobs_to_requeue(state, retry_failed=True)
        hint = "; --retry-failed runs again the jobs that did not complete" if failed else ""
        submission.notes.append(f"nothing is left to run{hint}")


def _admit(
    root: Path,
    check: CheckBatch,
    into: RunLayout | None,
    request_id: str | None,
    remember: Callable[[RunLayout], None],
) -> Submission:
    checked, layout = None, into
    if layout is None:
        checked = check(RunState())
        layout = reserve_run(root, checked.task_key, checked.task_type)
    with _opened(layout) as submission:
        # All that may be slow comes ahead of the lock, which a live run needs for every event.
        checked_against = _planned_jobs(submission.journal.state)
        checked = checked or check(submission.journal.state)
        store_prompts(layout, checked.prompts)
        if checked.worktrees:
            from okstra.supervisor.branches import claim_branches

            claim_branches(layout, checked)
        remember(layout)
        while True:
            with _lock_for_new_work(submission):
                if (planned := _planned_jobs(submission.journal.state)) == checked_against:
                    _submit(submission, checked, request_id, is_first=into is None)
                    break
            # Another dispatch came first, and may have taken our ids or our result paths.
            checked_against = planned
            again = check(submission.journal.state)
            if not checked.worktrees:  # A follow-up has picked its id by those that were taken.
                store_prompts(layout, again.prompts)
                checked = again
        if submission.ownership or len(submission.journal.state.jobs) <= _MOST_ROWS_PUBLISHED:
            _publish(submission)
        else:
            submission.journal.sync()
        return submission


def _planned_jobs(state: RunState) -> list[PlannedJob]:
    return [job.plan for job in state.jobs.values()]


def _submit(
    submission: Submission, checked: CheckedBatch, request_id: str | None, *, is_first: bool
) -> None:
    layout, state = submission.journal.layout, submission.journal.state
    if checked.environments or checked.mcp_servers:
        Environments(layout).add(checked.environments, checked.mcp_servers)
    if checked.plan.providers:
        Environments(layout).add_providers(checked.plan.providers)
    if checked.continued:
        Environments(layout).inherit(checked.continued)
    _claim(submission)  # First, so that no reader ever sees this work without a supervisor.
    if submission.ownership is None:  # A supervisor has the same from its own environment.
        checked.plan.inside = enclosing_claims()
    opening = [ev.RunCreated(run_id=layout.run_id)] if is_first else []
    _append(submission, [*opening, ev.BatchSubmitted(request_id=request_id, batch=checked.plan)])
    submission.batch = None if is_first else len(state.batches)
    submission.notes = checked.warnings
    if state.is_paused:
        submission.notes.append(
            f"the run is paused, so this waits for `okstra resume {layout.run_id}`"
        )
    if submission.ownership is None:
        submission.take_over = partial(_claim_if_stranded, submission, state.batches[-1])


def _claim_if_stranded(submission: Submission, batch: BatchState) -> None:
    """Become the supervisor if the one that this batch joined has gone without starting it."""
    if batch.is_open and not batch.has_begun:
        _claim(submission)


def _rejoin(root: Path, record: Path, request_id: str) -> Submission | None:
    """Return the run that already has this request, if there is one.

    The record is written before the batch, so only the journal proves that the batch got there.
    """
    layout = None
    with suppress(FileNotFoundError, ValidationError):
        layout = run_by_id(root, RequestRecord.model_validate_json(record.read_bytes()).run_id)
    if layout is None:
        return None
    with _opened(layout) as submission:
        if batch := submission.journal.state.batch_of_request(request_id):
            submission.batch = batch.number if batch.number > 1 else None
            submission.notes.append(
                f"this request id is already run {layout.run_id}; nothing new is started"
            )
            return submission
    submission.close()
    return None


def store_prompts(layout: RunLayout, by_digest: dict[str, str]) -> None:
    for digest, prompt in by_digest.items():
        if not (path := layout.prompt_source(digest)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(path, prompt.encode(), durable=True)


def _claim(submission: Submission) -> None:
    submission.ownership = locks.Ownership.claim(submission.journal.layout.owner_lock)


def _append(submission: Submission, events: list[ev.Event]) -> None:
    submission.events = list(compress(events, submission.journal.append(events)))


def _publish(submission: Submission) -> None:
    submission.journal.sync()
    # The work is in the journal now. If this write fails, so will the supervisor's, which says so.
    with log.suppress(OSError):
        publish_current(submission.journal)


@contextmanager
def _lock_for_new_work(submission: Submission) -> Iterator[bool]:
    """Take the append lock, once no supervisor is on its way out and would leave the work undone.

    On an event loop it does not wait for that, since the supervisor may need this very loop in
    order to leave. It yields whether one is still leaving.
    """
    journal, patience_ends = submission.journal, time.monotonic() + _LINGERING_LOCK_SECONDS
    while True:
        with journal.locked() as state:
            pid = state.supervisor_pid
            seems_dead = pid and is_gone(pid) and time.monotonic() < patience_ends
            is_leaving = bool(state.supervisor_is_stopping or seems_dead)
            is_leaving = is_leaving and locks.is_held(journal.layout.owner_lock)
            if not is_leaving or _is_on_event_loop():
                yield is_leaving
                return
        time.sleep(POLL_SECONDS)


def _is_on_event_loop() -> bool:
    try:
        anyio.lowlevel.current_token()
    except anyio.NoEventLoopError:
        return False
    return True


@contextmanager
def _opened(layout: RunLayout) -> Iterator[Submission]:
    """Open a submission, which is closed again only if the block fails."""
    with ExitStack() as on_failure:
        submission = Submission(Journal(layout))
        on_failure.callback(submission.close)
        if bookmark := _bookmarks.pop(layout, None):
            submission.journal.skip_to(bookmark)
        submission.journal.refresh()
        yield submission
        on_failure.pop_all()


@contextmanager
def _nothing_started() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{describe_os_error(error)}; nothing was started") from None
