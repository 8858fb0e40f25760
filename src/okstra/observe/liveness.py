"""The rules that decide whether a worker is alive, done or lost.

A grace period counts from `startedAt`, or from when the machine last woke if that is later.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Protocol

from okstra.contracts.base import Reason, Status, format_time
from okstra.contracts.probes import ProbeState

CLOCK_SLACK = timedelta(seconds=2)
_FUTURE_BEAT_SLACK = timedelta(minutes=5)
_FAILED_STATUSES = {Status.ERROR, Status.TIMEOUT, Status.CANCELLED, Status.NOT_RUN, "failed"}
_HEARTBEAT = re.compile(
    r"^[ \t]*[-*][ \t]*PROGRESS:.*(\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?:Z|[+-]\d\d:?\d\d)?)",
    re.MULTILINE,
)


class Verdict(NamedTuple):
    """A worker's liveness state, with the reason for it."""

    state: ProbeState
    reason: str | None = None


class SupervisedJob(Protocol):
    """What the verdict on a supervised job rests on. A run's state and its index both have it."""

    @property
    def status(self) -> Status: ...
    @property
    def reason(self) -> Reason | None: ...
    @property
    def message(self) -> str | None: ...
    @property
    def is_open(self) -> bool: ...


class Moment(NamedTuple):
    """The time of a probe, and when the machine last woke, if the waiter has seen it sleep."""

    now: datetime
    woke_at: datetime | None = None

    def seconds_since(self, then: datetime) -> float:
        """Return the seconds since `then` or the last waking: a sleeping worker gives no sign."""
        return (self.now - max(then, self.woke_at or then)).total_seconds()


@dataclass(frozen=True, slots=True)
class LivenessLimits:
    """The seconds that a worker may take to launch, and may then go without a heartbeat."""

    launch_grace: float = 60
    max_idle: float = 300


@dataclass(frozen=True, slots=True)
class SidecarFacts:
    """What a worker's status sidecar says, and whether the process that it names is gone."""

    written_at: datetime
    """When its attempt started, as far as the sidecar says."""
    exited: bool
    exit_code: object
    pid: int | None
    process_gone: bool


def parse_time(text: object) -> datetime | None:
    """Parse an ISO 8601 time. One without a zone is UTC, like every time in okstra's files."""
    try:
        moment = datetime.fromisoformat(str(text).strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def heartbeat_line(step: str, at: datetime) -> str:
    return f"- PROGRESS: {' '.join(step.split())} {format_time(at)}\n"


def newest_heartbeat(audit: str, now: datetime) -> datetime | None:
    beats = filter(None, map(parse_time, _HEARTBEAT.findall(audit)))
    # A made-up time far ahead would keep a dead worker alive until then.
    return max((beat for beat in beats if beat <= now + _FUTURE_BEAT_SLACK), default=None)


def is_leftover(written_at: datetime, started_at: datetime | None) -> bool:
    return started_at is not None and started_at - written_at > CLOCK_SLACK


def judge_supervised(
    job: SupervisedJob, *, owned: bool, run_id: str, paused: bool = False
) -> Verdict:
    if job.status is Status.COMPLETED:
        return Verdict(ProbeState.COMPLETED)
    if not job.is_open:
        return Verdict(ProbeState.FAILED, f"{job.reason}: {job.message}")
    if paused and (job.status is Status.QUEUED or not owned):
        return Verdict(ProbeState.QUEUED, f"the run is paused until `okstra resume {run_id}`")
    if not owned:
        return Verdict(ProbeState.STALLED, f"its supervisor is gone; run `okstra resume {run_id}`")
    if job.status is Status.QUEUED:
        return Verdict(ProbeState.QUEUED, job.reason and f"waits to run again after {job.reason}")
    return Verdict(ProbeState.LIVE)


def judge_by_row(
    *, status: str, started_at: datetime | None, result_at: datetime | None, expects_result: bool
) -> Verdict | None:
    """Judge an unsupervised worker by its row and result alone, or return None if they cannot tell.

    `result_at` is None if the result is empty.
    """
    completed = status == Status.COMPLETED
    if result_at and (completed or not is_leftover(result_at, started_at)):
        return Verdict(ProbeState.COMPLETED)
    if completed and not expects_result:
        return Verdict(ProbeState.COMPLETED)
    if completed or status in _FAILED_STATUSES:
        return Verdict(ProbeState.FAILED, f"the row is {status}, and there is no result")
    return Verdict(ProbeState.QUEUED) if status == Status.QUEUED else None


def judge_wrapper(
    *,
    started_at: datetime,
    sidecar: SidecarFacts | None,
    log_at: datetime | None,
    moment: Moment,
    launch_grace: float,
) -> Verdict:
    if sidecar and is_leftover(sidecar.written_at, started_at):
        # The previous dispatch left this sidecar, and the log too unless that has grown since.
        sidecar, log_at = None, None if log_at and is_leftover(log_at, started_at) else log_at
    if sidecar and sidecar.exited:
        return Verdict(ProbeState.FAILED, f"it exited with code {sidecar.exit_code} and no result")
    if sidecar and sidecar.process_gone:
        return Verdict(ProbeState.STALLED, f"its process {sidecar.pid} is gone, with no result")
    if not (sidecar or log_at) and moment.seconds_since(started_at) > launch_grace:
        reason = f"neither log nor status sidecar {launch_grace:g} s after startedAt"
        return Verdict(ProbeState.DID_NOT_LAUNCH, reason)
    return Verdict(ProbeState.LIVE)


def judge_heartbeat(
    *, started_at: datetime, last_beat: datetime | None, moment: Moment, max_idle: float
) -> Verdict:
    silence = moment.seconds_since(max(started_at, last_beat or started_at))
    if silence > max_idle:
        return Verdict(ProbeState.STALLED, f"no heartbeat for {silence:.0f} s (limit {max_idle:g})")
    return Verdict(ProbeState.LIVE)
