"""The files of the convergence engine."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Reason, Status
from okstra.contracts.fields import EXPECTED_NAME, Count, UserModel, WorkerId

Verdict = Literal["agree", "disagree", "supplement", "unverifiable"]
CountedVerdict = Literal["agree", "disagree", "supplement", "verification-error"]
DisagreeBasis = Literal["counter-evidence", "burden-not-met"]
Classification = Literal[
    "full-consensus", "partial-consensus", "contested", "unverified", "worker-unique"
]
SkipReason = Literal[
    "not-skipped", "queue-empty", "max-rounds-1", "all-reverify-non-result", "auto-disabled"
]

Text = Annotated[str, Field(pattern=r"\S", description="text that is not empty")]
Worker = Annotated[WorkerId, Field(description=f"a worker's id: {EXPECTED_NAME}")]
Rounds = Annotated[Count, Field(description="a whole number of rounds, such as 2")]


def _known_status(status: str) -> str:
    # A misspelt "completed" would otherwise void a worker's votes without a word.
    if status not in (*Status, *Reason, "failed"):
        raise ValueError("not an allowed value")
    return status


def _text_or_sorted_object(value: object) -> object:
    if not isinstance(value, str | dict):
        raise ValueError("not an allowed value")
    return value if isinstance(value, str) else dict(sorted(value.items()))


class ConvergenceConfig(UserModel):
    enabled: bool = True
    adversarial: bool = False
    max_rounds: Rounds = 2
    effective_max_rounds: Rounds | None = None
    """The lower of the two limits holds."""
    verification_mode: Literal["lightweight", "full-reanalysis"] = "lightweight"


class RosterEntry(UserModel):
    worker_id: Worker
    audience: Literal["analysis", "report-writer"] = "analysis"
    family: str | None = None
    """Its model's maker, or "unknown". By default, a family of its own."""
    is_analyser: bool = Field(default=False, exclude_if=lambda is_analyser: not is_analyser)
    """It is no model, so a worker of unknown family is independent of it."""


class EvidenceArtifact(UserModel):
    path: str
    sha256: str
    command: str = ""
    environment: Annotated[str | dict[str, JsonValue], BeforeValidator(_text_or_sorted_object)] = (
        Field(default="", description="text, or an object")
    )


class Discovery(UserModel):
    item_id: Text
    evidence: str = ""


class SourceItem(UserModel):
    worker: str
    item_id: Text


class Group(UserModel):
    finding_id: Text
    summary: Text
    category: str = "bug"
    ticket_ids: list[str] = Field(default_factory=list)
    origin_worker: str
    origin_evidence: str = ""
    evidence_artifacts: list[EvidenceArtifact] = Field(default_factory=list)
    discovered_by: dict[str, Discovery]
    source_items: list[SourceItem] = Field(default_factory=list)


class Groups(UserModel):
    schema_version: FormatVersion = FORMAT_VERSION
    task_key: str
    config: ConvergenceConfig = Field(default_factory=ConvergenceConfig)
    workers: list[RosterEntry]
    groups: list[Group]


class PlannedDispatch(UserModel):
    worker: str
    finding_ids: list[str]


class RoundPlan(UserModel):
    schema_version: FormatVersion = FORMAT_VERSION
    round: Count
    dispatches: list[PlannedDispatch]
    """Empty when no round is due."""
    groups_digest: str | None = None


class Vote(UserModel):
    verdict: Verdict
    disagree_basis: DisagreeBasis | None = None
    explanation: Text


class DispatchResult(UserModel):
    worker: str
    status: Annotated[str, AfterValidator(_known_status)] = Field(
        description='"completed", or how it failed, such as "error", "timeout" or "not-run"'
    )
    """A worker's status. Any but "completed" makes all its votes errors."""
    duration_ms: Count | None = None


class RoundResults(UserModel):
    schema_version: FormatVersion = FORMAT_VERSION
    round: Count
    dispatches: list[DispatchResult] = Field(default_factory=list)
    votes_by_finding: dict[str, dict[str, Vote]] = Field(default_factory=dict)
    """By finding, then by worker."""


class Candidate(UserModel):
    candidate_id: Text
    summary: Text
    category: str = "bug"
    ticket_ids: list[str] = Field(default_factory=list)
    origin_evidence: str = ""
    evidence_artifacts: list[EvidenceArtifact] = Field(default_factory=list)


class CriticResults(UserModel):
    schema_version: FormatVersion = FORMAT_VERSION
    task_key: str
    mode: Literal["coverage"] = "coverage"
    provider: str
    terminal_status: str
    duration_ms: Count | None = None
    candidates: list[Candidate]


class Gap(Candidate):
    votes: dict[str, Vote] = Field(default_factory=dict)
    """By worker."""


class CriticBatch(UserModel):
    schema_version: FormatVersion = FORMAT_VERSION
    task_key: str
    mode: Literal["coverage"] = "coverage"
    provider: str
    model_execution_value: str | None = None
    dispatches: list[DispatchResult] = Field(default_factory=list)
    gaps: list[Gap]


class CastVote(UserModel):
    """A vote as it is counted."""

    round: int
    """0 for the vote on a critic's gap."""
    worker: str
    verdict: CountedVerdict
    disagree_basis: DisagreeBasis | None = None
    explanation: Text


class VotedFinding(Group):
    votes: list[CastVote]
    """Every vote that was asked for, by round and then by worker."""
    candidate_id: Text | None = None
    """Set if it came from the critic."""


class ConvergedFinding(VotedFinding):
    classification: Classification
    refuted: bool
    """`worker-unique`, and a counted vote gave counter-evidence."""
    supporters: list[str]
    opponents: list[str]
    independent_support: int
    """The fewest of the roster's families that the supporters can belong to."""


class RejectedGap(Candidate):
    votes: list[CastVote]


class RoundRecord(UserModel):
    round: Count
    input_queue_size: int
    resolved_count: int
    carried_forward_count: int
    dispatches: list[DispatchResult]


class CriticRecord(UserModel):
    provider: str
    model_execution_value: str | None = None
    dispatches: list[DispatchResult]


class WorkState(UserModel):
    """What is known between steps. The queue and the classes follow from the votes."""

    schema_version: FormatVersion = FORMAT_VERSION
    task_key: str
    groups_digest: str
    config: ConvergenceConfig
    workers: list[RosterEntry]
    findings_by_id: dict[str, VotedFinding]
    rejected_gaps: list[RejectedGap] = Field(default_factory=list)
    round_history: list[RoundRecord] = Field(default_factory=list)
    critic: CriticRecord | None = None


class FinalState(UserModel):
    schema_version: FormatVersion = FORMAT_VERSION
    task_key: str
    groups_digest: str
    config: ConvergenceConfig
    workers: list[RosterEntry]
    findings: list[ConvergedFinding]
    rejected_gaps: list[RejectedGap]
    round_history: list[RoundRecord]
    round2_skipped_reason: SkipReason
    critic: CriticRecord | None = None
    cut_short: bool = False
    """A round was still due, as when the budget was spent."""
