"""The files of the convergence engine."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion
from okstra.contracts.fields import UserModel

Verdict = Literal["agree", "disagree", "supplement", "unverifiable"]
CountedVerdict = Literal["agree", "disagree", "supplement", "verification-error"]
DisagreeBasis = Literal["counter-evidence", "burden-not-met"]
Classification = Literal[
    "full-consensus", "partial-consensus", "contested", "unverified", "worker-unique"
]
SkipReason = Literal[
    "not-skipped", "queue-empty", "max-rounds-1", "all-reverify-non-result", "auto-disabled"
]


class ConvergenceConfig(UserModel):
    enabled: bool = True
    adversarial: bool = False
    max_rounds: int = 2
    effective_max_rounds: int | None = None
    verification_mode: Literal["lightweight", "full-reanalysis"] = "lightweight"


class RosterEntry(UserModel):
    worker_id: str
    audience: Literal["analysis", "report-writer"] = "analysis"
    family: str | None = None


class EvidenceArtifact(UserModel):
    path: str
    sha256: str
    command: str
    environment: str


class Discovery(UserModel):
    item_id: str
    evidence: str = ""


class SourceItem(UserModel):
    worker: str
    item_id: str


class Group(UserModel):
    finding_id: str
    summary: str
    category: str = "bug"
    ticket_ids: list[str] = Field(default_factory=list)
    origin_worker: str
    origin_evidence: str = ""
    evidence_artifacts: list[EvidenceArtifact] = Field(default_factory=list)
    discovered_by: dict[str, Discovery]
    source_items: list[SourceItem]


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
    round: int
    dispatches: list[PlannedDispatch]


class Vote(UserModel):
    verdict: Verdict
    disagree_basis: DisagreeBasis | None = None
    explanation: str


class DispatchResult(UserModel):
    worker: str
    status: str
    """A worker's status. Any but "completed" makes all its votes errors."""
    duration_ms: int | None = None


class RoundResults(UserModel):
    schema_version: FormatVersion = FORMAT_VERSION
    round: int
    dispatches: list[DispatchResult]
    votes_by_finding: dict[str, dict[str, Vote]]


class Candidate(UserModel):
    candidate_id: str
    summary: str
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
    duration_ms: int | None = None
    candidates: list[Candidate]


class Gap(Candidate):
    votes: dict[str, Vote]
    """By worker."""


class CriticBatch(UserModel):
    schema_version: FormatVersion = FORMAT_VERSION
    task_key: str
    mode: Literal["coverage"] = "coverage"
    provider: str
    model_execution_value: str | None = None
    dispatches: list[DispatchResult]
    gaps: list[Gap]


class CastVote(UserModel):
    """A vote as it is counted."""

    round: int
    """0 for the vote on a critic's gap."""
    worker: str
    verdict: CountedVerdict
    disagree_basis: DisagreeBasis | None = None
    explanation: str


class ConvergedFinding(Group):
    classification: Classification
    refuted: bool
    """`worker-unique`, and a counted vote gave counter-evidence."""
    supporters: list[str]
    opponents: list[str]
    independent_support: int
    votes: list[CastVote]
    candidate_id: str | None = None
    """Set if it came from the critic."""


class RejectedGap(Candidate):
    votes: list[CastVote]


class RoundRecord(UserModel):
    round: int
    input_queue_size: int
    resolved_count: int
    carried_forward_count: int
    dispatches: list[DispatchResult]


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
