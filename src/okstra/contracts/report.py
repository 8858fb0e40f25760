"""`final-report-<s>.data.json`: the one source of every report. Paths are project-relative."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Reason, Status, Timestamp
from okstra.contracts.clarification import Clarification
from okstra.contracts.convergence import (
    CastVote,
    Classification,
    EvidenceArtifact,
    RejectedGap,
    RoundRecord,
    SkipReason,
)
from okstra.contracts.coverage import Coverage
from okstra.contracts.fields import UserModel
from okstra.contracts.findings import Language, Severity, TaskKind
from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.receipt import FinalVerification, Receipt, ReleaseHandoff, VerifiedCommit
from okstra.contracts.rows import AttemptSpan, Usage


class Meta(UserModel):
    run_id: str
    task_key: str
    task_type: TaskKind
    task: str
    report_language: Language = "en"
    project_name: str
    change: str | None = None
    """For a review: "uncommitted", "staged", or the base ref."""
    base_commit: str | None = None
    """For a review: the commit that the change was compared with."""
    changed_files: list[str] = Field(default_factory=list)
    baseline: str | None = None
    created_at: Timestamp
    okstra_version: str


class Member(UserModel):
    worker_id: str
    provider: str
    model: str | None = None
    family: str
    is_analyser: bool = False
    answered: bool
    failed_parts: list[int] = Field(default_factory=list)
    """The parts of a split diff that it gave no answer for, although it did for others."""
    summary: str = ""
    """Its own summary of its analysis."""
    finding_count: int = 0
    unparsed_files: list[str] = Field(default_factory=list)
    set_aside: int = 0
    """An analyser's results that were dropped: asserts in tests, and lines outside a change."""


Caveat = Literal[
    "no-answers",  # Not one worker answered.
    "verification-off",  # Fewer than two answered, or no rounds were asked for.
    "one-family",  # Every worker that answered is of one family.
    "analysers",  # Some worker is an analyser: it does not read the task, and only echoes itself.
    "workers-failed",  # Some job failed; `executionStatus` says which.
    "budget-spent",  # Some job was not run for lack of budget.
    "nothing-to-examine",  # Every changed file is excluded, so no worker was started.
    "no-plan",  # A plan was asked for, and the planner gave none that is valid.
]


class VerdictCard(UserModel):
    final_conclusion: str
    """At most three sentences."""
    written_by: str | None = None
    """The report writer, if the conclusion is a model's and not made by code."""
    caveats: list[Caveat] = Field(default_factory=list)
    """Shown at the top."""


class Excerpt(UserModel):
    first_line: int
    lines: list[str]


CitationFault = Literal["outside-project", "no-such-file", "unreadable", "no-such-line", "no-quote"]


class CheckedCitation(UserModel):
    path: str
    line: int | None = None
    """Where the quote was found if it was, else as cited."""
    quote: str | None = None
    verified: bool
    in_base: bool = False
    """It cites what the change deleted, so its line and its excerpt are those of the base."""
    fault: CitationFault | None = None
    """ "no-quote": the quote is not near that line."""
    excerpt: Excerpt | None = None


class Source(UserModel):
    worker: str
    item_id: str
    summary: str
    evidence: str = ""


class ReproductionResult(UserModel):
    command: str
    expect: str
    outcome: Literal["reproduced", "not-reproduced", "not-run"]
    exit_code: int | None = None
    artifact: EvidenceArtifact | None = None
    """The command's output."""


class ReportedVote(CastVote):
    raw_answer_path: str | None = None
    """For a `verification-error` that came from an answer that could not be read."""


Standing = Literal["confirmed", "contested", "unverified", "unsupported", "refuted"]
"""Confirmed is reproduced, or full or partial consensus. The last two are `worker-unique`."""


class Finding(UserModel):
    finding_id: str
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
    """It has citations, and none holds."""
    votes: list[ReportedVote]
    reproduction: ReproductionResult | None = None
    rule: str | None = None
    help_url: str | None = None
    ticket_ids: list[str] = Field(default_factory=list)
    fingerprint: str
    baseline_status: Literal["new", "known"] | None = None


class GoneFinding(UserModel):
    """In the baseline, and not found now."""

    fingerprint: str
    summary: str
    severity: Severity
    path: str | None = None
    baseline_status: Literal["gone"] = "gone"


class UndecidedGap(UserModel):
    """A gap of the critic's that won no majority, and was not outvoted either."""

    candidate_id: str
    severity: Severity


class CrossVerification(UserModel):
    enabled: bool
    adversarial: bool
    max_rounds: int
    round_history: list[RoundRecord]
    round2_skipped_reason: SkipReason
    critic: str | None = None
    rejected_gaps: list[RejectedGap] = Field(default_factory=list)
    undecided_gaps: list[UndecidedGap] = Field(default_factory=list)
    """Those of the rejected gaps that still count for a gate."""


class Execution(UserModel):
    """One job of the run."""

    worker_id: str
    role: str
    """The roster member that it ran for."""
    duty: str
    """As its `OKSTRA_DUTY` had it, such as "analysis" or "reverify"."""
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
    wall_ms: int
    worker_ms: int
    """Summed over all attempts."""


class ModelCost(UserModel):
    model: str
    """`provider` or `provider:model`."""
    usage: Usage
    cost_usd: float | None = None
    basis: Literal["reported", "estimated", "unknown", "free"]
    """Free is an analyser. An unknown cost must never be shown as 0."""


class Cost(UserModel):
    models: list[ModelCost]
    total_tokens: int | None = None
    total_usd: float | None = None
    """Of what could be priced. None if nothing could."""
    priced_share: float | None = None
    """Of the tokens, from 0 to 1. None if no tokens were reported."""


class Proof(UserModel):
    citations_checked: int
    citations_held: int
    findings_without_citations: int
    votes_counted: int
    vote_errors: int
    reproductions_run: int
    reproduced: int
    reproductions_not_run: int
    """Offered by a worker, but --reproduce was not given or its limit was reached."""


class Debrief(UserModel):
    speed: Speed
    cost: Cost
    proof: Proof


class ErrorAnalysis(UserModel):
    root_cause: str | None = Field(
        default=None, description="A paragraph on the cause, from the confirmed findings alone"
    )


class ImprovementDiscovery(UserModel):
    where_to_start: str | None = Field(
        default=None, description="A paragraph on which confirmed improvements to make first"
    )


class Report(UserModel):
    schema_version: FormatVersion = FORMAT_VERSION
    meta: Meta
    verdict_card: VerdictCard
    roster: list[Member]
    coverage: Coverage | None = None
    """Of a review or a final verification. One of workflow version 1 does not say."""
    findings: list[Finding]
    """Ranked: reproduced, then by standing, independent support and severity."""
    gone_findings: list[GoneFinding] = Field(default_factory=list)
    cross_verification: CrossVerification
    execution_status: list[Execution]
    clarification_items: list[Clarification] = Field(default_factory=list)
    debrief: Debrief
    error_analysis: ErrorAnalysis | None = None
    improvement_discovery: ImprovementDiscovery | None = None
    implementation_planning: VerifiedPlan | None = None
    implementation: Receipt | None = None
    final_verification: FinalVerification | None = None
    release_handoff: ReleaseHandoff | None = None

    @property
    def proven(self) -> VerifiedCommit | None:
        return self.implementation or self.final_verification or self.release_handoff
