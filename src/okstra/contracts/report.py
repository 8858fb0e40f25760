"""The data of a report, stored as `final-report-<s>.data.json`.

Every format of the report is rendered from it. Paths are from the project root.
"""

from typing import Literal, get_args

from pydantic import Field

from okstra.contracts.base import (
    FORMAT_VERSION,
    FormatVersion,
    Reason,
    Status,
    Timestamp,
    is_empty,
    is_none,
)
from okstra.contracts.clarification import Clarification
from okstra.contracts.convergence import (
    CastVote,
    Classification,
    EvidenceArtifact,
    RejectedGap,
    RoundRecord,
    SkipReason,
)
from okstra.contracts.coverage import Coverage, SinceLast
from okstra.contracts.fields import UserModel
from okstra.contracts.findings import LONGEST_TITLE, Basis, Severity, TaskKind
from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.receipt import FinalVerification, Receipt, ReleaseHandoff, VerifiedCommit
from okstra.contracts.rows import AttemptSpan, Usage
from okstra.contracts.translation import LanguageCode, Translation
from okstra.util.text import cut_at_word


class Meta(UserModel):
    """The facts that identify a report: its run, its task, and the change that it is about."""

    run_id: str
    task_key: str
    task_type: TaskKind
    task: str
    report_language: LanguageCode = "en"
    """What `--lang` asked for. The data is in English or Korean, whatever it is."""
    project_name: str
    change: str | None = None
    """For a review, what was reviewed: "uncommitted", "staged", "commit", "since-last"
    or the base ref."""
    base_commit: str | None = None
    """For a review, the commit that the change was compared with."""
    branch: str | None = Field(default=None, exclude_if=is_none)
    """For a review, the branch that the change is on, if it is on one."""
    head_commit: str | None = Field(default=None, exclude_if=is_none)
    """For a review, the commit that was reviewed, or that the uncommitted work lies on."""
    has_uncommitted_work: bool = Field(default=False, exclude_if=is_empty)
    """Whether the reviewed files differ from `head_commit`."""
    is_of_commit: bool = Field(default=False, exclude_if=is_empty)
    """Whether the review is of a commit that the user named, and not of the checkout."""
    tree: str | None = Field(default=None, exclude_if=is_none)
    """For a review, the git tree of the reviewed files, which is in the run's own store."""
    since_last: SinceLast | None = Field(default=None, exclude_if=is_none)
    pull_request: int | None = Field(default=None, exclude_if=is_none)
    """For a review with `--pr`, the number of the pull request."""
    changed_files: list[str] = Field(default_factory=list)
    baseline: str | None = None
    created_at: Timestamp
    okstra_version: str


class Member(UserModel):
    """One worker of the roster, and what it contributed."""

    worker_id: str
    provider: str
    model: str | None = None
    family: str
    is_analyser: bool = False
    answered: bool
    failed_parts: list[int] = Field(default_factory=list)
    """The parts of a split diff that it gave no answer for, although it did for others."""
    summary: str = ""
    """The worker's own summary of its analysis."""
    finding_count: int = 0
    unparsed_files: list[str] = Field(default_factory=list)
    set_aside: int = 0
    """How many analyser results were dropped, as asserts in tests or lines outside the change."""


Caveat = Literal[
    "no-answers",  # Not one worker answered.
    "verification-off",  # Fewer than two answered, or no rounds were asked for.
    "one-family",  # Every worker that answered is of one family.
    "analysers",  # Some worker is an analyser, which reads no task and backs only its own findings.
    "workers-failed",  # Some job failed; `executionStatus` says which.
    "budget-spent",  # Some job was not run for lack of budget.
    "nothing-to-examine",  # Every changed file is excluded, so no worker was started.
    "no-plan",  # A plan was asked for, and the planner gave none that is valid.
]


class VerdictCard(UserModel):
    """The conclusion at the top of a report, with its caveats."""

    final_conclusion: str
    """The conclusion, in at most three sentences."""
    written_by: str | None = None
    """The report writer, if the conclusion is a model's and not made by code."""
    caveats: list[Caveat] = Field(default_factory=list)


class Excerpt(UserModel):
    """The lines of source code around a citation."""

    first_line: int
    lines: list[str]


CitationFault = Literal["outside-project", "no-such-file", "unreadable", "no-such-line", "no-quote"]


class CheckedCitation(UserModel):
    """A citation, after okstra has checked it against the project's files."""

    path: str
    line: int | None = None
    """The line where the quote was found or, if it was not found, the line that was cited."""
    quote: str | None = None
    verified: bool
    in_base: bool = False
    """Whether it cites deleted code, so that its line and excerpt are from the base commit."""
    fault: CitationFault | None = None
    """Why it is not verified. "no-quote" means that the quote is not near that line."""
    excerpt: Excerpt | None = None


class Source(UserModel):
    """One worker's original wording of a finding."""

    worker: str
    item_id: str
    summary: str
    evidence: str = ""
    severity: Severity | None = Field(default=None, exclude_if=is_none)
    """The worker's own rating. It is given only if the finding's workers rate it differently."""


class ReproductionResult(UserModel):
    """The result of running the command that a worker offered to reproduce a finding."""

    command: str
    expect: str
    outcome: Literal["reproduced", "not-reproduced", "not-run"]
    exit_code: int | None = None
    artifact: EvidenceArtifact | None = None
    """The command's output."""
    sandboxed: bool | None = Field(default=None, exclude_if=is_none)
    """Whether it ran in a sandbox. It is None if it did not run, and in older reports."""


class ReportedVote(CastVote):
    """A vote, as a report shows it."""

    raw_answer_path: str | None = None
    """For a `verification-error`, the answer that could not be parsed."""


Standing = Literal["confirmed", "contested", "unverified", "unsupported", "refuted"]
"""How well a finding is supported. "confirmed" means reproduced, or of full or partial consensus.
"unsupported" and "refuted" are both classified as `worker-unique`."""
STANDINGS: tuple[Standing, ...] = get_args(Standing)
"""From the best supported down."""


class Suggestion(UserModel):
    """A fix for a finding, as lines to replace. okstra has checked it against the reviewed code."""

    path: str
    start_line: int
    end_line: int
    """The last line that is replaced. The first line of a file is 1."""
    original: list[str]
    """The lines from `start_line` to `end_line` as the file has them, without their line ends."""
    replacement: list[str]
    """The lines to put there, without line ends. An empty list deletes the original."""
    worker: str | None = None
    """The worker that suggested it."""


SuggestionFault = Literal[
    "malformed",  # It gives no lines to put there, or too many.
    "no-such-file",  # That includes a path outside the project, and a file that is not UTF-8.
    "no-match",  # The original lines are not at or near that place.
    "ambiguous",  # They are there more than once.
    "no-change",  # The replacement is the same as the original.
    "hidden-characters",  # The replacement adds control characters that a reader would not see.
]


class DroppedSuggestion(UserModel):
    """A fix that a worker suggested, and that okstra left out because it does not apply."""

    worker: str
    fault: SuggestionFault


CarriedBasis = Literal[
    "untouched",  # The code that it cites is as it was.
    "found-again",  # A worker has reported it anew.
    "judged",  # The agents have judged it on the new code.
    "rewritten",  # Its line has given way to other code, where the agents sought it in vain.
    "analyser",  # Its analyser has run again, or its file is gone.
    "in-doubt",  # Its code has changed, and nothing shows that it is fixed.
]


class Carried(UserModel):
    """Where a carried finding comes from, and why it is taken to be open or fixed."""

    first_run: str
    """The id of the run that first reported it."""
    basis: CarriedBasis
    explanation: str = ""
    """For "judged", one worker's words."""


class Finding(UserModel):
    """A finding in a report, with its sources, its checked citations and the votes on it."""

    finding_id: str
    title: str | None = Field(default=None, exclude_if=is_none)
    """A name for the finding, of at most 80 characters, if a worker gave one."""
    summary: str
    category: str
    severity: Severity
    classification: Classification
    standing: Standing
    independent_support: int
    supporters: list[str]
    opponents: list[str]
    source_items: list[Source]
    from_critic: bool = False
    citations: list[CheckedCitation]
    citations_flagged: bool
    """Whether it has citations, and none of them could be verified."""
    votes: list[ReportedVote]
    reproduction: ReproductionResult | None = None
    suggestion: Suggestion | None = Field(default=None, exclude_if=is_none)
    dropped_suggestions: list[DroppedSuggestion] = Field(default_factory=list, exclude_if=is_empty)
    basis: Basis | None = Field(default=None, exclude_if=is_none)
    """If its finders had a shell, whether any of them says that it saw the defect happen."""
    rule: str | None = None
    help_url: str | None = None
    ticket_ids: list[str] = Field(default_factory=list)
    fingerprint: str
    baseline_status: Literal["new", "known"] | None = None
    carried: Carried | None = Field(default=None, exclude_if=is_none)
    """Set if an earlier review found it, and `--since-last` has carried it on."""

    @property
    def headline(self) -> str:
        """The finding in one short line: its title, or else its summary cut at a word."""
        return cut_at_word(self.title or self.summary, LONGEST_TITLE)

    @property
    def is_outvoted(self) -> bool:
        return self.standing in ("unsupported", "refuted")

    @property
    def is_reproduced(self) -> bool:
        return self.reproduction is not None and self.reproduction.outcome == "reproduced"


class DismissedFinding(UserModel):
    """A dismissal that bears on a review, with the finding that it has set aside, if any."""

    dismissal_id: str
    reason: str
    summary: str
    """The dismissed finding's title, or else its summary."""
    path: str | None = None
    line: int | None = None
    from_base: bool = False
    """Whether it was read from the base of the change, and not from the checkout."""
    added_by_change: bool = False
    """Whether the change itself adds it. It is then not honoured, and sets nothing aside."""
    finding: Finding | None = None
    """It is None if no worker reported it again, as they are asked not to."""


StatementStanding = Literal[
    "confirmed",
    "unverified",
    "contested",
    "outvoted",
    "citations-failed",  # It has citations, and none of them holds.
    "rests-on-disputed",  # It is a worker's whole text, and one of that worker's claims fell.
]


class Statement(UserModel):
    """A worker's whole answer to a question, or one claim of it, with its proof and its votes."""

    id: str
    """What the voters knew it as."""
    text: str
    standing: StatementStanding
    is_cited: bool
    """Whether a citation holds: one of its own or, for a whole answer, one of its claims'."""
    made_by: list[str]
    supporters: list[str]
    opponents: list[str]
    citations: list[CheckedCitation]
    votes: list[ReportedVote]

    @property
    def stands(self) -> bool:
        return self.standing in ("confirmed", "unverified")


class Answer(UserModel):
    """The answer to a question. Nothing in it was outvoted, or cites only what is not there."""

    text: str
    is_verified: bool
    """Whether at least two workers back it, and more than oppose it."""
    is_cited: bool
    source: Statement | None = None
    """The worker's answer that `text` is. Without one, `text` is the claims, a line each."""
    claims: list[Statement]


class GoneFinding(UserModel):
    """A finding of the baseline that this run did not find again."""

    fingerprint: str
    summary: str
    severity: Severity
    path: str | None = None
    baseline_status: Literal["gone"] = "gone"


class UndecidedGap(UserModel):
    """A candidate from the critic that won no majority, but was not outvoted either."""

    candidate_id: str
    severity: Severity


class CrossVerification(UserModel):
    """A summary of how the workers voted on each other's findings."""

    enabled: bool
    adversarial: bool
    max_rounds: int
    round_history: list[RoundRecord]
    round2_skipped_reason: SkipReason
    critic: str | None = None
    rejected_gaps: list[RejectedGap] = Field(default_factory=list)
    undecided_gaps: list[UndecidedGap] = Field(default_factory=list)
    """The rejected gaps that still count against a gate."""


class Execution(UserModel):
    """One job of the run, with its attempts and its usage."""

    worker_id: str
    role: str
    """The roster member that it ran for."""
    duty: str
    """The job's `OKSTRA_DUTY`, such as "analysis" or "reverify"."""
    provider: str | None = None
    model: str | None = None
    status: Status
    reason: Reason | None = None
    message: str | None = None
    attempts: list[AttemptSpan]
    usage: Usage
    result_path: str
    log_path: str


class Speed(UserModel):
    """The time that a run took."""

    wall_ms: int
    worker_ms: int
    """The sum of the durations of all attempts."""


class ModelCost(UserModel):
    """The usage and the cost of one model in a run."""

    model: str
    """The model's route: `provider` or `provider:model`."""
    usage: Usage
    cost_usd: float | None = None
    basis: Literal["reported", "estimated", "unknown", "free"]
    """Only an analyser is "free". An unknown cost must never be shown as 0."""


class Cost(UserModel):
    """The cost of a run, by model and in total."""

    models: list[ModelCost]
    total_tokens: int | None = None
    total_usd: float | None = None
    """The cost of the usage that could be priced, or None if none could."""
    priced_share: float | None = None
    """The share of tokens that could be priced, from 0 to 1, or None if none were reported."""


class Proof(UserModel):
    """Counts of what okstra checked in a run: citations, votes and reproductions."""

    citations_checked: int
    citations_held: int
    findings_without_citations: int
    votes_counted: int
    vote_errors: int
    reproductions_run: int
    reproduced: int
    reproductions_not_run: int
    """Those that workers offered when --reproduce was not given, or beyond its limit."""


class Debrief(UserModel):
    """The closing figures of a report: speed, cost and proof."""

    speed: Speed
    cost: Cost
    proof: Proof


class ErrorAnalysis(UserModel):
    """The section that the report writer adds to an error analysis."""

    root_cause: str | None = Field(
        default=None, description="A paragraph on the cause, from the confirmed findings alone"
    )


class ImprovementDiscovery(UserModel):
    """The section that the report writer adds to an improvement discovery."""

    where_to_start: str | None = Field(
        default=None, description="A paragraph on which confirmed improvements to make first"
    )


class Report(UserModel):
    """The final report of a run. At most one of the sections for a task type is set."""

    schema_version: FormatVersion = FORMAT_VERSION
    meta: Meta
    verdict_card: VerdictCard
    roster: list[Member]
    coverage: Coverage | None = None
    """The coverage of a review or a final verification. It is None in workflow version 1."""
    findings: list[Finding]
    """The findings in rank order: reproduced first, then by standing, support and severity."""
    gone_findings: list[GoneFinding] = Field(default_factory=list)
    dismissed_findings: list[DismissedFinding] = Field(default_factory=list, exclude_if=is_empty)
    fixed_findings: list[Finding] = Field(default_factory=list, exclude_if=is_empty)
    """The findings of the last review that a review with `--since-last` has shown to be fixed."""
    cross_verification: CrossVerification
    execution_status: list[Execution]
    clarification_items: list[Clarification] = Field(default_factory=list)
    debrief: Debrief
    answer: Answer | None = Field(default=None, exclude_if=is_none)
    """The answer of `okstra ask`, if there is one."""
    disputed: list[Statement] = Field(default_factory=list, exclude_if=is_empty)
    """What workers answered or claimed, and did not hold up."""
    other_answers: list[Statement] = Field(default_factory=list, exclude_if=is_empty)
    """The answers that stand too, beside the one that was chosen."""
    error_analysis: ErrorAnalysis | None = None
    improvement_discovery: ImprovementDiscovery | None = None
    implementation_planning: VerifiedPlan | None = None
    implementation: Receipt | None = None
    final_verification: FinalVerification | None = None
    release_handoff: ReleaseHandoff | None = None
    translation: Translation | None = Field(default=None, exclude_if=is_none)

    @property
    def proven(self) -> VerifiedCommit | None:
        """The verified commit, if the report is of an implementation or one of its later steps."""
        return self.implementation or self.final_verification or self.release_handoff
