"""How the events about one job change its state, and the run's counts and totals with it."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from okstra.contracts import events as ev
from okstra.contracts.base import OPEN_STATUSES, USAGE_LIMITS, Reason, Status
from okstra.contracts.rows import AttemptSpan, Usage
from okstra.journal import conversations
from okstra.journal.state import (
    BatchState,
    Charge,
    Hold,
    JobState,
    RunState,
    Session,
)

CANCELLED_MESSAGE = "cancelled on request"


def add_job(state: RunState, job: JobState) -> None:
    job.position = len(state.jobs)
    state.jobs[job.id] = job
    if job.plan.group:
        state.groups.setdefault(job.plan.group, []).append(job)
        state.open_members[job.plan.group] += 1
    state.counts[job.status] += 1
    state.tally.enter(job)
    if job.batch:
        job.batch.jobs.append(job)
        job.batch.rounds.setdefault(job.plan.round, []).append(job)
        job.batch.counts[job.status] += 1


def set_status(
    state: RunState,
    job: JobState,
    status: Status,
    reason: Reason | None = None,
    message: str | None = None,
    hold: Hold | None = None,
) -> None:
    if job.batch and (hold or job.hold):
        job.batch.held_errors += bool(hold and status is Status.ERROR)
        job.batch.held_errors -= bool(job.hold and job.status is Status.ERROR)
        job.hold = hold
    for counts in (state.counts, job.batch.counts) if job.batch else (state.counts,):
        counts[job.status] -= 1
        counts[status] += 1
    if group := job.plan.group:
        state.open_members[group] += (status in OPEN_STATUSES) - job.is_open
    state.tally.leave(job)
    job.status, job.reason, job.message, job.cached_page = status, reason, message, None
    state.tally.enter(job)
    if not job.is_open:
        job.cancel_requested = False
        state.closed.append(job)
    if job.batch and not job.batch.rounds_in_flight:
        track_batch(state, job.batch)


def track_batch(state: RunState, batch: BatchState) -> None:
    if batch.rounds_in_flight or batch.is_open:
        state.unfinished_batches[batch.number] = batch
    else:
        state.unfinished_batches.pop(batch.number, None)


def cancel_job(state: RunState, job: JobState, at: datetime) -> None:
    set_status(state, job, Status.CANCELLED, Reason.CANCELLED, CANCELLED_MESSAGE)
    job.ended_at = at


def expect_an_ending(state: RunState) -> None:
    if state.on_finish:
        state.on_finish.is_due = True


def _begin_attempt(state: RunState, job: JobState, attempt: int, at: datetime) -> None:
    set_status(state, job, Status.IN_PROGRESS)
    job.attempt, job.started_at, job.started_seq = attempt, at, state.seq
    job.ended_at = job.exit_code = None
    job.degraded = False


def _open_charge(state: RunState, job: JobState, model: str | None, at: datetime) -> None:
    """The charge starts with no usage, which stays true if the supervisor is killed."""
    charge = Charge(job.id, job.attempt, state.seq, at, job.provider, model, job.definition)
    state.charges[job.id, job.attempt] = charge


def _hold_behind(state: RunState, job: JobState, reason: Reason | None) -> Hold | None:
    """The usage limit that is the cause, if a job ends for this reason."""
    if reason in USAGE_LIMITS:
        return state.holds.get(job.route) if job.route else None
    if reason is Reason.DEPENDENCY_FAILED and state.was_held:
        holds = (one.hold for name in job.plan.depends_on for one in reversed(state.named(name)))
        return next(filter(None, holds), None)
    return None


def _attempt_started(state: RunState, event: ev.AttemptStarted) -> None:
    _begin_attempt(state, job := state.jobs[event.worker_id], event.attempt, event.ts)
    conversations.take_turn(job)
    if job.plan.provider:
        _open_charge(state, job, event.model, event.ts)
    if event.base and job.plan.isolation:
        isolation = job.plan.isolation.model_copy(update={"base": event.base})
        job.plan = replace(job.plan, isolation=isolation)
    # The span starts as interrupted, which stays true if the supervisor is killed.
    if job.plan.step:
        status, reason = Status.CANCELLED, Reason.INTERRUPTED
        job.spans.append(
            AttemptSpan(attempt=event.attempt, started_at=event.ts, status=status, reason=reason)
        )


def _attempt_session(state: RunState, event: ev.AttemptSession) -> None:
    job = state.jobs[event.worker_id]
    session = state.jobs[event.session_of].session if event.session_of else None
    job.session = session or Session(job.provider, event.session_id, event.folder)
    job.session.id = job.session_id = event.session_id
    job.is_in_session = event.has_prompt


def _backend_degraded(state: RunState, event: ev.BackendDegraded) -> None:
    state.jobs[event.worker_id].degraded = True


def _shared(usage: Usage) -> Usage:
    """Commands that took equally long share one `Usage`, which is larger than a job's state."""
    duration_only = _usage_of_command(usage.duration_ms)
    return duration_only if vars(usage) == vars(duration_only) else usage


@lru_cache(maxsize=4096)
def _usage_of_command(duration_ms: int | None) -> Usage:
    return Usage(duration_ms=duration_ms)


def _attempt_ended(state: RunState, event: ev.AttemptEnded) -> None:
    job = state.jobs[event.worker_id]
    job.ended_at, job.exit_code, job.audit = event.ts, event.exit_code, event.audit
    for span in job.spans[-1:]:
        span.ended_at, span.status, span.reason = event.ts, event.status, event.reason
    job.session_id = event.session_id or job.session_id
    job.usage = Usage.total([job.usage, event.usage]) if job.usage else _shared(event.usage)
    state.tally.add_usage(event.usage)
    if event.audit and event.audit.unattributed:
        state.tally.has_unattributed = True
    if job.plan.provider and job.batch and (charge := state.charges.get((job.id, job.attempt))):
        charge.seq, charge.ended_at, charge.usage = event.seq, event.ts, event.usage
        charge.model, charge.is_saved = charge.model or event.model, False
    job.retries_spent += event.next == "retry"
    if session := job.session:
        session.usage = event.session_usage or session.usage
        if event.usage.total_tokens:
            session.has_unreported_usage = event.usage_is_unreported
        session.has_ended |= event.ends_session
        # A session that is gone says nothing of the work, so what went wrong before still holds.
        job.setback = job.setback if event.next == "restart" else event if event.reason else None
    state.spent.add(event.usage)
    if job.batch:
        job.batch.spent.add(event.usage)
    if route := job.route:
        if event.reason is Reason.AUTH:
            state.logged_out.add(route.provider)
        elif event.status is Status.COMPLETED and not state.paused_until(route, event.ts):
            state.pauses.pop(route, None)
    if event.next and job.cancel_requested:
        cancel_job(state, job, event.ts)
    else:
        status = Status.QUEUED if event.next else event.status
        hold = None if event.next else _hold_behind(state, job, event.reason)
        set_status(state, job, status, event.reason, event.message, hold)


def _job_rerouted(state: RunState, event: ev.JobRerouted) -> None:
    state.jobs[event.worker_id].fallbacks_taken += 1


def _job_closed(state: RunState, event: ev.JobClosed) -> None:
    job = state.jobs[event.worker_id]
    hold = _hold_behind(state, job, event.reason)
    set_status(state, job, event.status, event.reason, event.message, hold)
    job.ended_at = event.ts


def _worker_registered(state: RunState, event: ev.WorkerRegistered) -> None:
    if event.worker_id not in state.jobs:
        add_job(state, JobState(event.job, batch=None))
    job = state.jobs[event.worker_id]
    job.plan, job.lead_prompt_path = event.job, event.prompt_path
    job.earlier_result = event.earlier_result
    expect_an_ending(state)
    _begin_attempt(state, job, job.attempt + 1, event.ts)
    _open_charge(state, job, job.plan.model, event.ts)
    state.cancelled = state.awaits_dispatch = False


def _usage_observed(state: RunState, event: ev.UsageObserved) -> None:
    if event.worker_id is None:
        state.lead_usage = event.usage
    else:
        state.jobs[event.worker_id].usage = event.usage
        state.tally.amounts.clear()  # This replaces the job's usage, so the sums start over.
        for job in state.jobs.values():
            if job.usage:
                state.tally.add_usage(job.usage)
        # It is the total of all the worker's attempts, so it always replaces the first one's.
        charge = state.charges[event.worker_id, 1]
        charge.seq, charge.usage, charge.is_saved = event.seq, event.usage, False


HANDLERS: dict[type[ev.Event], Callable[[RunState, Any], None]] = {
    ev.AttemptStarted: _attempt_started,
    ev.AttemptSession: _attempt_session,
    ev.BackendDegraded: _backend_degraded,
    ev.AttemptEnded: _attempt_ended,
    ev.JobRerouted: _job_rerouted,
    ev.JobClosed: _job_closed,
    ev.UsageObserved: _usage_observed,
    ev.WorkerRegistered: _worker_registered,
}
