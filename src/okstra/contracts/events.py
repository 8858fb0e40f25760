"""The events of the journal. Every change to a run is recorded as one of these."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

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
    imported_late,
    is_empty,
    is_none,
)
from okstra.contracts.batch import PlannedBatch, PlannedJob, StepKey
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.goal import Choice, Goal
from okstra.contracts.isolation import WriteAudit
from okstra.contracts.jobs import Budget
from okstra.contracts.rows import Usage, WorkflowResult

if TYPE_CHECKING:
    from okstra.contracts.workflow_spec import RosterMember, WorkflowSpec
else:  # These bring in fifty models, which the journal of a batch does not need.
    RosterMember = imported_late("okstra.contracts.workflow_spec", "RosterMember")
    WorkflowSpec = imported_late("okstra.contracts.workflow_spec", "WorkflowSpec")


class Event(Model):
    """One line of a journal. The journal assigns `seq` and `ts` as it appends."""

    seq: int = 0
    ts: Timestamp = datetime.fromtimestamp(0, UTC)
    event: str
    level: Level = "info"
    worker_id: str | None = None
    schema_version: FormatVersion = FORMAT_VERSION


class WorkerEvent(Event):
    """An event about one worker."""

    worker_id: str


class RunCreated(Event):
    """The run was created. This is the first event of every journal."""

    event: Literal["run.created"] = "run.created"
    run_id: str


class PromptsWritten(Event):
    """`agent-prompt materialize` prepared jobs, which the lead has yet to dispatch."""

    event: Literal["prompts.written"] = "prompts.written"
    jobs_path: str


class BatchSubmitted(Event):
    """A batch was queued. It is one line, so that a crash keeps all of the batch or none of it."""

    event: Literal["batch.submitted"] = "batch.submitted"
    request_id: str | None = None
    batch: PlannedBatch


class SupervisorStarted(Event):
    """A process became the run's supervisor."""

    event: Literal["supervisor.started"] = "supervisor.started"
    pid: int


class SupervisorStopping(Event):
    """The supervisor was interrupted, and takes no more work.

    A process that has new work waits for it to end, and then takes over.
    """

    event: Literal["supervisor.stopping"] = "supervisor.stopping"
    level: Level = "warning"


class SupervisorEnded(Event):
    """The supervisor finished, and left the run with this status."""

    event: Literal["supervisor.ended"] = "supervisor.ended"
    status: RunStatus
    message: str | None = None


class RunResumed(Event):
    """The run was resumed, and the jobs in `requeued` were queued again."""

    event: Literal["run.resumed"] = "run.resumed"
    requeued: list[str]
    budget: Budget = Field(default_factory=Budget)
    when_ready: bool = Field(default=False, exclude_if=is_empty)
    """Whether to wait until each usage limit has lifted, however long that takes."""


class RunPaused(Event):
    """`pause` was given: no attempt starts until the run is unpaused or cancelled."""

    event: Literal["run.paused"] = "run.paused"
    level: Level = "warning"


class RunUnpaused(Event):
    """`resume` lifted a pause."""

    event: Literal["run.unpaused"] = "run.unpaused"


class OnFinishSet(Event):
    """The run was given an `--on-finish` command. It may hold a secret, so it is stored apart."""

    event: Literal["on-finish.set"] = "on-finish.set"
    level: Level = "debug"


class OnFinishStarted(Event):
    """A process took it on itself to run the `--on-finish` command for the run's last ending."""

    event: Literal["on-finish.started"] = "on-finish.started"
    level: Level = "debug"


class OnFinishEnded(Event):
    """The `--on-finish` command ended. It has failed if there is a `message`."""

    event: Literal["on-finish.ended"] = "on-finish.ended"
    message: str | None = None


class JobsMoved(Event):
    """`resume --provider` gave the queued jobs in `workerIds` to another provider.

    A workflow's later jobs go there too, if they ask for one of the `routes`.
    """

    event: Literal["jobs.moved"] = "jobs.moved"
    to: RosterMember
    definition: ProviderDefinition | None = None
    worker_ids: list[str]
    routes: list[str]
    has_sandbox: bool = False
    """Whether its sandbox works here, so that a job which can do without a shell keeps it."""


class CancelRequested(Event):
    """Somebody asked to cancel some workers, or the whole run."""

    event: Literal["cancel.requested"] = "cancel.requested"
    level: Level = "warning"
    worker_ids: list[str] | None = None
    """None means the whole run."""


class WorkflowStarted(Event):
    """The run's workflow started. `inquiry` holds what it was asked to do."""

    event: Literal["workflow.started"] = "workflow.started"
    inquiry: WorkflowSpec


class StepRecorded(Event):
    """A workflow step computed its value. A replay uses this value, and does not run the step."""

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
    """An effect finished. A replay uses this value, and does not repeat the effect."""

    event: Literal["effect.ended"] = "effect.ended"
    level: Level = "debug"
    step: StepKey
    value: Any


class WorkflowEnded(Event):
    """The workflow ended. `upshot` holds its result."""

    event: Literal["workflow.ended"] = "workflow.ended"
    status: RunStatus
    message: str | None = None
    upshot: WorkflowResult = Field(default_factory=WorkflowResult)
    report_digest: str | None = None
    """A later run that builds on the report uses this to tell whether it was edited."""


class GoalAccepted(Event):
    """The goal of an implementation was frozen, before any worker started."""

    event: Literal["goal.accepted"] = "goal.accepted"
    goal: Goal
    fingerprint: str


class GoalRevised(Event):
    """The user revised the goal. The revision takes effect when the workflow is reopened."""

    event: Literal["goal.revised"] = "goal.revised"
    goal: Goal
    fingerprint: str
    reason: str | None = None


class GoalRevisionRefused(Event):
    """The worker in `workerId` tried to revise the goal, and was refused."""

    event: Literal["goal.revision-refused"] = "goal.revision-refused"
    level: Level = "warning"


class ChoiceMade(Event, Choice):
    """The workflow decided whether to pay for an optional step, such as a review."""

    event: Literal["choice.made"] = "choice.made"


class ClarificationAnswered(Event):
    """The user answered one of the planner's questions."""

    event: Literal["clarification.answered"] = "clarification.answered"
    clarification_id: str
    text: str
    relayed: bool = Field(default=False, exclude_if=is_empty)
    """Whether an agent passed the answer on."""


class WorkflowReopened(Event):
    """An ended workflow runs again. Its steps may now give other results, as jobs are retried."""

    event: Literal["workflow.reopened"] = "workflow.reopened"
    retry_failed: bool
    keeps_steps: bool = False
    """Whether every recorded step stays valid, as it does after the workflow raised an error."""


class RoundStarted(Event):
    """The supervisor started a round of a batch."""

    event: Literal["round.started"] = "round.started"
    batch: int
    round: int


class Progress(Event):
    """The run reached a checkpoint. `message` is its `PROGRESS: <phase> ...` line."""

    event: Literal["progress"] = "progress"
    phase: str
    message: str
    batch: int | None = None
    round: int | None = None
    panes: int | None = None


class SessionOpened(Event):
    """The workers' panes are in a tmux session, which `attachCommand` attaches to."""

    event: Literal["session.opened"] = "session.opened"
    attach_command: str


class PanesKept(Event):
    """Finished workers' panes were left open. `closeCommand` closes them."""

    event: Literal["panes.kept"] = "panes.kept"
    close_command: str


class ProviderPaused(Event):
    """A rate limit paused one model of a provider. No `model` means the provider's default."""

    event: Literal["provider.paused"] = "provider.paused"
    level: Level = "warning"
    provider: str
    model: str | None = None
    until: Timestamp


class ProviderHeld(Event):
    """A worker met a usage limit that its batch will not wait for, so nothing more starts there.

    No `until` means that the end of the limit is unknown, as when the credit is spent.
    """

    event: Literal["provider.held"] = "provider.held"
    level: Level = "error"
    provider: str
    model: str | None = None
    reason: Reason
    until: Timestamp | None = None
    met_by: str
    """The id of that worker."""


class BudgetBlind(Event):
    """The budget cannot see what a provider costs, which was not known when the run began."""

    event: Literal["budget.blind"] = "budget.blind"
    level: Level = "warning"
    message: str


class ConcurrencyLowered(Event):
    """The supervisor lowered its limit to `concurrency` jobs at a time, over all batches."""

    event: Literal["concurrency.lowered"] = "concurrency.lowered"
    level: Level = "warning"
    concurrency: int
    message: str


class JobsWaiting(Event):
    """Jobs that are ready wait for their turn on the machine. With no `message`, that is over."""

    event: Literal["jobs.waiting"] = "jobs.waiting"
    provider: str | None = None
    folder: str | None = None
    """The `cwd` of those jobs, if they write there."""
    message: str | None = None


class JobsWarning(Event):
    """What `dispatch` would have said about some jobs, which a user's workflow has asked for."""

    event: Literal["jobs.warning"] = "jobs.warning"
    level: Level = "warning"
    message: str


class MachineWarning(Event):
    """The limits of the machine, or the claims of other runs, cannot be kept as usual."""

    event: Literal["machine.warning"] = "machine.warning"
    level: Level = "warning"
    message: str


class AttemptStarted(WorkerEvent):
    """An attempt at a job started."""

    event: Literal["attempt.started"] = "attempt.started"
    attempt: int
    provider: str | None = None
    model: str | None = None
    base: str | None = Field(default=None, exclude_if=is_empty)
    """The commit that a follow-up in a worktree starts from, which is known only at its turn."""


class BackendDegraded(WorkerEvent):
    """The backend that a job asked for was unavailable, so it runs as a child process."""

    event: Literal["backend.degraded"] = "backend.degraded"
    level: Level = "warning"
    degraded_from: str
    message: str


class AttemptSession(WorkerEvent):
    """An attempt works in this session of its CLI, which a later attempt can continue."""

    event: Literal["attempt.session"] = "attempt.session"
    level: Level = "debug"
    session_id: str
    folder: str
    """Where the CLI was started. It is empty for a temporary folder on another machine."""
    session_of: str | None = None
    """The worker whose session it is so far, which may be this one. None if the session is new."""
    has_prompt: bool = False
    """Whether the session is known to hold this job's prompt."""


NextStep = Literal["retry", "fallback", "pause", "budget", "resume", "restart", "room"]


class AttemptEnded(WorkerEvent):
    """An attempt at a job ended."""

    event: Literal["attempt.ended"] = "attempt.ended"
    attempt: int
    status: Status
    reason: Reason | None = None
    message: str | None = None
    exit_code: int | None = None
    usage: Usage = Field(default_factory=Usage)
    session_id: str | None = None
    next: NextStep | None = None
    """Why the job is queued again. If it is None, `status` is the job's final status."""
    audit: WriteAudit | None = Field(default=None, exclude_if=is_none)
    session_usage: Usage | None = Field(default=None, exclude_if=is_empty)
    """What the CLI's running totals for the session stand at. `usage` is this attempt's share."""
    usage_is_unreported: bool = Field(default=False, exclude_if=is_empty)
    """Whether `usage` is what the attempt showed as it ran, since it ended with no report."""
    ends_session: bool = Field(default=False, exclude_if=is_empty)
    """Whether the session cannot be continued, or should not be."""
    model: str | None = Field(default=None, exclude_if=is_empty)
    """The model that the CLI has said it used most."""


class FolderChanged(Event):
    """A folder that agents share, or the user's checkout, changed while a batch of them ran."""

    event: Literal["folder.changed"] = "folder.changed"
    level: Level = "warning"
    batch: int
    folder: str
    paths: list[str]


class JobRerouted(WorkerEvent):
    """A job moved on to its next fallback provider or model."""

    event: Literal["job.rerouted"] = "job.rerouted"
    level: Level = "warning"
    fallback_from: str
    fallback_to: str
    reason: Reason


class JobClosed(WorkerEvent):
    """A job ended without a supervised attempt, as when a dependency failed."""

    event: Literal["job.closed"] = "job.closed"
    status: Status
    reason: Reason | None = None
    message: str | None = None


class WorkerRegistered(WorkerEvent):
    """The lead started, or restarted, a worker that runs inside its own session."""

    event: Literal["worker.registered"] = "worker.registered"
    job: PlannedJob
    prompt_path: str | None = None
    earlier_result: str | None = None
    """The fingerprint of an earlier attempt's result, so that it is not taken for this one's."""


class WorkerHeartbeat(WorkerEvent):
    """A worker inside the lead reported that it is alive, and which step it is on."""

    event: Literal["worker.heartbeat"] = "worker.heartbeat"
    step: str


class SessionObserved(Event):
    """The lead worked on this run in this session of its host agent."""

    event: Literal["session.observed"] = "session.observed"
    session_id: str


class UsageObserved(Event):
    """Token usage was read from the host's transcripts.

    It is the total of the lead or, with `workerId`, of one worker inside the lead.
    """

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
    | RunPaused
    | RunUnpaused
    | OnFinishSet
    | OnFinishStarted
    | OnFinishEnded
    | JobsMoved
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
    | ProviderHeld
    | BudgetBlind
    | ConcurrencyLowered
    | JobsWaiting
    | JobsWarning
    | MachineWarning
    | AttemptStarted
    | AttemptSession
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
"""The events that a waiting command reads after the result arrives and before it exits."""
