"""The journal's events. Every change to a run is one of these."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from okstra.contracts.base import (
    FORMAT_VERSION,
    FormatVersion,
    Level,
    Model,
    Reason,
    RunStatus,
    Status,
    Timestamp,
)
from okstra.contracts.batch import PlannedBatch, PlannedJob, StepKey
from okstra.contracts.goal import Goal
from okstra.contracts.isolation import WriteAudit
from okstra.contracts.jobs import Budget
from okstra.contracts.receipt import Choice
from okstra.contracts.rows import Usage, WorkflowResult
from okstra.contracts.workflow_spec import WorkflowSpec


class Event(Model):
    """One line of a journal. The journal assigns `seq` and `ts` as it appends."""

    seq: int = 0
    ts: Timestamp = datetime.fromtimestamp(0, UTC)
    event: str
    level: Level = "info"
    worker_id: str | None = None
    schema_version: FormatVersion = FORMAT_VERSION


class WorkerEvent(Event):
    worker_id: str


class RunCreated(Event):
    event: Literal["run.created"] = "run.created"
    run_id: str


class PromptsWritten(Event):
    """`agent-prompt materialize` has prepared jobs, which the lead has yet to dispatch."""

    event: Literal["prompts.written"] = "prompts.written"
    jobs_path: str


class BatchSubmitted(Event):
    """A whole batch is one line, so that a crash keeps all of it or none."""

    event: Literal["batch.submitted"] = "batch.submitted"
    request_id: str | None = None
    batch: PlannedBatch


class SupervisorStarted(Event):
    event: Literal["supervisor.started"] = "supervisor.started"
    pid: int


class SupervisorStopping(Event):
    """It was interrupted, and takes no more work. Whoever has some waits, and then takes over."""

    event: Literal["supervisor.stopping"] = "supervisor.stopping"
    level: Level = "warning"


class SupervisorEnded(Event):
    event: Literal["supervisor.ended"] = "supervisor.ended"
    status: RunStatus
    message: str | None = None


class RunResumed(Event):
    event: Literal["run.resumed"] = "run.resumed"
    requeued: list[str]
    budget: Budget = Field(default_factory=Budget)


class CancelRequested(Event):
    event: Literal["cancel.requested"] = "cancel.requested"
    level: Level = "warning"
    worker_ids: list[str] | None = None
    """None is the whole run."""


class WorkflowStarted(Event):
    event: Literal["workflow.started"] = "workflow.started"
    inquiry: WorkflowSpec


class StepRecorded(Event):
    """An outside fact that the workflow branches on. A replay takes it from here."""

    event: Literal["step.recorded"] = "step.recorded"
    level: Level = "debug"
    step: StepKey
    value: Any


class EffectStarted(Event):
    """The workflow is about to change something outside the run. Every try gets this `key`."""

    event: Literal["effect.started"] = "effect.started"
    level: Level = "debug"
    step: StepKey
    key: str


class EffectEnded(Event):
    """The change was made, so a replay takes its value from here."""

    event: Literal["effect.ended"] = "effect.ended"
    level: Level = "debug"
    step: StepKey
    value: Any


class WorkflowEnded(Event):
    event: Literal["workflow.ended"] = "workflow.ended"
    status: RunStatus
    message: str | None = None
    upshot: WorkflowResult = Field(default_factory=WorkflowResult)
    report_digest: str | None = None
    """So that a later run can tell that the report it builds on is as it was written."""


class GoalAccepted(Event):
    event: Literal["goal.accepted"] = "goal.accepted"
    goal: Goal
    fingerprint: str


class GoalRevised(Event):
    event: Literal["goal.revised"] = "goal.revised"
    goal: Goal
    fingerprint: str
    reason: str | None = None


class GoalRevisionRefused(Event):
    """`workerId` tried to revise the goal."""

    event: Literal["goal.revision-refused"] = "goal.revision-refused"
    level: Level = "warning"


class ChoiceMade(Event, Choice):
    event: Literal["choice.made"] = "choice.made"


class ClarificationAnswered(Event):
    event: Literal["clarification.answered"] = "clarification.answered"
    clarification_id: str
    text: str


class WorkflowReopened(Event):
    """The workflow runs again. Steps may now come out otherwise, as jobs get another chance."""

    event: Literal["workflow.reopened"] = "workflow.reopened"
    retry_failed: bool
    keeps_steps: bool = False
    """Whether every step so far stands, as when the workflow had raised an exception."""


class RoundStarted(Event):
    event: Literal["round.started"] = "round.started"
    batch: int
    round: int


class Progress(Event):
    """A checkpoint. `message` is its `PROGRESS: <phase> ...` line."""

    event: Literal["progress"] = "progress"
    phase: str
    message: str
    batch: int | None = None
    round: int | None = None
    panes: int | None = None


class SessionOpened(Event):
    event: Literal["session.opened"] = "session.opened"
    attach_command: str


class PanesKept(Event):
    event: Literal["panes.kept"] = "panes.kept"
    close_command: str


class ProviderPaused(Event):
    """One model of a provider is rate-limited. With no `model`, it is the provider's default."""

    event: Literal["provider.paused"] = "provider.paused"
    level: Level = "warning"
    provider: str
    model: str | None = None
    until: Timestamp


class ConcurrencyLowered(Event):
    """This supervisor runs no more than `concurrency` jobs at a time, over all batches."""

    event: Literal["concurrency.lowered"] = "concurrency.lowered"
    level: Level = "warning"
    concurrency: int
    message: str


class AttemptStarted(WorkerEvent):
    event: Literal["attempt.started"] = "attempt.started"
    attempt: int
    provider: str | None = None
    model: str | None = None


class BackendDegraded(WorkerEvent):
    event: Literal["backend.degraded"] = "backend.degraded"
    level: Level = "warning"
    degraded_from: str
    message: str


NextStep = Literal["retry", "fallback", "pause", "resume"]


class AttemptEnded(WorkerEvent):
    event: Literal["attempt.ended"] = "attempt.ended"
    attempt: int
    status: Status
    reason: Reason | None = None
    message: str | None = None
    exit_code: int | None = None
    usage: Usage = Field(default_factory=Usage)
    session_id: str | None = None
    next: NextStep | None = None
    """Why the job is queued again. None makes `status` final."""
    audit: WriteAudit | None = Field(default=None, exclude_if=lambda audit: audit is None)


class FolderChanged(Event):
    """A folder that agents share, or the user's checkout, changed while a batch of them ran."""

    event: Literal["folder.changed"] = "folder.changed"
    level: Level = "warning"
    batch: int
    folder: str
    paths: list[str]


class JobRerouted(WorkerEvent):
    """The job moves on to its next fallback."""

    event: Literal["job.rerouted"] = "job.rerouted"
    level: Level = "warning"
    fallback_from: str
    fallback_to: str
    reason: Reason


class JobClosed(WorkerEvent):
    """The job ends, but not with an attempt that a supervisor watched."""

    event: Literal["job.closed"] = "job.closed"
    status: Status
    reason: Reason | None = None
    message: str | None = None


class WorkerRegistered(WorkerEvent):
    """A worker that lives inside the lead starts, or starts again."""

    event: Literal["worker.registered"] = "worker.registered"
    job: PlannedJob
    prompt_path: str | None = None
    earlier_result: str | None = None
    """The fingerprint of the result that an earlier attempt left, which is not this one's."""


class WorkerHeartbeat(WorkerEvent):
    event: Literal["worker.heartbeat"] = "worker.heartbeat"
    step: str


class SessionObserved(Event):
    """A session of the host agent in which the lead worked on this run."""

    event: Literal["session.observed"] = "session.observed"
    session_id: str


class UsageObserved(Event):
    """From the host's transcripts: all that the lead has used, or with `workerId` one inside it."""

    event: Literal["usage.observed"] = "usage.observed"
    usage: Usage


AnyEvent = Annotated[
    RunCreated
    | PromptsWritten
    | BatchSubmitted
    | SupervisorStarted
    | SupervisorStopping
    | SupervisorEnded
    | RunResumed
    | CancelRequested
    | WorkflowStarted
    | StepRecorded
    | EffectStarted
    | EffectEnded
    | WorkflowEnded
    | GoalAccepted
    | GoalRevised
    | GoalRevisionRefused
    | ChoiceMade
    | ClarificationAnswered
    | WorkflowReopened
    | RoundStarted
    | Progress
    | SessionOpened
    | PanesKept
    | ProviderPaused
    | ConcurrencyLowered
    | AttemptStarted
    | BackendDegraded
    | AttemptEnded
    | FolderChanged
    | JobRerouted
    | JobClosed
    | WorkerRegistered
    | WorkerHeartbeat
    | SessionObserved
    | UsageObserved,
    Field(discriminator="event"),
]

LAST_EVENTS = (AttemptEnded, Progress, SupervisorEnded)
"""Those that a waiter must read between a result landing and its own exit."""
