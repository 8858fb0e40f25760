"""Putting work into a journal. Whoever does so also tries to become the run's supervisor."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

from pydantic import ValidationError

from okstra.contracts import events as ev
from okstra.contracts.base import RunStatus
from okstra.contracts.inquiry import Inquiry
from okstra.contracts.jobs import Budget
from okstra.contracts.records import RequestRecord
from okstra.errors import BadInput, describe_os_error
from okstra.intake.planning import CheckedBatch
from okstra.observe.changes import POLL_SECONDS
from okstra.process.table import is_gone
from okstra.rules.retry import jobs_to_requeue
from okstra.rules.state import RunState
from okstra.store import files, locks
from okstra.store.environments import Environments
from okstra.store.journal import Journal
from okstra.store.layout import TASKS_DIR, RunLayout
from okstra.store.project import make_tasks_dir, reserve_run, run_by_id
from okstra.store.projection import publish
from okstra.supervisor.nesting import refuse_if_too_deep

CheckBatch = Callable[[RunState], CheckedBatch]

_LINGERING_LOCK_SECONDS = 1
"""A child that a killed supervisor had just forked holds its lock until the exec. The wait is
bounded, because from inside a sandbox a live supervisor's pid may seem gone too."""


@dataclass(slots=True)
class Ticket:
    """An open journal, and what its holder is to do about it."""

    journal: Journal
    ownership: locks.Ownership | None = None
    """Set if the holder must supervise. Otherwise another process does, or nothing is left."""
    batch: int | None = None
    """The number of a batch that joined an existing run."""
    events: list[ev.Event] = field(default_factory=list)
    """Those that its admission has appended."""
    notes: list[str] = field(default_factory=list)

    def close(self) -> None:
        if self.ownership:
            self.ownership.release()
        self.journal.close()


def admit_batch(
    root: Path, check: CheckBatch, into: RunLayout | None, request_id: str | None
) -> Ticket:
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
    root: Path, task_key: str, inquiry: Inquiry, furnish: Callable[[RunLayout], None]
) -> Ticket:
    """Journal a workflow in a new run. `furnish` first puts there what it will need."""
    refuse_if_too_deep()
    with _nothing_started():
        layout = reserve_run(root, task_key, inquiry.task_type)
        furnish(layout)
        with _opened(layout) as ticket, ticket.journal.locked():
            ticket.ownership = locks.Ownership.claim(layout.owner_lock)
            _commit(
                ticket, [ev.RunCreated(run_id=layout.run_id), ev.WorkflowStarted(inquiry=inquiry)]
            )
            return ticket


def admit_resume(layout: RunLayout, *, retry_failed: bool, budget: Budget) -> Ticket:
    refuse_if_too_deep()
    with _nothing_started(), _opened(layout) as ticket, _turn_to_add_work(ticket) as state:
        if ticket.journal.is_torn and not (state.jobs or state.workflow):
            raise BadInput(
                f"{layout.run_id} was cut off before its work was stored; start it again"
            )
        ticket.ownership = locks.Ownership.claim(layout.owner_lock)
        events = _resumption(
            state, retry_failed=retry_failed, budget=budget, is_live=not ticket.ownership
        )
        if events:
            _commit(ticket, events)
        if ticket.ownership is None:
            ticket.notes.append("the run already has a supervisor; joining it")
        elif not events:
            ticket.ownership.release()
            ticket.ownership = None
            failed = jobs_to_requeue(state, retry_failed=True)
            hint = "; --retry-failed runs again the jobs that did not complete" if failed else ""
            ticket.notes.append(f"nothing is left to run{hint}")
            publish(layout, state, owned=False)
        return ticket


def _resumption(
    state: RunState, *, retry_failed: bool, budget: Budget, is_live: bool
) -> list[ev.Event]:
    jobs = jobs_to_requeue(state, retry_failed=retry_failed)
    # A workflow queues its own jobs again as it reaches them, since it may no longer need them all.
    resumed = ev.RunResumed(requeued=[job.id for job in jobs if not job.plan.step], budget=budget)
    if is_live:
        return [resumed] if resumed.requeued or budget != Budget() else []
    was_cancelled = state.workflow is not None and state.workflow.outcome is RunStatus.CANCELLED
    has_news = state.workflow is not None and state.workflow.wants_another_pass
    if any(job.plan.step for job in jobs) or (was_cancelled and retry_failed) or has_news:
        return [resumed, ev.WorkflowReopened(retry_failed=retry_failed)]
    return [resumed] if jobs or state.needs_supervisor or state.supervisor_pid else []


def _admit(
    root: Path,
    check: CheckBatch,
    into: RunLayout | None,
    request_id: str | None,
    remember: Callable[[RunLayout], None],
) -> Ticket:
    checked, layout = None, into
    if layout is None:
        checked = check(RunState())
        layout = reserve_run(root, checked.task_key, checked.task_type)
    with _opened(layout) as ticket, _turn_to_add_work(ticket) as state:
        # Under the lock, since another dispatch could take the same ids in the meantime.
        checked = checked or check(state)
        _store_inputs(layout, checked)
        if checked.worktrees:
            from okstra.supervisor.branches import claim_branches

            claim_branches(layout, checked)
        remember(layout)
        # Claimed first, so that no reader ever sees this work without a supervisor.
        ticket.ownership = locks.Ownership.claim(layout.owner_lock)
        opening = [] if into else [ev.RunCreated(run_id=layout.run_id)]
        _commit(ticket, [*opening, ev.BatchSubmitted(request_id=request_id, batch=checked.plan)])
        ticket.batch = len(state.batches) if into else None
        ticket.notes = checked.warnings
        return ticket


def _rejoin(root: Path, record: Path, request_id: str) -> Ticket | None:
    """The record is written before the batch, so only the journal proves that it got there."""
    layout = None
    with suppress(FileNotFoundError, ValidationError):
        layout = run_by_id(root, RequestRecord.model_validate_json(record.read_bytes()).run_id)
    if layout is None:
        return None
    with _opened(layout) as ticket:
        if batch := ticket.journal.state.batch_of_request(request_id):
            ticket.batch = batch.number if batch.number > 1 else None
            ticket.notes.append(
                f"this request id is already run {layout.run_id}; nothing new is started"
            )
            return ticket
    ticket.close()
    return None


def store_prompts(layout: RunLayout, by_digest: dict[str, str]) -> None:
    for digest, prompt in by_digest.items():
        if not (path := layout.prompt_source(digest)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(path, prompt.encode(), durable=True)


def _store_inputs(layout: RunLayout, checked: CheckedBatch) -> None:
    store_prompts(layout, checked.prompts)
    if checked.environments:
        Environments(layout).add(checked.environments)


def _commit(ticket: Ticket, events: list[ev.Event]) -> None:
    journal = ticket.journal
    ticket.events = list(compress(events, journal.append(events)))
    journal.sync()
    # The work is in the journal now. If this write fails, so will the supervisor's, which says so.
    with suppress(OSError):
        publish(journal.layout, journal.state, owned=True)


@contextmanager
def _turn_to_add_work(ticket: Ticket) -> Iterator[RunState]:
    """The append lock, once no supervisor is on its way out and would leave the work undone."""
    journal, patience_ends = ticket.journal, time.monotonic() + _LINGERING_LOCK_SECONDS
    while True:
        with journal.locked() as state:
            pid = state.supervisor_pid
            seems_dead = pid and is_gone(pid) and time.monotonic() < patience_ends
            is_leaving = state.supervisor_is_stopping or seems_dead
            if not (is_leaving and locks.is_held(journal.layout.owner_lock)):
                yield state
                return
        time.sleep(POLL_SECONDS)


@contextmanager
def _opened(layout: RunLayout) -> Iterator[Ticket]:
    """A ticket that is closed only if its block fails."""
    with ExitStack() as on_failure:
        ticket = Ticket(Journal(layout))
        on_failure.callback(ticket.close)
        ticket.journal.read()
        yield ticket
        on_failure.pop_all()


@contextmanager
def _nothing_started() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{describe_os_error(error)}; nothing was started") from None
