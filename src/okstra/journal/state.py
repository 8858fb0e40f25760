"""The state of a run: what folding its journal gives."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import MISSING

from okstra.contracts.base import OPEN_STATUSES, Reason, RunStatus, Status
from okstra.contracts.batch import PlannedBatch, PlannedJob, Route, StepKey
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.events import ConcurrencyLowered, GoalRevised
from okstra.contracts.goal import Goal
from okstra.contracts.isolation import WriteAudit
from okstra.contracts.jobs import Budget
from okstra.contracts.rows import AttemptSpan, Usage, WorkflowResult
from okstra.contracts.workflow_spec import WorkflowSpec


@dataclass(slots=True)
class Spend:
    usd: float = 0
    tokens: int = 0

    def add(self, usage: Usage) -> None:
        self.usd = round(self.usd + (usage.cost_usd or 0), 10)
        self.tokens += usage.total_tokens or 0


@dataclass(slots=True, eq=False)
class BatchState:
    number: int
    plan: PlannedBatch
    request_id: str | None
    jobs: list["JobState"] = field(default_factory=list)
    rounds: dict[int, list["JobState"]] = field(default_factory=dict)
    counts: Counter[Status] = field(default_factory=Counter)
    spent: Spend = field(default_factory=Spend)
    unattributed: list[str] = field(default_factory=list)
    """What changed in a shared folder while it ran."""
    rounds_in_flight: set[int] = field(default_factory=set)
    """Those that have started, and have not crossed their boundary."""
    has_begun: bool = False
    """Whether any supervisor has taken it up."""

    @property
    def is_open(self) -> bool:
        return any(map(self.counts.get, OPEN_STATUSES))

    @property
    def is_completed(self) -> bool:
        return self.counts[Status.COMPLETED] == len(self.jobs)

    @property
    def has_failure(self) -> bool:
        return bool(self.counts[Status.ERROR] or self.counts[Status.TIMEOUT])


@dataclass(slots=True, eq=False)
class JobState:
    plan: PlannedJob
    batch: BatchState | None
    """None for a worker that lives inside the lead."""
    status: Status = Status.QUEUED
    reason: Reason | None = None
    message: str | None = None
    attempt: int = 0
    retries_spent: int = 0
    fallbacks_taken: int = 0
    cancel_requested: bool = False
    degraded: bool = False
    started_at: datetime | None = None
    ended_at: datetime | None = None
    exit_code: int | None = None
    session_id: str | None = None
    usage: Usage | None = None
    lead_prompt_path: str | None = None
    earlier_result: str | None = None
    """For a worker inside the lead, the fingerprint of the result of its previous attempt."""
    generation: int = 0
    """Of the workflow, when the job was last queued."""
    audit: WriteAudit | None = None
    """Of its last attempt, if it runs in a worktree."""
    spans: list[AttemptSpan] = field(default_factory=list)
    """Each attempt of a workflow's job, for the report's timeline."""
    stored_row: bytes | None = None
    """Its row in team-state, for as long as no event has touched the job."""

    @property
    def id(self) -> str:
        return self.plan.worker_id

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES

    @property
    def routes(self) -> list[Route]:
        """The job's own provider and then its fallbacks. A command has none."""
        if self.plan.provider is None:
            return []
        return [Route(self.plan.provider, self.plan.model), *map(Route.parse, self.plan.fallback)]

    @property
    def route(self) -> Route | None:
        return self.routes[self.fallbacks_taken] if self.plan.provider else None

    @property
    def provider(self) -> str | None:
        return self.routes[self.fallbacks_taken].provider if self.plan.provider else None

    @property
    def has_fallback(self) -> bool:
        return self.fallbacks_taken < len(self.plan.fallback)

    @property
    def definition(self) -> ProviderDefinition | None:
        """The user's definition of the current provider. None for a built-in one."""
        return self.batch.plan.providers.get(self.provider or "") if self.batch else None


@dataclass(slots=True)
class Pause:
    """A model's rate-limit pauses since its last success."""

    until: datetime
    count: int = 0
    total_seconds: float = 0


class RecordedFact(NamedTuple):
    """The value of a `step` or an `effect`. For an unfinished effect, the value is its key."""

    step: StepKey
    value: Any
    generation: int


@dataclass(slots=True)
class WorkflowState:
    spec: WorkflowSpec
    outcome: RunStatus | None = None
    message: str | None = None
    generation: int = 0
    """How often it was reopened. Within a generation, no step's input may change."""
    retry_failed: bool = False
    retries: int = 0
    """How often it was reopened with `retry_failed`."""
    facts: dict[str, RecordedFact] = field(default_factory=dict)
    unfinished_effects: dict[str, RecordedFact] = field(default_factory=dict)
    jobs: dict[str, JobState] = field(default_factory=dict)
    """The newest job of each step."""
    checkpoints: set[str] = field(default_factory=set)
    answers: dict[int, dict[str, str]] = field(default_factory=dict)
    """The user's, by the generation whose report asked, and then by question."""
    upshot: WorkflowResult = field(default_factory=WorkflowResult)
    report_digest: str | None = None
    goal: Goal | None = None
    goal_fingerprint: str = ""
    revised_goal: GoalRevised | None = None
    """It takes the goal's place when the workflow is reopened."""
    refused_goal_editors: list[str] = field(default_factory=list)
    """The workers that have tried to revise the goal."""

    @property
    def new_answers(self) -> dict[str, str]:
        """Those that no plan has been made with yet."""
        return self.answers.get(self.generation, {})

    @property
    def has_returned(self) -> bool:
        """Whether it has ended with a value that is no report."""
        return self.upshot.result is not MISSING

    @property
    def has_raised(self) -> bool:
        """Whether it has ended with an exception of the user's code."""
        return self.upshot.traceback is not None

    @property
    def wants_another_pass(self) -> bool:
        """Whether it may come out otherwise now, even if no job is queued again."""
        has_failed = self.goal is not None and self.upshot.outcome == "failed"
        return bool(self.new_answers or self.revised_goal or has_failed)


@dataclass(slots=True)
class RunState:
    seq: int = 0
    created_at: datetime | None = None
    batches: list[BatchState] = field(default_factory=list)
    jobs: dict[str, JobState] = field(default_factory=dict)
    counts: Counter[Status] = field(default_factory=Counter)
    closed: list[JobState] = field(default_factory=list)
    """In order of closing, so that a scheduler reads only what is new to it."""
    limits: dict[str, int] = field(default_factory=dict)
    lowered: ConcurrencyLowered | None = None
    pauses: dict[Route, Pause] = field(default_factory=dict)
    logged_out: set[str] = field(default_factory=set)
    budget: Budget = field(default_factory=Budget)
    """Set by `resume` for the whole run. Each amount replaces that of the batches."""
    spent: Spend = field(default_factory=Spend)
    cancelled: bool = False
    resumes: int = 0
    supervisor_pid: int | None = None
    supervisor_is_stopping: bool = False
    message: str | None = None
    attach_command: str | None = None
    close_panes_command: str | None = None
    workflow: WorkflowState | None = None
    awaits_report: bool = False
    """A lead takes it step by step, and has more to do even when no job is open."""
    awaits_dispatch: bool = True
    """It has been given no work yet, or none since its lead last wrote prompts."""
    prepared_jobs: str | None = None
    """The jobs file that names those prompts."""
    lead_sessions: list[str] = field(default_factory=list)
    lead_usage: Usage = field(default_factory=Usage)

    @property
    def has_open_workflow(self) -> bool:
        return self.workflow is not None and self.workflow.outcome is None

    @property
    def has_report(self) -> bool:
        workflow = self.workflow
        if workflow is None or workflow.has_returned or workflow.has_raised:
            return False
        return workflow.outcome in (RunStatus.COMPLETED, RunStatus.FAILED)

    @property
    def needs_supervisor(self) -> bool:
        return self.has_open_workflow or any(batch.is_open for batch in self.batches)

    @property
    def failed_additions(self) -> list[str]:
        """Jobs that were added to the run of a completed workflow, and did not complete."""
        if not (self.workflow and self.workflow.outcome is RunStatus.COMPLETED):
            return []
        added = (job for job in self.jobs.values() if not (job.plan.step or job.is_open))
        return [job.id for job in added if job.status is not Status.COMPLETED]

    def batch_of_request(self, request_id: str | None) -> BatchState | None:
        return next((b for b in self.batches if request_id and b.request_id == request_id), None)

    def paused_until(self, route: Route | None, now: datetime) -> datetime | None:
        pause = self.pauses.get(route) if route else None
        return pause.until if pause and pause.until > now else None

    def status(self, *, owned: bool) -> RunStatus:
        """`owned` says whether a supervisor lives, which no journal can tell."""
        if owned:
            return RunStatus.IN_PROGRESS
        if self.needs_supervisor:
            return RunStatus.INTERRUPTED
        if self.counts[Status.IN_PROGRESS]:
            return RunStatus.IN_PROGRESS
        if self.awaits_dispatch:
            return RunStatus.CANCELLED if self.cancelled else RunStatus.INTERRUPTED
        if self.workflow and self.workflow.outcome:
            # It has weighed its own jobs' failures.
            return RunStatus.FAILED if self.failed_additions else self.workflow.outcome
        if self.counts[Status.COMPLETED] == len(self.jobs):
            return RunStatus.COMPLETED
        failed = self.counts[Status.ERROR] or self.counts[Status.TIMEOUT]
        if self.cancelled or (self.counts[Status.CANCELLED] and not failed):
            return RunStatus.CANCELLED
        return RunStatus.FAILED
