"""The specification of a workflow run. The journal stores it, so that a resume does the same."""

from typing import Any, Final, Literal

from pydantic import Field

from okstra.contracts.backends import BackendName
from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model, is_empty, is_none
from okstra.contracts.config import Price, ProviderDefinition
from okstra.contracts.conventions import Conventions
from okstra.contracts.coverage import ChangedFile, SinceLast
from okstra.contracts.dismissals import PlacedDismissal
from okstra.contracts.fields import TaskType
from okstra.contracts.findings import Expectation, Language, Severity
from okstra.contracts.goal import Goal
from okstra.contracts.isolation import FrozenTree, TaskPlace, WorktreeSetup
from okstra.contracts.jobs import DEFAULT_TIMEOUT_SECONDS, Access, Budget
from okstra.contracts.pull_requests import PostingSpec
from okstra.contracts.receipt import AgentAccess, VerifiedCommit

WORKFLOW_VERSION: Final = 2
"""The version of the rules for new runs. A stored run keeps the version that it began with."""
DEFAULT_MAX_PARTS: Final = 10


class RosterMember(Model):
    """One worker of a workflow's roster: its provider, its model and the model's family."""

    worker_id: str
    provider: str
    model: str | None = None
    family: str
    is_analyser: bool = False


class Change(Model):
    """The change that a review examines: a snapshot of the project, and its changed files."""

    label: str
    """One of "uncommitted", "staged" and "commit" (a single commit), or else the base ref."""
    frozen: FrozenTree
    branch: str | None = Field(default=None, exclude_if=is_none)
    """The branch that the change is on, if it is on one."""
    head_commit: str | None = Field(default=None, exclude_if=is_none)
    """The commit that is reviewed, or that the uncommitted work lies on."""
    has_uncommitted_work: bool = Field(default=False, exclude_if=is_empty)
    """Whether the snapshot differs from `head_commit`."""
    is_of_commit: bool = Field(default=False, exclude_if=is_empty)
    """Whether it is of a commit that the user named, and not of the checkout."""
    pull_request: int | None = Field(default=None, exclude_if=is_none)
    """The number of the pull request, if the change is one."""
    files: list[ChangedFile] = Field(default_factory=list)
    part_count: int = 0
    """The number of parts that the diff is split into. They are stored beside the snapshot."""
    commit_messages: str = ""
    diff: str = ""
    """In workflow version 1, which has no `files`, the diff itself. A long one is cut short."""
    diff_is_cut: bool = False
    lines: dict[str, list[tuple[int, int]]] = Field(default_factory=dict)
    """In workflow version 1, the first and last line of each hunk, by changed file."""
    has_instructions: bool = Field(default=False, exclude_if=is_empty)
    """Whether the snapshot holds instruction files that a worker's CLI would load by itself."""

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
    """The findings of an earlier report, which a run compares its own findings with."""

    path: str
    change: str | None = None
    """If the earlier report is a review, the `label` of its change."""
    base_commit: str | None = None
    """If the earlier report is a review, the commit that its change was compared with."""
    findings: list[KnownFinding]


class ReviewRule(Model):
    """A file of the project's review rules, with its text."""

    path: str
    text: str


class PlanningSpec(Model):
    """The settings of a planning run."""

    planner: RosterMember | None = None
    """None means the first agent of the roster that answered."""
    max_repairs: int = 2
    review_rules: list[ReviewRule] = Field(default_factory=list)


ReviewMode = Literal["auto", "always", "never"]
Role = Literal["implement", "fix", "escalation", "review", "scout"]


class RoleRoutes(Model):
    """The models that take one role in an implementation, and why they were chosen."""

    routes: list[str]
    """The preferred `provider[:model]`, and then its fallbacks."""
    variants: dict[str, str] = Field(default_factory=dict)
    """The model variant to ask for, by route."""
    reason: str


class PlanSource(Model):
    """The approved plan that an implementation follows."""

    path: str
    """The path of the plan's data file."""
    digest: str
    option: str


class UntilClean(Model):
    """The settings of `fix --until-clean`. Those that `WorkflowSpec` has too are its reviews'."""

    max_passes: int
    fail_on: Severity
    task_type: TaskType
    task: str
    roster: list[RosterMember]
    roster_is_fallback: bool = False
    rounds: int
    adversarial: bool = False
    min_workers: int | None = None
    conventions_commit: str | None = None
    """Where the reviewers' conventions are read. None gives them none."""


class ReproductionSandbox(Model):
    """The sandbox for commands that a model wrote, or why none was found when the run began."""

    program: str | None = None
    has_network: bool = False
    fault: str | None = None


class FixSpec(Model):
    """The settings that `okstra fix` adds to an implementation."""

    review_run: str
    anchor_is_snapshot: bool = False
    until_clean: UntilClean | None = Field(default=None, exclude_if=is_none)
    sandbox: ReproductionSandbox | None = Field(default=None, exclude_if=is_none)
    """For the commands that an executor names. Unset if they may have the user's rights."""


class ImplementationSpec(Model):
    """The settings of an implementation run."""

    goal: Goal
    """The goal as first stated. The events `goal.accepted` and `goal.revised` override it."""
    place: TaskPlace
    plan: PlanSource | None = None
    only_stage: int | None = None
    cast: dict[Role, RoleRoutes]
    rivals: list[dict[Role, RoleRoutes]] = Field(default_factory=list, exclude_if=is_empty)
    """For best of N, the cast of each executor after the first."""
    voters: list[RoleRoutes] = Field(default_factory=list, exclude_if=is_empty)
    """For best of N, the reviewers who vote on the candidates."""
    review: ReviewMode = "auto"
    max_fixes: int = 2
    canary: bool = False
    """Whether to prove that a check depends on the change, by breaking the change in a copy."""
    setup: WorktreeSetup = Field(default_factory=WorktreeSetup)
    notes: list[str] = Field(default_factory=list)
    """Notes to copy into the receipt."""
    access: list[AgentAccess] = Field(default_factory=list, exclude_if=is_empty)
    """An executor that is not listed may write, and a reviewer may read."""
    fix: FixSpec | None = Field(default=None, exclude_if=is_none)

    @property
    def casts(self) -> list[dict[Role, RoleRoutes]]:
        return [self.cast, *self.rivals]


class ReleaseSpec(Model):
    """The settings of a final verification or a release handoff."""

    source_run: str
    source: VerifiedCommit
    """What the source run verified. Its head is the commit that this run is about."""
    risks: list[str] = Field(default_factory=list)
    """The source run's findings that are still open, but do not block a release."""
    plan_path: str | None = None
    place: TaskPlace
    setup: WorktreeSetup = Field(default_factory=WorktreeSetup)


class WorkflowFunction(Model):
    """The function that a user's workflow is, and what it was called with."""

    import_path: str
    """`FILE.py:name` or `package.module:name`, as seen from `folder`."""
    is_importable: bool = True
    """False for a function that only its own program has, such as a closure."""
    folder: str
    """Where it was started."""
    version: str | None
    """A digest of its source file."""
    arguments: dict[str, Any]


class AgentTools(Model):
    """The tools that the user has asked to give to a run's agents."""

    access: Access | None = None
    """None leaves it to the task type."""
    network: bool = False
    sandbox: bool = True
    mcp_servers: list[str] = Field(default_factory=list)
    """Only their names. The rest may be secret, and is kept with the values of `env`."""


class WorkflowSpec(Model):
    """Everything that a workflow run was asked to do: its task, its roster and its options."""

    workflow_version: int = 1
    """The version decides which steps the run takes. A journal without it has version 1."""
    task_type: TaskType
    task: str
    roster: list[RosterMember]
    critic: RosterMember | None = None
    report_writer: RosterMember | None = None
    planning: PlanningSpec | None = None
    implementation: ImplementationSpec | None = None
    closing: ReleaseSpec | None = None
    function: WorkflowFunction | None = Field(default=None, exclude_if=is_none)
    conventions: Conventions | None = Field(default=None, exclude_if=is_none)
    tools: AgentTools | None = Field(default=None, exclude_if=is_none)
    rounds: int = 2
    adversarial: bool = False
    reproduce: bool = False
    reproduction_sandbox: ReproductionSandbox | None = Field(default=None, exclude_if=is_none)
    change: Change | None = None
    posting: PostingSpec | None = Field(default=None, exclude_if=is_none)
    baseline: Baseline | None = None
    dismissals: list[PlacedDismissal] = Field(default_factory=list, exclude_if=is_empty)
    since_last: SinceLast | None = Field(default=None, exclude_if=is_none)
    fail_on: Severity | None = None
    allow_incomplete: bool = False
    """Whether `fail_on` lets a review with unexamined files pass."""
    min_workers: int | None = None
    max_parts: int = DEFAULT_MAX_PARTS
    roster_is_fallback: bool = False
    """Whether analysers make up the roster because none was named and no agent CLI is logged in."""
    language: Language = "en"
    translate_to: str | None = Field(default=None, exclude_if=is_none)
    """The code of the language that the finished report is translated into."""
    budget: Budget = Field(default_factory=Budget)
    backend: BackendName = "cli-wrapper"
    trace: bool = True
    keep_panes: bool = False
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    providers: dict[str, ProviderDefinition] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)
    project_name: str

    @property
    def agents(self) -> list[RosterMember]:
        """The roster and those with a duty of their own, without the analysers."""
        members = filter(None, [self.report_writer, *self.roster, self.critic])
        return [member for member in members if not member.is_analyser]


class PromptMeta(Model):
    """The job that a prompt was written for, stored as `<prompt>.meta.json`.

    A jobs file may name it with `metaPath`.
    """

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
