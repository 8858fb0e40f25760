"""Projections of a run's state for others to read: worker rows, team-state and snapshots."""

import os
import shlex
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from operator import attrgetter

from okstra.contracts.backends import DEFAULT_BACKEND
from okstra.contracts.base import LivenessMode, Reason, RunStatus, Status
from okstra.contracts.rows import Snapshot, TeamState, Usage, WorkerRow
from okstra.journal.active_runs import UNFINISHED, update_active_runs
from okstra.journal.file import Journal, JournalReader
from okstra.journal.layout import RunLayout, stored_path
from okstra.journal.pauses import pause_rows
from okstra.journal.state import JobState, RunState
from okstra.util import clock, files, locks, log
from okstra.util.text import join_limited

_NO_USAGE = Usage.model_construct()  # `Usage()` would build a validator during the import.
_ROWS_A_PAGE = 128
_BETWEEN_ROWS = b",\n  "
_NOT_STORED = {"last_activity_at"}
_CACHED_PAGE = attrgetter("cached_page")


def worker_row(
    layout: RunLayout,
    state: RunState,
    job: JobState,
    *,
    owned: bool,
    now: datetime,
    absolute: bool = False,
) -> WorkerRow:
    plan, route = job.plan, job.route
    paths, base = layout.worker(plan.worker_id, absolute=absolute), layout.root if absolute else ""
    supervised = job.batch is not None
    status, reason, message = job.status, job.reason, job.message
    if supervised and not owned and job in state.tally.unsettled:
        status, reason = Status.CANCELLED, Reason.INTERRUPTED
        message = f"the run was interrupted; `okstra resume {layout.run_id}` runs this job again"
    backend = DEFAULT_BACKEND if job.degraded else plan.backend
    paused = owned and status is Status.QUEUED
    wait = state.wait_of(job) if owned else None
    result, prompt = plan.result_path, job.lead_prompt_path
    return WorkerRow(
        worker_id=plan.worker_id,
        role=plan.role,
        status=status,
        reason=reason,
        message=wait or message,
        attempt=max(job.attempt, 1),
        round=plan.round,
        duty_id=plan.duty_id,
        dispatch_kind=plan.dispatch_kind,
        provider=route.provider if route else None,
        model_execution_value=route.model if route else plan.model,
        fallback_from=list(map(str, [*job.moved_from, *job.routes[: job.fallbacks_taken]])),
        backend=backend if supervised else None,
        degraded_from=plan.backend if job.degraded else None,
        started_at=job.started_at,
        ended_at=job.ended_at,
        paused_until=state.paused_until(route, now) if paused else None,
        exit_code=job.exit_code,
        session_id=job.session_id,
        usage=job.usage or _NO_USAGE,
        liveness_mode=LivenessMode.WRAPPER_STATUS if supervised else LivenessMode.AUDIT_HEARTBEAT,
        prompt_path=os.path.join(base, prompt) if prompt else paths.prompt,
        result_path=os.path.join(base, result) if result else paths.result,
        log_path=paths.log if supervised else None,
        status_sidecar_path=paths.status if supervised else None,
        audit_sidecar_path=paths.audit if route or not supervised else None,
        errors_sidecar_path=paths.errors if route else None,
        branch=plan.isolation.branch if plan.isolation else None,
        head_commit=job.audit.commit if job.audit else None,
        continues=plan.continues,
        waiting_for=wait,
        group=plan.group,
        item=plan.item,
    )


def current_rows(
    layout: RunLayout, state: RunState, jobs: Iterable[JobState], *, owned: bool
) -> Iterator[WorkerRow]:
    """Yield the rows of a snapshot one by one, so that a big run's need not all be in memory."""
    now = clock.now()
    for job in jobs:
        row = worker_row(layout, state, job, owned=owned, now=now, absolute=True)
        if row.status is Status.IN_PROGRESS:
            activity = files.modified_at(row.log_path or row.audit_sidecar_path or "")
            row.last_activity_at = max(filter(None, (activity, row.started_at)))
        else:
            row.last_activity_at = row.ended_at
        yield row


def snapshot(
    layout: RunLayout, state: RunState, *, owned: bool, only: Iterable[JobState] | None = None
) -> Snapshot:
    """`only` limits its rows, for a view of a live run. Counts and usage still cover every job."""
    now, counts = clock.now(), {status: state.counts[status] for status in Status}
    for job in cut_off_jobs(state, owned=owned):
        counts[job.status] -= 1
        counts[Status.CANCELLED] += 1
    jobs = state.jobs.values() if only is None else only
    awaits_dispatch = state.awaits_dispatch and not state.cancelled
    return Snapshot(
        **(vars(state.workflow.upshot) if state.workflow else {}),
        run_id=layout.run_id,
        run_dir=str(layout.run_dir),
        team_state_path=str(layout.team_state),
        events_path=str(layout.journal),
        errors_log_path=str(layout.errors_log),
        status=state.status(owned=owned),
        message=nothing_dispatched(layout, state) if awaits_dispatch else _message(state),
        awaits_dispatch=awaits_dispatch or None,
        paused=state.is_paused or None,
        on_finish_error=state.on_finish.fault if state.on_finish else None,
        supervisor_pid=state.supervisor_pid if owned else None,
        attach_command=state.attach_command if owned else None,
        close_panes_command=state.close_panes_command,
        report_data_path=str(layout.report_data) if state.has_report else None,
        unattributed_changes=_unattributed(state) or None,
        pauses=pause_rows(state, layout.run_id, now, owned=owned) or None,
        waits=list(state.waits.values()) if owned and state.waits else None,
        unchecked_follow_ups=_unchecked_follow_ups(state) or None,
        created_at=state.created_at or now,
        counts=counts,
        usage=state.tally.usage,
        workers=list(current_rows(layout, state, jobs, owned=owned)),
    )


def cut_off_jobs(state: RunState, *, owned: bool) -> list[JobState]:
    """The jobs that count as cancelled because their supervisor has gone, in no order."""
    return [] if owned else [job for job in state.tally.unsettled if job.batch]


def current_snapshot(journal: JournalReader) -> Snapshot:
    owned = journal.catch_up()
    return snapshot(journal.layout, journal.state, owned=owned)


def _message(state: RunState) -> str | None:
    if not state.message and (failed := state.failed_additions):
        return f"jobs that were added to this run did not complete: {join_limited(failed)}"
    return state.message or (state.workflow.message if state.workflow else None)


def nothing_dispatched(layout: RunLayout, state: RunState) -> str:
    """Why a run that awaits a dispatch is not completed, and what to do about it."""
    run = shlex.quote(layout.run_id)
    if state.prepared_jobs:
        jobs = shlex.quote(str(layout.root / state.prepared_jobs))
        cause, step = "its prompts are written, but not dispatched", f"okstra dispatch {jobs}"
    else:
        cause, step = "nothing has been dispatched", f"okstra dispatch JOBS --run {run}"
    return f"{cause}; run `{step}`, or give it up with `okstra cancel {run}`"


def _unchecked_follow_ups(state: RunState) -> list[str]:
    if not (state.workflow and state.workflow.upshot.outcome):
        return []
    generation = state.workflow.generation
    return [
        job.id
        for job in state.jobs.values()
        if job.plan.continues and not job.plan.step and job.generation == generation
        if job.audit and job.plan.isolation and job.audit.commit != job.plan.isolation.base
    ]


def _unattributed(state: RunState) -> list[str]:
    if not state.tally.has_unattributed:
        return []
    in_folders = (path for batch in state.batches for path in batch.unattributed)
    audits = (job.audit for job in state.jobs.values() if job.audit)
    return list(dict.fromkeys([*in_folders, *(c for audit in audits for c in audit.unattributed)]))


def write_team_state(
    layout: RunLayout, state: RunState, *, owned: bool, durable: bool = False
) -> None:
    """Call it under the append lock, or an older state could replace a newer one."""
    now = clock.now()
    team = TeamState(
        team_name=f"okstra-{layout.run_id.replace('/', '-')}",
        run_id=layout.run_id,
        status=state.status(owned=owned),
        errors_log_path=stored_path(layout.root, layout.errors_log),
        lead_usage=state.lead_usage,
        workers=[],
    )
    head = team.model_dump_json(indent=1, exclude={"workers"}).removesuffix("\n}").encode()
    with files.replacing(layout.team_state, durable=durable) as file:
        file.write(head + b',\n "workers": [\n  ')
        for number, jobs in enumerate(_pages(state)):
            file.write(_BETWEEN_ROWS if number else b"")
            file.write(_page_text(layout, state, jobs, owned=owned, now=now))
        file.write(b"\n ]\n}\n")


def _pages(state: RunState) -> list[list[JobState]]:
    jobs = list(state.jobs.values())
    return [jobs[first : first + _ROWS_A_PAGE] for first in range(0, len(jobs), _ROWS_A_PAGE)]


def _page_text(
    layout: RunLayout, state: RunState, jobs: list[JobState], *, owned: bool, now: datetime
) -> bytes:
    """Return the rows of one page of jobs, and render only those that have changed.

    Each job of the page refers to one compressed copy of it, since plain rows would be a third of a
    run's memory. A job that has no copy has changed since that was made.
    """
    page = next(filter(None, map(_CACHED_PAGE, jobs)), None)
    text = zlib.decompress(page) if page else b""
    stale = [
        (place, job)
        for place, job in enumerate(jobs)
        if job.cached_page is None or _is_transient(state, job)
    ]
    if not stale:
        return text
    rows = dict(enumerate(text.split(_BETWEEN_ROWS)))
    for place, job in stale:
        row = worker_row(layout, state, job, owned=owned, now=now)
        rows[place] = row.__pydantic_serializer__.to_json(row, exclude=_NOT_STORED)
    text = _BETWEEN_ROWS.join(rows.values())
    page = zlib.compress(text, 1)
    for job in jobs:
        job.cached_page = None if _is_transient(state, job) else page
    return text


def _is_transient(state: RunState, job: JobState) -> bool:
    """Whether its row can change with no event about it: with time, or as its supervisor dies."""
    return job.is_open and (
        job.attempt > 0
        or (route := job.route) in state.pauses
        or route in state.holds
        or bool(state.wait_of(job))
    )


def publish(layout: RunLayout, state: RunState, *, owned: bool) -> None:
    """Bring every projection up to date. Call it under the append lock."""
    # The list is a convenience. A read-only home, as in a host's sandbox, must not stop a run.
    with log.suppress(OSError):
        status = state.status(owned=owned)
        awaits_lead = state.awaits_report and status not in UNFINISHED
        update_active_runs(layout, RunStatus.IN_PROGRESS if awaits_lead else status)
    write_team_state(layout, state, owned=owned, durable=not owned)


def publish_current(journal: Journal) -> None:
    """`publish`, for a command that has appended and synced, and does not hold the append lock."""
    layout = journal.layout
    for _ in prepare_rows(journal):
        pass
    with journal.locked() as state:
        publish(layout, state, owned=locks.is_held(layout.owner_lock))


def prepare_rows(journal: JournalReader) -> Iterator[None]:
    """Render and cache rows ahead of the lock, a page at each step. That is most of the work."""
    state, now = journal.state, clock.now()
    for jobs in _pages(state):
        if not all(map(_CACHED_PAGE, jobs)):
            _page_text(journal.layout, state, jobs, owned=True, now=now)
            yield
