"""What `okstra run` was asked to do, pinned in the journal so that a resume does the same."""

from typing import Final, Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model
from okstra.contracts.config import Price, ProviderDefinition
from okstra.contracts.coverage import ChangedFile
from okstra.contracts.findings import Expectation, Language, Severity, TaskKind
from okstra.contracts.goal import Goal
from okstra.contracts.isolation import TaskPlace, WorktreeSetup
from okstra.contracts.jobs import DEFAULT_TIMEOUT_SECONDS, BackendName, Budget
from okstra.contracts.receipt import VerifiedCommit

WORKFLOW_VERSION: Final = 2
"""The rules of a run that starts now. A stored run keeps those that it began with."""
DEFAULT_MAX_PARTS: Final = 10


class RosterMember(Model):
    worker_id: str
    provider: str
    model: str | None = None
    family: str
    is_analyser: bool = False


class FrozenTree(Model):
    """The project's files at one moment, as git objects in the run's own store."""

    base: str | None
    """The commit that they are compared with. None before the first commit."""
    tree: str
    prefix: str = ""
    """The project root's place in the repository."""


class Change(Model):
    """What a review is about."""

    label: str
    frozen: FrozenTree
    files: list[ChangedFile] = Field(default_factory=list)
    part_count: int = 0
    """How many parts its diff is split into. Their text lies beside the frozen tree."""
    commit_messages: str = ""
    diff: str = ""
    """Of workflow version 1, which has no `files` and keeps the diff here, cut if it is long."""
    diff_is_cut: bool = False
    lines: dict[str, list[tuple[int, int]]] = Field(default_factory=dict)
    """Of workflow version 1. By changed file: the first and last line of each hunk."""

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files] or list(self.lines)


class KnownFinding(Model):
    """A finding of the baseline."""

    fingerprint: str
    summary: str
    severity: Severity
    path: str | None = None
    code: str = ""
    rule: str | None = None
    cites_deleted_code: bool = False


class Baseline(Model):
    path: str
    change: str | None = None
    """If it is a review: the `label` of its change."""
    base_commit: str | None = None
    """If it is a review: the commit that its change was compared with."""
    findings: list[KnownFinding]


class ReviewRule(Model):
    path: str
    text: str


class PlanningSpec(Model):
    planner: RosterMember | None = None
    """None is the first agent of the roster that answered."""
    max_repairs: int = 2
    review_rules: list[ReviewRule] = Field(default_factory=list)


ReviewMode = Literal["auto", "always", "never"]
Role = Literal["implement", "fix", "escalation", "review", "scout"]


class RoleRoutes(Model):
    """Who takes a role."""

    routes: list[str]
    """Each `provider[:model]`: the preferred one, and then its fallbacks."""
    variants: dict[str, str] = Field(default_factory=dict)
    """By route."""
    reason: str


class PlanSource(Model):
    path: str
    """Of its data file."""
    digest: str
    option: str


class ImplementationSpec(Model):
    goal: Goal
    """As it was first stated. `goal.accepted` and `goal.revised` say which one holds."""
    place: TaskPlace
    plan: PlanSource | None = None
    only_stage: int | None = None
    cast: dict[Role, RoleRoutes]
    review: ReviewMode = "auto"
    max_fixes: int = 2
    canary: bool = False
    """Whether to prove that a check depends on the change, by breaking the change in a copy."""
    setup: WorktreeSetup = Field(default_factory=WorktreeSetup)
    notes: list[str] = Field(default_factory=list)
    """For the receipt."""


class ReleaseSpec(Model):
    """For a final verification, or a release handoff."""

    source_run: str
    source: VerifiedCommit
    """What that run proved, with the commit that this one pins as its head."""
    risks: list[str] = Field(default_factory=list)
    """Its findings that still stand, and do not block."""
    plan_path: str | None = None
    place: TaskPlace
    setup: WorktreeSetup = Field(default_factory=WorktreeSetup)


class WorkflowSpec(Model):
    workflow_version: int = 1
    """Which steps the run takes, and how it judges them. A journal without it has version 1."""
    task_type: TaskKind
    task: str
    roster: list[RosterMember]
    critic: RosterMember | None = None
    report_writer: RosterMember | None = None
    planning: PlanningSpec | None = None
    implementation: ImplementationSpec | None = None
    closing: ReleaseSpec | None = None
    rounds: int = 2
    adversarial: bool = False
    reproduce: bool = False
    change: Change | None = None
    baseline: Baseline | None = None
    fail_on: Severity | None = None
    allow_incomplete: bool = False
    """Whether `fail_on` lets a review with unexamined files pass."""
    min_workers: int | None = None
    max_parts: int = DEFAULT_MAX_PARTS
    roster_is_fallback: bool = False
    """Nobody named the roster: its analysers stand in, because no agent CLI is logged in."""
    language: Language = "en"
    budget: Budget = Field(default_factory=Budget)
    backend: BackendName = "cli-wrapper"
    trace: bool = True
    keep_panes: bool = False
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    providers: dict[str, ProviderDefinition] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)
    project_name: str


class PromptMeta(Model):
    """`<prompt>.meta.json`: whose prompt it is. A jobs file may name it with `metaPath`."""

    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str
    worker_id: str
    role: str
    duty_id: str
    dispatch_kind: str
    provider: str
    model_execution_value: str | None = None
    prompt_path: str
    prompt_digest: str
    result_path: str
    expects: Expectation
