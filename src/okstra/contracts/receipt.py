"""The receipt of an implementation, its final verification and its release handoff.

Paths are from the project root.
"""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model, Timestamp, is_empty, is_none
from okstra.contracts.coverage import Coverage
from okstra.contracts.findings import ReportedFinding, Severity
from okstra.contracts.goal import Choice, Goal, Hold
from okstra.contracts.isolation import Commit, OutOfPlanEdit
from okstra.contracts.jobs import Access
from okstra.contracts.rows import Usage

BLOCKING_SEVERITIES = ("critical", "high")

Outcome = Literal["passed", "conditional", "failed"]
StageStatus = Literal["done", "failed", "conflict", "not-run"] | Hold
CandidateFlaw = Literal["weakens-tests", "changes-nothing", "blocked", "failed", "write-violation"]
ConformanceStatus = Literal["EXEMPT", "WAIVED", "PASS", "BLOCKING"]


class Evidence(Model):
    """The result of a check that okstra itself ran. It holds only for the commit that it names."""

    command: str
    commit: str
    exit_code: int | None
    """None means that the check did not exit by itself."""
    message: str | None = None
    """Why the check failed, if the exit code does not show it."""
    output_digest: str
    log_path: str

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and self.message is None


class CriterionResult(Model):
    """Whether one acceptance criterion is met, with the checks that show it."""

    id: str
    text: str
    met: bool
    evidence: list[Evidence]


class Review(Model):
    """One reviewer's findings on one commit of a stage."""

    reviewer: str
    """The reviewer's route: `provider` or `provider:model`."""
    commit: str
    answered: bool
    findings: list[ReportedFinding] = Field(default_factory=list)
    coverage: Coverage | None = None
    """Which of the changed files the reviewer examined. It is None in workflow version 1."""

    @property
    def blocking(self) -> list[ReportedFinding]:
        return [found for found in self.findings if found.severity in BLOCKING_SEVERITIES]


class ConformanceVerdict(Model):
    """The conformance gate's verdict on one stage."""

    stage_key: str
    status: ConformanceStatus
    ok: bool
    conditional: bool
    message: str


class NamedTest(Model):
    """What an executor says of its test for one finding. okstra does not count it as evidence."""

    finding: str
    command: str | None = None
    why_none: str | None = None


class DiffSize(Model):
    """How many files a change touches, and how many lines it adds and removes."""

    files: int
    added: int
    removed: int
    unread_files: int = 0
    """The files whose lines cannot be counted, because they are binary or too big."""

    @property
    def lines(self) -> int:
        return self.added + self.removed


class Candidate(Model):
    """One executor's try at a stage that several have tried, as it was before any fix run."""

    number: int
    """Its place in `--executor`, counted from 1."""
    executor: str
    branch: str
    commit: str
    tree: str
    flaw: CandidateFlaw | None = None
    """What puts it behind every candidate that has none, whatever the checks say."""
    message: str | None = None
    """The details of the flaw."""
    evidence: list[Evidence]
    untested: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """In a fix, the findings for which it names no test."""
    votes: int = 0
    size: DiffSize
    usage: Usage
    won: bool = False
    reason: str = ""
    """Why it won or lost."""


class Ballot(Model):
    """One reviewer's blind vote on the candidates of a stage."""

    voter: str
    answered: bool
    labels: dict[int, str] = Field(default_factory=dict)
    """The letter under which the voter saw each candidate, by the candidate's number."""
    candidates: list[int] = Field(default_factory=list)
    """Whom it is for: nobody in a tie, and several if they made the same change."""
    reason: str
    """The voter's words, or why there is no vote."""


class Winner(Model):
    """Which candidate has won a stage, as the step `winner of s<N>` records it."""

    base: str
    """The commit that the candidates started from."""
    number: int


class Contest(Model):
    """Best of N for one stage: the candidates, and the votes on them."""

    candidates: list[Candidate]
    ballots: list[Ballot] = Field(default_factory=list)
    no_vote: str | None = None
    """Why no vote was held, if none was."""


class StageResult(Model):
    """The outcome of one stage: its commits, checks, reviews and fixes."""

    stage: int
    """Stage 0 is the work of fixing the merged stages, when their checks fail together."""
    title: str
    status: StageStatus
    message: str | None = None
    """Why the stage is not done, and what to do about that."""
    done_in: str | None = None
    """The id of the earlier run that did this stage, if one did."""
    branch: str | None = None
    base_commit: str | None = None
    head_commit: str | None = None
    changed: list[str] = Field(default_factory=list)
    summary: str = ""
    """The executor's own summary. okstra does not count it as evidence."""
    out_of_plan_edits: list[OutOfPlanEdit] = Field(default_factory=list)
    violations: list[str] = Field(default_factory=list)
    evidence: list[Evidence] = Field(default_factory=list)
    """Every check in the order that it ran, including those on earlier commits."""
    base_evidence: list[Evidence] = Field(default_factory=list)
    """The stage's checks on `base_commit`, before its executor started."""
    blocked: str | None = None
    """Why its executor or a fix run could not go on, in that agent's words."""
    reviews: list[Review] = Field(default_factory=list)
    fix_runs: int = 0
    conformance: ConformanceVerdict | None = None
    conditions: list[str] = Field(default_factory=list)
    handoff_path: str | None = None
    tests: list[NamedTest] = Field(default_factory=list, exclude_if=is_empty)
    contest: Contest | None = Field(default=None, exclude_if=is_none)
    """Set if several executors tried the stage. All else here is then about the winner."""


class CanaryRun(Model):
    """The checks run on a copy of the head commit in which one stage's files were made invalid."""

    stage: int
    paths: list[str]
    result: Literal["caught", "missed", "inconclusive"]
    """"caught" if a check failed because of those files, and "missed" if every check passed."""
    evidence: list[Evidence]
    """The checks that ran, up to the one that caught the invalid files."""
    controls: list[Evidence] = Field(default_factory=list)
    """The checks that failed, run again with the files as the commit has them."""


class Canary(Model):
    """The test of whether the checks depend on the change, made by breaking it in a copy."""

    commit: str
    skipped: bool = False
    """Whether `--no-canary` was given."""
    runs: list[CanaryRun] = Field(default_factory=list)


class VerifiedCommit(Model):
    """A commit, with the evidence of how far it meets a goal."""

    outcome: Outcome
    goal: Goal
    goal_fingerprint: str
    branch: str
    anchor_commit: str
    """The commit that the work began on. For a fix, it holds the code that was reviewed."""
    anchor_is_snapshot: bool = Field(default=False, exclude_if=is_empty)
    """Whether okstra made the anchor, to hold uncommitted work that was reviewed. Its parent is the
    commit that this work lay on. Merging the branch would commit that work too."""
    head_commit: str
    commits: list[Commit]
    """The commits from the anchor to the head, the oldest first."""
    criteria: list[CriterionResult]
    unmet_criteria: list[str]
    evidence: list[Evidence]
    """The checks on the head commit."""
    base_evidence: list[Evidence] = Field(default_factory=list)
    """The checks on the anchor commit, before any agent started."""
    canary: Canary | None = None
    """The canary runs only after the checks have passed on a change, and is otherwise None."""
    failures: list[str] = Field(default_factory=list)
    """The reasons for an outcome of `failed`."""
    conditions: list[str] = Field(default_factory=list)
    """What a person must look at. Any of them makes a pass `conditional`."""
    notes: list[str] = Field(default_factory=list)


class AgentAccess(Model):
    """What one provider may do in one role of an implementation."""

    role: Literal["executor", "reviewer"]
    provider: str
    access: Access
    reason: str
    """How its shell is confined, or why it has none."""


ProofResult = Literal[
    "proved",  # The test fails without the fix, and passes with it.
    "not-fixed",  # The work failed, or changed nothing.
    "no-test",
    "only-tests",  # Nothing but tests and their support files has changed.
    "weakened",  # An old test, or how the tests run, may have been weakened.
    "reads-source",  # A test reads the text of the fixed code.
    "no-command",
    "no-sandbox",  # Only the executor named a command, and there is no sandbox to run it in.
    "fails-with-fix",
    "skipped-with-fix",
    "passes-without",
    "never-run",  # The command passes even when the test's files are invalid.
    "did-not-run",  # The command timed out or could not be started.
    "needs-the-fix",  # Without the fix, the test cannot be loaded, or lacks a name that it adds.
    "failed-before",  # The command fails on the reviewed code even without the test.
    "other-test",  # Without the fix, only tests in other files fail.
    "not-covered",  # The test proves the fix of other findings, and passes without this one's.
]


class FindingProof(Model):
    """Whether okstra saw a test fail without the fix of one finding, and pass with it."""

    finding_id: str
    headline: str
    result: ProofResult
    detail: str = ""
    """A line of output or the executor's own words, which explain a result other than "proved"."""
    test_files: list[str] = Field(default_factory=list)
    without_fix: Evidence | None = None
    """The run on a commit that has the test's files, and lacks the fix."""
    with_fix: Evidence | None = None
    shared_with: list[str] = Field(default_factory=list)
    """The findings that the same run proves, as their fixes could not be taken apart."""


Ending = Literal[
    "clean",
    "max-passes",
    "budget",
    "no-progress",  # A pass fixed none of its findings.
    "failed",  # A pass did not get through its checks.
    "unexamined",  # The last review had no answer, or left files out.
    "unconfirmed",  # Findings are open, but the workers have confirmed none of them.
]


class FixPass(Model):
    """One pass of `--until-clean`: a fix, and the review of it. Findings are named by their ids."""

    findings: list[str]
    head_commit: str
    fixed: list[str] = Field(default_factory=list)
    still_open: list[str] | None = None
    """Those at or above `--fail-on`. It is None if the pass left nothing to review."""


class Passes(Model):
    """The passes of `--until-clean`, and what ended them."""

    fail_on: Severity
    ending: Ending
    detail: str = ""
    passes: list[FixPass]


class Fix(Model):
    """What `okstra fix` adds to a receipt: the review that it acts on, and a proof per finding."""

    review_run: str
    proofs: list[FindingProof]
    passes: Passes | None = Field(default=None, exclude_if=is_none)


class Receipt(VerifiedCommit):
    """The result of an implementation run: the verified commit, and what each stage did."""

    plan_path: str | None = None
    implementation_option: str | None = None
    stages: list[StageResult]
    stages_left: list[int] = Field(default_factory=list)
    """The plan's stages that no run has done, and that this run was not asked to do."""
    out_of_plan_edits: list[OutOfPlanEdit] = Field(default_factory=list)
    choices: list[Choice]
    fix: Fix | None = Field(default=None, exclude_if=is_none)
    access: list[AgentAccess] = Field(default_factory=list, exclude_if=is_empty)


class FinalVerification(VerifiedCommit):
    """The result of verifying an implementation's commit again, in a run of its own."""

    implementation_run: str


class PullRequestText(Model):
    """The title and body that okstra proposes for a pull request."""

    title: str
    body: str


class ReleaseHandoff(VerifiedCommit):
    """The result of a release handoff: a verified commit, its open risks and a pull request."""

    verification_run: str
    open_risks: list[str]
    pull_request: PullRequestText


class StageRecord(Model):
    """The status of one stage of a plan, as a line of `consumers.jsonl` beside the plan.

    The last line about a stage is the one that counts.
    """

    schema_version: FormatVersion = FORMAT_VERSION
    plan: str
    """The name of the plan's data file, since the plans of one task share the folder."""
    task_branch: str = Field(alias="task_branch")
    run_id: str = Field(alias="run_id")
    stage: int
    status: Literal["started"] | StageStatus
    head_commit: str | None = Field(default=None, alias="head_commit")
    branch: str | None = Field(default=None, exclude_if=is_none)
    """The branch of the winning candidate, if several executors tried the stage."""
    conditions: list[str] = Field(default_factory=list)
    at: Timestamp
