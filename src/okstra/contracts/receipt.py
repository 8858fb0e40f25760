"""What an implementation came to, and the two steps that close it. Paths are project-relative."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model, Timestamp
from okstra.contracts.coverage import Coverage
from okstra.contracts.findings import ReportedFinding
from okstra.contracts.goal import Goal, Hold
from okstra.contracts.isolation import Commit, OutOfPlanEdit

BLOCKING_SEVERITIES = ("critical", "high")

Outcome = Literal["passed", "conditional", "failed"]
StageStatus = Literal["done", "failed", "conflict", "not-run"] | Hold
ConformanceStatus = Literal["EXEMPT", "WAIVED", "PASS", "BLOCKING"]


class Evidence(Model):
    """A check that okstra itself ran. It says nothing of any other commit."""

    command: str
    commit: str
    exit_code: int | None
    """None if it did not come to an end of its own."""
    message: str | None = None
    """Why it has failed, if the exit code does not say."""
    output_digest: str
    log_path: str

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and self.message is None


class CriterionResult(Model):
    id: str
    text: str
    met: bool
    evidence: list[Evidence]


class Choice(Model):
    """Whether okstra spent more than one worker and its checks, and why."""

    choice: Literal["model", "scout", "parallel", "review", "fix"]
    taken: bool
    reason: str
    stage: int | None = None


class Review(Model):
    reviewer: str
    """`provider` or `provider:model`."""
    commit: str
    answered: bool
    findings: list[ReportedFinding] = Field(default_factory=list)
    coverage: Coverage | None = None
    """Which of the changed files it looked at. A run of workflow version 1 does not say."""

    @property
    def blocking(self) -> list[ReportedFinding]:
        return [found for found in self.findings if found.severity in BLOCKING_SEVERITIES]


class ConformanceVerdict(Model):
    stage_key: str
    status: ConformanceStatus
    ok: bool
    conditional: bool
    message: str


class StageResult(Model):
    stage: int
    """0 is the work on the merged stages, when their checks fail together."""
    title: str
    status: StageStatus
    message: str | None = None
    """Why it is not done, and what to do about that."""
    done_in: str | None = None
    """The id of an earlier run, if that did it."""
    branch: str | None = None
    base_commit: str | None = None
    head_commit: str | None = None
    changed: list[str] = Field(default_factory=list)
    summary: str = ""
    """The executor's own words, which are no evidence."""
    out_of_plan_edits: list[OutOfPlanEdit] = Field(default_factory=list)
    violations: list[str] = Field(default_factory=list)
    evidence: list[Evidence] = Field(default_factory=list)
    """Every check in the order that it ran, also on earlier commits."""
    base_evidence: list[Evidence] = Field(default_factory=list)
    """Its checks on `base_commit`, before its executor started."""
    blocked: str | None = None
    """Why its executor or a fix run could not go on, in that agent's words."""
    reviews: list[Review] = Field(default_factory=list)
    fix_runs: int = 0
    conformance: ConformanceVerdict | None = None
    conditions: list[str] = Field(default_factory=list)
    handoff_path: str | None = None


class CanaryRun(Model):
    """Checks on a copy of the head commit in which one stage's changed files were invalid."""

    stage: int
    paths: list[str]
    result: Literal["caught", "missed", "inconclusive"]
    """A check failed because of them, every check passed, or neither."""
    evidence: list[Evidence]
    """Up to the check that caught it."""
    controls: list[Evidence] = Field(default_factory=list)
    """The checks that failed, run again with the files as the commit has them."""


class Canary(Model):
    """Whether the checks depend on the change."""

    commit: str
    skipped: bool = False
    """By `--no-canary`."""
    runs: list[CanaryRun] = Field(default_factory=list)


class VerifiedCommit(Model):
    """A commit, and how far it meets a goal."""

    outcome: Outcome
    goal: Goal
    goal_fingerprint: str
    branch: str
    anchor_commit: str
    head_commit: str
    commits: list[Commit]
    """From the anchor to the head, the oldest first."""
    criteria: list[CriterionResult]
    unmet_criteria: list[str]
    evidence: list[Evidence]
    """On the head commit."""
    base_evidence: list[Evidence] = Field(default_factory=list)
    """On the anchor commit, before any agent started."""
    canary: Canary | None = None
    """None unless the checks have passed on a change."""
    failures: list[str] = Field(default_factory=list)
    """Why it has failed."""
    conditions: list[str] = Field(default_factory=list)
    """What a person must look at. Any of them makes a pass `conditional`."""
    notes: list[str] = Field(default_factory=list)


class Receipt(VerifiedCommit):
    plan_path: str | None = None
    implementation_option: str | None = None
    stages: list[StageResult]
    stages_left: list[int] = Field(default_factory=list)
    """Those of the plan that no run has done, and that this one was not asked to do."""
    out_of_plan_edits: list[OutOfPlanEdit] = Field(default_factory=list)
    choices: list[Choice]


class FinalVerification(VerifiedCommit):
    implementation_run: str


class PullRequest(Model):
    title: str
    body: str


class ReleaseHandoff(VerifiedCommit):
    verification_run: str
    open_risks: list[str]
    pull_request: PullRequest


class StageRecord(Model):
    """A line of `consumers.jsonl`, beside a plan. The last line about a stage counts."""

    schema_version: FormatVersion = FORMAT_VERSION
    plan: str
    """The name of its data file, since the plans of one task share the folder."""
    task_branch: str = Field(alias="task_branch")
    run_id: str = Field(alias="run_id")
    stage: int
    status: Literal["started"] | StageStatus
    head_commit: str | None = Field(default=None, alias="head_commit")
    conditions: list[str] = Field(default_factory=list)
    at: Timestamp
