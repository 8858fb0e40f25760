"""The retry policy: whether a failed attempt is retried, falls back, pauses or is final."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from okstra.contracts import events as ev
from okstra.contracts.base import USAGE_LIMITS, Reason, Status
from okstra.journal.state import JobState, Pause, RunState

RETRIED = frozenset(
    {
        Reason.EXIT_NONZERO,
        Reason.SIGNAL,
        Reason.PROVIDER_ERROR,
        Reason.RESULT_MISSING,
        Reason.RESULT_INVALID,
        Reason.IDLE_TIMEOUT,
        Reason.DID_NOT_LAUNCH,
    }
)
_UNAVAILABLE = frozenset(
    {
        Reason.RATE_LIMITED,
        Reason.QUOTA_EXHAUSTED,
        Reason.PROMPT_TOO_LONG,
        Reason.AUTH,
        Reason.MODEL_REJECTED,
    }
)
_UNAVAILABLE_ONCE_RETRIED = frozenset({Reason.PROVIDER_ERROR, Reason.DID_NOT_LAUNCH})
_STATUS_BY_REASON = {
    Reason.DEADLINE: Status.TIMEOUT,
    Reason.IDLE_TIMEOUT: Status.TIMEOUT,
    Reason.CANCELLED: Status.CANCELLED,
    Reason.INTERRUPTED: Status.CANCELLED,
}

RETRIES_AFTER_A_LOSS = 2
"""The retries of a check or a reproduction. Any exit is its answer, so it is retried only when it
was lost, as when its pane was closed."""

FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.25, 10
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 5, 300


@dataclass(frozen=True, slots=True)
class Failure:
    """The reason that an attempt failed, with a message for the user."""

    reason: Reason
    message: str
    permanent: bool = False
    """Whether trying again cannot help, as with a missing executable."""
    resets_at: datetime | None = None
    """When the provider says that its rate limit lifts."""
    ends_session: bool = False
    """Whether the next attempt must start a new session, as what this one holds is no good."""
    is_shortage: bool = False
    """Whether the system had no process or file to start the worker with, so that it never ran."""

    @property
    def status(self) -> Status:
        return _STATUS_BY_REASON.get(self.reason, Status.ERROR)


@dataclass(frozen=True, slots=True)
class NextAction:
    """What follows a failed attempt, and the event that records it. No `step` ends the job."""

    step: ev.NextStep | None = None
    event: ev.JobRerouted | ev.ProviderPaused | None = None
    hold: ev.ProviderHeld | None = None
    """To be recorded ahead of the attempt's end, so that no job can start between the two."""


def after_failure(state: RunState, job: JobState, failure: Failure, now: datetime) -> NextAction:
    if failure.reason is Reason.INTERRUPTED:
        return NextAction("resume")
    if failure.is_shortage:
        return NextAction("room")
    if failure.reason in RETRIED and not failure.permanent and job.retries_spent < job.plan.retries:
        return NextAction("retry")
    limit = _pause_or_hold(state, job, failure, now)
    hold = limit if isinstance(limit, ev.ProviderHeld) else None
    if job.has_fallback and failure.reason in _UNAVAILABLE | _UNAVAILABLE_ONCE_RETRIED:
        return NextAction("fallback", reroute(job, failure.reason), hold)
    if isinstance(limit, ev.ProviderPaused):
        return NextAction("pause", limit)
    return NextAction(hold=hold)


def _pause_or_hold(
    state: RunState, job: JobState, failure: Failure, now: datetime
) -> ev.ProviderPaused | ev.ProviderHeld | None:
    """Return a pause if the failure is a usage limit that the batch will wait for, or else a hold.

    Only this model is affected, since most limits are per model. If this limit is wider, the other
    models are refused too, which costs nothing.
    """
    if not (failure.reason in USAGE_LIMITS and (route := job.route) and job.batch):
        return None
    if failure.reason is Reason.RATE_LIMITED and not state.hold_on(route, job.batch, now):
        pause = state.pauses.get(route) or Pause(until=now)
        if until := _pause_end(pause, failure.resets_at, job.batch.plan.max_pause_seconds, now):
            return ev.ProviderPaused(provider=route.provider, model=route.model, until=until)
    return ev.ProviderHeld(
        provider=route.provider,
        model=route.model,
        reason=failure.reason,
        until=failure.resets_at if failure.resets_at and failure.resets_at > now else None,
        met_by=job.id,
    )


def reroute(job: JobState, reason: Reason) -> ev.JobRerouted:
    current, following = job.routes[job.fallbacks_taken : job.fallbacks_taken + 2]
    return ev.JobRerouted(
        worker_id=job.id, fallback_from=str(current), fallback_to=str(following), reason=reason
    )


def _pause_end(
    pause: Pause, resets_at: datetime | None, max_seconds: float, now: datetime
) -> datetime | None:
    """Return when to ask the provider again, or None if the batch will not wait that long."""
    latest = max(now, pause.until) + timedelta(seconds=max_seconds - pause.total_seconds)
    if resets_at and resets_at > now:
        return resets_at if resets_at <= latest else None
    if now < pause.until <= latest:
        return pause.until
    backoff = timedelta(seconds=_doubled(FIRST_PAUSE_SECONDS, pause.count, MAX_PAUSE_SECONDS))
    # The journal stamps a pause slightly after `now`, so a used-up allowance still has a few
    # milliseconds left. The margin keeps those from becoming another pause.
    margin = timedelta(seconds=0.1)
    return min(now + backoff, latest) if latest > now + margin else None


def retry_delay(retries_spent: int, jitter: float, *, overloaded: bool = False) -> float:
    """Return the seconds before a retry. `jitter`, in [0, 1), spreads jobs that failed together."""
    first = MAX_BACKOFF_SECONDS if overloaded else FIRST_BACKOFF_SECONDS
    return _doubled(first, retries_spent - 1, MAX_BACKOFF_SECONDS) * (1 - jitter / 2)


def _doubled(first: float, times: int, cap: float) -> float:
    return min(first * (1 << min(times, 16)), cap)


def jobs_to_requeue(state: RunState, *, retry_failed: bool) -> list[JobState]:
    """Return the ended jobs that `resume` queues again. A completed job is never among them."""
    failed = [
        job
        for job in state.jobs.values()
        if job.batch and not job.is_open and job.status is not Status.COMPLETED
        if job.last_successor is job
    ]
    if retry_failed:
        return failed
    stopped = {*state.held_jobs(), *(job for job in failed if job.reason is Reason.BUDGET)}
    if state.cancelled or not stopped:
        return []
    # A dependent whose dependency is still failed is simply closed again.
    return [job for job in failed if job in stopped or job.reason is Reason.DEPENDENCY_FAILED]
