"""The files of the convergence engine, in which workers vote on each other's findings."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Reason, Status, is_empty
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
    """The settings of the vote: whether it is held, how strictly, and for how many rounds."""

    enabled: bool = True
    adversarial: bool = False
    max_rounds: Rounds = 2
    effective_max_rounds: Rounds | None = None
    """A second limit on the rounds. The lower of the two applies."""
    verification_mode: Literal["lightweight", "full-reanalysis"] = "lightweight"


class RosterEntry(UserModel):
    """A worker that takes part in the vote."""

    worker_id: Worker
    audience: Literal["analysis", "report-writer"] = "analysis"
    family: str | None = None
    """The maker of its model, or "unknown". Without one, the worker is a family of its own."""
    is_analyser: bool = Field(default=False, exclude_if=is_empty)
    """An analyser is not a model, so even a worker of unknown family is independent of it."""


class EvidenceArtifact(UserModel):
    """A file that supports a finding, with its digest and the command that produced it."""

    path: str
    sha256: str
    command: str = ""
    environment: Annotated[str | dict[str, JsonValue], BeforeValidator(_text_or_sorted_object)] = (
        Field(default="", description="text, or an object")
    )


class Discovery(UserModel):
    """One worker's report of a finding: its id in that worker's answer, and the evidence."""

    item_id: Text
    evidence: str = ""


class SourceItem(UserModel):
    """A reference to one item in one worker's answer."""

    worker: str
    item_id: Text


class GroupedFinding(UserModel):
    """One finding, merged from all the workers that reported it."""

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
    """The input of the convergence engine: the workers, and their grouped findings."""

    schema_version: FormatVersion = FORMAT_VERSION
    task_key: str
    config: ConvergenceConfig = Field(default_factory=ConvergenceConfig)
    workers: list[RosterEntry]
    groups: list[GroupedFinding]


class PlannedDispatch(UserModel):
    """The findings that one worker is asked to vote on in a round."""

    worker: str
    finding_ids: list[str]


class RoundPlan(UserModel):
    """The plan of one voting round: who is to vote on what."""

    schema_version: FormatVersion = FORMAT_VERSION
    round: Count
    dispatches: list[PlannedDispatch]
    """The list is empty when no round is due."""
    groups_digest: str | None = None


class Vote(UserModel):
    """One worker's vote on one finding, as the worker gave it."""

    verdict: Verdict
    disagree_basis: DisagreeBasis | None = None
    explanation: Text


class DispatchResult(UserModel):
    """How one worker's job in a voting round ended."""

    worker: str
    status: Annotated[str, AfterValidator(_known_status)] = Field(
        description='"completed", or how it failed, such as "error", "timeout" or "not-run"'
    )
    """With any status but "completed", all of the worker's votes count as errors."""
    duration_ms: Count | None = None


class RoundResults(UserModel):
    """The results of one voting round: how each job ended, and the votes."""

    schema_version: FormatVersion = FORMAT_VERSION
    round: Count
    dispatches: list[DispatchResult] = Field(default_factory=list)
    votes_by_finding: dict[str, dict[str, Vote]] = Field(default_factory=dict)
    """The votes, by finding id and then by worker."""


class CriticCandidate(UserModel):
    """A finding that the critic says the other workers missed."""

    candidate_id: Text
    summary: Text
    category: str = "bug"
    ticket_ids: list[str] = Field(default_factory=list)
    origin_evidence: str = ""
    evidence_artifacts: list[EvidenceArtifact] = Field(default_factory=list)


class CriticResults(UserModel):
    """The critic's answer: the candidates that it proposes."""

    schema_version: FormatVersion = FORMAT_VERSION
    task_key: str
    mode: Literal["coverage"] = "coverage"
    provider: str
    terminal_status: str
    duration_ms: Count | None = None
    candidates: list[CriticCandidate]


class Gap(CriticCandidate):
    """A candidate from the critic, with the other workers' votes on it."""

    votes: dict[str, Vote] = Field(default_factory=dict)
    """The votes, by worker."""


class CriticBatch(UserModel):
    """The results of the vote on the critic's candidates."""

    schema_version: FormatVersion = FORMAT_VERSION
    task_key: str
    mode: Literal["coverage"] = "coverage"
    provider: str
    model_execution_value: str | None = None
    dispatches: list[DispatchResult] = Field(default_factory=list)
    gaps: list[Gap]


class CastVote(UserModel):
    """A vote as it is counted, with its round and its worker."""

    round: int
    """The round is 0 for a vote on a critic's gap."""
    worker: str
    verdict: CountedVerdict
    disagree_basis: DisagreeBasis | None = None
    explanation: Text


class VotedFinding(GroupedFinding):
    """A finding, with the votes on it so far."""

    votes: list[CastVote]
    """Every vote that was asked for, by round and then by worker."""
    candidate_id: Text | None = None
    """The id that the critic gave it, if it came from the critic."""


class ConvergedFinding(VotedFinding):
    """A finding after the last round, with the classification that its votes give it."""

    classification: Classification
    refuted: bool
    """Whether it is `worker-unique` and a counted vote gave counter-evidence."""
    supporters: list[str]
    opponents: list[str]
    independent_support: int
    """The smallest number of model families that the supporters can belong to."""


class RejectedGap(CriticCandidate):
    """A candidate from the critic that the vote did not accept."""

    votes: list[CastVote]


class RoundRecord(UserModel):
    """A summary of one finished voting round."""

    round: Count
    input_queue_size: int
    resolved_count: int
    carried_forward_count: int
    dispatches: list[DispatchResult]


class CriticRecord(UserModel):
    """The critic of a run, and how the jobs that voted on its candidates ended."""

    provider: str
    model_execution_value: str | None = None
    dispatches: list[DispatchResult]


class WorkState(UserModel):
    """The state of the convergence engine between two steps.

    The queue and the classifications are not stored, because they follow from the votes.
    """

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
    """The output of the convergence engine: every finding, classified."""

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
    """Whether voting stopped while a round was still due, as when the budget was spent."""
