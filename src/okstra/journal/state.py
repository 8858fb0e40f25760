"""The state of a run in memory, as `fold` builds it from the journal's events."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import MISSING

from okstra.contracts.base import OPEN_STATUSES, Reason, RunStatus, Status
from okstra.contracts.batch import PlannedBatch, PlannedJob, Route, StepKey
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.events import AttemptEnded, ConcurrencyLowered, GoalRevised, JobsMoved
from okstra.contracts.goal import Goal
from okstra.contracts.isolation import WriteAudit
from okstra.contracts.jobs import Budget
from okstra.contracts.rows import AttemptSpan, Usage, WorkflowResult
from okstra.journal.tally import JobTally

if TYPE_CHECKING:
    from okstra.contracts.workflow_spec import WorkflowSpec


@dataclass(slots=True)
class Spend:
    """The money and tokens spent so far, for comparing with a budget."""

    usd: float = 0
    tokens: int = 0

    def add(self, usage: Usage) -> None:
        if usage.cost_usd:
            self.usd = round(self.usd + usage.cost_usd, 10)
        self.tokens += usage.total_tokens or 0


@dataclass(slots=True, eq=False)
class Hold:
    """A usage limit that a batch would not wait for. Nothing starts on its route while it lasts."""

    route: Route
    reason: Reason
    until: datetime | None
    """None if the end is unknown."""
    seq: int = 0
    max_pause_seconds: float = 0
    """How long the batch that met it would have waited."""
    is_awaited: bool = False
    """Whether `resume --when-ready` has turned it into a pause."""


@dataclass(slots=True, eq=False)
class BatchState:
    """The state of one batch: its jobs by round, their counts, and what they have spent."""

    number: int
    plan: PlannedBatch
    request_id: str | None
    jobs: list["JobState"] = field(default_factory=list)
    rounds: dict[int, list["JobState"]] = field(default_factory=dict)
    counts: Counter[Status] = field(default_factory=Counter)
    spent: Spend = field(default_factory=Spend)
    unattributed: list[str] = field(default_factory=list)
    """The paths that changed in a shared folder while the batch ran."""
    rounds_in_flight: set[int] = field(default_factory=set)
    """The rounds that have started, and whose closing clean-up is not yet journaled."""
    has_begun: bool = False
    """Whether any supervisor has started a round of it."""
    held_errors: int = 0
    """How many of its errors are jobs that met a usage limit, and so have not failed for good."""

    @property
    def is_open(self) -> bool:
        return any(map(self.counts.get, OPEN_STATUSES))

    @property
    def is_completed(self) -> bool:
        return _all_completed(self.jobs, self.counts)

    @property
    def has_failure(self) -> bool:
        return self.counts[Status.ERROR] + self.counts[Status.TIMEOUT] > self.held_errors


@dataclass(slots=True, eq=False)
class Session:
    """A session of an agent CLI. The jobs that have worked in it share this one object."""

    provider: str | None
    id: str
    folder: str
    """Where the CLI was started."""
    usage: Usage = field(default_factory=Usage)
    """What the CLI's running totals stood at when it last reported them."""
    has_unreported_usage: bool = False
    """Whether its last turn was cut off, so that the CLI's next totals hold some of that too."""
    has_ended: bool = False


@dataclass(slots=True, eq=False)
class Conversation:
    """A job and all its follow-ups, which take turns."""

    members: list["JobState"]
    """The jobs, in the order that they were submitted."""
    turns: list["JobState"] = field(default_factory=list)
    """Those that have started, in the order that they last did."""
    speaker: "JobState | None" = None
    """The one that started last. While it is open, also between its attempts, no other starts."""


@dataclass(slots=True, eq=False)
class JobState:
    """The state of one job, across all its attempts."""

    plan: PlannedJob
    batch: BatchState | None
    """It is None for a worker that runs inside the lead."""
    position: int = 0
    """How many jobs the run had before it."""
    status: Status = Status.QUEUED
    reason: Reason | None = None
    message: str | None = None
    attempt: int = 0
    retries_spent: int = 0
    fallbacks_taken: int = 0
    moved_from: tuple[Route, ...] = ()
    """The routes that `resume --provider` has taken it from."""
    hold: Hold | None = None
    """The usage limit that has ended it, or a job that it depends on."""
    started_seq: int = 0
    """The `seq` of the event that began its last attempt."""
    cancel_requested: bool = False
    degraded: bool = False
    started_at: datetime | None = None
    ended_at: datetime | None = None
    exit_code: int | None = None
    session_id: str | None = None
    session: Session | None = None
    is_in_session: bool = False
    """Whether `session` is known to hold this job's prompt."""
    setback: AttemptEnded | None = None
    """The end of the last failed attempt in a session, which the next attempt is told of."""
    conversation: Conversation | None = None
    """It is None unless the job has a follow-up, or is one."""
    successor: "JobState | None" = None
    """The follow-up that has interrupted it, and whose end counts in place of its own."""
    usage: Usage | None = None
    lead_prompt_path: str | None = None
    earlier_result: str | None = None
    """For a worker inside the lead, the fingerprint of the result of its previous attempt."""
    generation: int = 0
    """The workflow's generation when the job was last queued."""
    audit: WriteAudit | None = None
    """The write audit of its last attempt, if it runs in a worktree."""
    spans: list[AttemptSpan] = field(default_factory=list)
    """Each attempt of a workflow's job, for the report's timeline."""
    cached_page: bytes | None = None
    """A cache of the page of team-state that has its row. Every event about the job clears it."""

    @property
    def id(self) -> str:
        return self.plan.worker_id

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES

    @property
    def last_successor(self) -> "JobState":
        """The job whose end says how this one's work went: itself, unless it was interrupted."""
        job = self
        while job.successor and job.status is Status.CANCELLED:
            job = job.successor
        return job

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
    def written_folder(self) -> str | None:
        """The `cwd` of a job that writes there, unless that is a worktree or a copy of its own."""
        plan = self.plan
        if plan.access == "read" or plan.isolation or plan.throwaway or plan.in_own_checkout:
            return None
        return None if plan.as_run_by(self.provider).access == "read" else plan.cwd

    @property
    def has_fallback(self) -> bool:
        return self.fallbacks_taken < len(self.plan.fallback)

    @property
    def definition(self) -> ProviderDefinition | None:
        """The user's definition of the current provider, or None for a built-in one."""
        return self.batch.plan.providers.get(self.provider or "") if self.batch else None


@dataclass(slots=True)
class Charge:
    """What one attempt of an agent has used, as of the event `seq`, for the history of costs."""

    worker_id: str
    attempt: int
    seq: int
    started_at: datetime
    provider: str | None
    model: str | None
    definition: ProviderDefinition | None
    ended_at: datetime | None = None
    usage: Usage = field(default_factory=Usage)
    is_saved: bool = False
    """A cache of whether the history holds it."""


@dataclass(slots=True)
class Pause:
    """The rate-limit pauses of one model since its last success."""

    until: datetime
    count: int = 0
    total_seconds: float = 0


class RecordedStep(NamedTuple):
    """The recorded value of a `step` or an `effect`. An unfinished effect's value is its key."""

    step: StepKey
    value: Any
    generation: int


@dataclass(slots=True)
class WorkflowState:
    """The state of a run's workflow: its recorded steps, its jobs and its result."""

    spec: "WorkflowSpec"
    outcome: RunStatus | None = None
    message: str | None = None
    generation: int = 0
    """How many times it was reopened. Within one generation, no step's input may change."""
    retry_failed: bool = False
    retries: int = 0
    """How many times it was reopened with `retry_failed`."""
    facts: dict[str, RecordedStep] = field(default_factory=dict)
    unfinished_effects: dict[str, RecordedStep] = field(default_factory=dict)
    jobs: dict[str, JobState] = field(default_factory=dict)
    """The newest job of each step."""
    checkpoints: set[str] = field(default_factory=set)
    answers: dict[int, dict[str, str]] = field(default_factory=dict)
    """The user's answers, by the generation whose report asked, and then by question."""
    upshot: WorkflowResult = field(default_factory=WorkflowResult)
    """The workflow's result. It has the name of its key in the `workflow.ended` event."""
    report_digest: str | None = None
    goal: Goal | None = None
    goal_fingerprint: str = ""
    revised_goal: GoalRevised | None = None
    """A revision that replaces the goal when the workflow is next reopened."""
    refused_goal_editors: list[str] = field(default_factory=list)
    """The workers that have tried to revise the goal."""

    @property
    def new_answers(self) -> dict[str, str]:
        """The answers that no plan has been made with yet."""
        return self.answers.get(self.generation, {})

    @property
    def has_returned(self) -> bool:
        """Whether it ended by returning a value other than a report."""
        return self.upshot.result is not MISSING

    @property
    def has_failed_to_post(self) -> bool:
        """Whether it has ended with a report, but without the post that it was to make of it."""
        return bool(
            self.spec.posting and self.outcome is RunStatus.FAILED and self.unfinished_effects
        )

    @property
    def wants_another_pass(self) -> bool:
        """Whether running it again could change its result, even if no job is queued again."""
        has_failed = self.goal is not None and self.upshot.outcome == "failed"
        return bool(self.new_answers or self.revised_goal or has_failed)


@dataclass(slots=True)
class OnFinishState:
    """The state of a run's `--on-finish` command."""

    is_due: bool = True
    """Whether the run has done anything since the command was last started."""
    started_seq: int = 0
    """The `seq` of the event that last started it."""
    fault: str | None = None
    """What went wrong when it last ran."""


@dataclass(slots=True)
class RunState:
    """The state of a whole run: its batches, its jobs, its limits and its workflow."""

    seq: int = 0
    created_at: datetime | None = None
    batches: list[BatchState] = field(default_factory=list)
    unfinished_batches: dict[int, BatchState] = field(default_factory=dict)
    """By number, those with an open job or a round in flight. A supervisor looks at no others."""
    jobs: dict[str, JobState] = field(default_factory=dict)
    groups: dict[str, list[JobState]] = field(default_factory=dict)
    """The jobs that each `forEach` has made, by the id that the user gave it."""
    open_members: Counter[str] = field(default_factory=Counter)
    """How many jobs of each group are open."""
    counts: Counter[Status] = field(default_factory=Counter)
    tally: JobTally = field(default_factory=JobTally)
    closed: list[JobState] = field(default_factory=list)
    """The ended jobs in the order that they ended, so that a scheduler can read only the new."""
    limits: dict[str, int] = field(default_factory=dict)
    """The batches' limits on running jobs, by provider."""
    lowered: ConcurrencyLowered | None = None
    """The newest limit on all running jobs, if the system has been short of processes or files."""
    waits: dict[tuple[str | None, str | None], str] = field(default_factory=dict)
    """Why ready jobs wait for the machine, by their provider and their `written_folder`."""
    pauses: dict[Route, Pause] = field(default_factory=dict)
    holds: dict[Route, Hold] = field(default_factory=dict)
    was_held: bool = False
    """Whether there has ever been a hold. If not, no reader needs to look for held jobs."""
    moves: dict[Route, JobsMoved] = field(default_factory=dict)
    """Where a workflow's jobs go that ask for these routes, after `resume --provider`."""
    logged_out: set[str] = field(default_factory=set)
    budget: Budget = field(default_factory=Budget)
    """The budget of the whole run, from its workflow or `resume`. It overrides the batches'."""
    spent: Spend = field(default_factory=Spend)
    charges: dict[tuple[str, int], Charge] = field(default_factory=dict)
    """By worker and attempt. A plain command has none."""
    blind_spots: set[str] = field(default_factory=set)
    """What has been said of spending that the budget cannot see."""
    warnings: dict[str, None] = field(default_factory=dict)
    """What has been said about the jobs of a user's workflow, in order."""
    cancelled: bool = False
    pause_requested: bool = False
    """Whether `okstra pause` holds. `pauses` are those of usage limits."""
    on_finish: OnFinishState | None = None
    resumes: int = 0
    supervisor_pid: int | None = None
    supervisor_is_stopping: bool = False
    message: str | None = None
    attach_command: str | None = None
    close_panes_command: str | None = None
    workflow: WorkflowState | None = None
    awaits_report: bool = False
    """Whether a lead drives the run step by step, and so has more to do when no job is open."""
    awaits_dispatch: bool = True
    """Whether the run has had no work yet, or none since its lead last wrote prompts."""
    prepared_jobs: str | None = None
    """The jobs file for the prompts that the lead last wrote."""
    lead_sessions: list[str] = field(default_factory=list)
    lead_usage: Usage = field(default_factory=Usage)

    @property
    def has_open_workflow(self) -> bool:
        return self.workflow is not None and self.workflow.outcome is None

    @property
    def has_report(self) -> bool:
        workflow = self.workflow
        if workflow is None or workflow.has_returned or workflow.upshot.is_unfinished:
            return False
        return workflow.outcome in (RunStatus.COMPLETED, RunStatus.FAILED)

    @property
    def needs_supervisor(self) -> bool:
        batches = self.unfinished_batches.values()
        return self.has_open_workflow or any(batch.is_open for batch in batches)

    @property
    def is_paused(self) -> bool:
        """A pause ends with the run's work, as when its last jobs were already running."""
        return self.pause_requested and self.needs_supervisor

    @property
    def owes_on_finish(self) -> bool:
        return self.on_finish is not None and self.on_finish.is_due

    @property
    def failed_additions(self) -> list[str]:
        """Jobs that were added to the run of a completed workflow, and did not complete."""
        if not (self.workflow and self.workflow.outcome is RunStatus.COMPLETED):
            return []
        added = (job for job in self.jobs.values() if not (job.plan.step or job.is_open))
        return [job.id for job in added if job.last_successor.status is not Status.COMPLETED]

    def named(self, name: str) -> list[JobState]:
        """Return the jobs of a group, or the one job with this id."""
        return self.groups.get(name) or [self.jobs[name]]

    def dependencies_of(self, job: JobState) -> list[JobState]:
        return list(dict.fromkeys(one for name in job.plan.depends_on for one in self.named(name)))

    def batch_of_request(self, request_id: str | None) -> BatchState | None:
        return next((b for b in self.batches if request_id and b.request_id == request_id), None)

    def wait_of(self, job: JobState) -> str | None:
        """Why a job that is ready to start has to wait for the machine, if it has to."""
        if not (self.waits and job.status is Status.QUEUED and job.batch):
            return None
        message = self.waits.get((job.provider, job.written_folder))
        has_begun = job.plan.round in job.batch.rounds_in_flight
        return message if has_begun and not any(map(self._is_open, job.plan.depends_on)) else None

    def _is_open(self, name: str) -> bool:
        """Whether the job with this id is open, or any job of the group with this name."""
        return self.open_members[name] > 0 if name in self.groups else self.jobs[name].is_open

    def paused_until(self, route: Route | None, now: datetime) -> datetime | None:
        pause = self.pauses.get(route) if route else None
        if pause and pause.until > now:
            return pause.until
        return self.awaited_until(route, now)

    def awaited_until(self, route: Route | None, now: datetime) -> datetime | None:
        """The end of a limit that `resume --when-ready` waits for."""
        hold = self.holds.get(route) if route else None
        return hold.until if hold and hold.is_awaited and hold.until and hold.until > now else None

    def hold_on(self, route: Route | None, batch: BatchState, now: datetime) -> Hold | None:
        """The limit that keeps the batch's jobs from this route, if there is one."""
        hold = self.holds.get(route) if route else None
        if hold is None or hold.is_awaited:
            return None
        if hold.until is None:
            return hold
        # A more patient batch than the one that gave up may still sit the limit out.
        left, patience = (hold.until - now).total_seconds(), batch.plan.max_pause_seconds
        return hold if left > 0 and not hold.max_pause_seconds < patience >= left else None

    def moved(self, route: Route) -> Route:
        """Where a workflow's job goes that asks for this route."""
        move = self.moves.get(route)
        return Route(move.to.provider, move.to.model) if move else route

    def held_jobs(self) -> list[JobState]:
        """The jobs that a usage limit has ended, less those that a workflow has since passed by."""
        if not self.was_held:
            return []
        generation = self.workflow.generation if self.workflow else 0
        held = (job for job in self.jobs.values() if job.hold)
        return [job for job in held if not job.plan.step or job.generation == generation]

    def status(self, *, owned: bool) -> RunStatus:
        """Return the run's status.

        `owned` says whether a supervisor is alive, which the journal cannot show.
        """
        if owned:
            return RunStatus.IN_PROGRESS
        if self.needs_supervisor:
            return RunStatus.INTERRUPTED
        if self.counts[Status.IN_PROGRESS]:
            return RunStatus.IN_PROGRESS
        if self.awaits_dispatch:
            return RunStatus.CANCELLED if self.cancelled else RunStatus.INTERRUPTED
        if self.workflow and self.workflow.outcome:
            # The workflow's outcome already accounts for the failures of its own jobs.
            return RunStatus.FAILED if self.failed_additions else self.workflow.outcome
        if _all_completed(self.jobs.values(), self.counts):
            return RunStatus.COMPLETED
        failed = self.counts[Status.ERROR] or self.counts[Status.TIMEOUT]
        if self.cancelled or (self.counts[Status.CANCELLED] and not failed):
            return RunStatus.CANCELLED
        return RunStatus.FAILED


def _all_completed(jobs: Collection[JobState], counts: Counter[Status]) -> bool:
    """Whether each job has completed, or else the follow-up that interrupted it has."""
    if counts[Status.COMPLETED] + counts[Status.CANCELLED] != len(jobs):
        return False
    return not counts[Status.CANCELLED] or all(
        job.last_successor.status is Status.COMPLETED for job in jobs
    )
