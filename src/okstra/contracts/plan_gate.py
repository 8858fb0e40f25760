"""The items of a plan, the votes on them, and what the gate and the user make of those."""

from typing import Any, Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Timestamp
from okstra.contracts.convergence import DispatchResult
from okstra.contracts.fields import Count, PositiveCount, UserModel
from okstra.contracts.planning import Plan

PlanVerdict = Literal[
    "AGREE",
    "SUPPLEMENT",
    "DISAGREE(a)",
    "DISAGREE(b)",
    "DISAGREE(c)",
    "DISAGREE(d)",
    "DISAGREE(e)",
    "DISAGREE(f)",
    "DISAGREE(g)",
    "verification-error",
]
Fixability = Literal["planner-fixable", "needs-user-input"]
ItemClass = Literal[
    "needs-reverify",
    "majority-disagree",
    "full-consensus",
    "dissent-isolated",
    "partial-consensus",
    "contested",
]
GateResult = Literal[
    "passed", "passed-with-dissent", "blocked-by-disagreement", "aborted-non-result"
]
GateCause = Literal["majority-disagree", "coverage-gap", "non-result"]
StopReason = Literal["not-attempted", "all-resolved", "no-progress", "max-rounds"]
Setback = Literal["budget-spent", "replan-failed", "repair-failed", "votes-failed"]
PromptSection = Literal["rules", "findings", "plan", "questions", "defects"]


class PlanItem(UserModel):
    id: str
    subject: str
    payload: dict[str, Any]


class PlanQueue(UserModel):
    """What `plan-items extract` writes."""

    schema_version: FormatVersion = FORMAT_VERSION
    items: list[PlanItem]


class PlanVote(UserModel):
    worker: str
    verdict: PlanVerdict = Field(
        description="AGREE, SUPPLEMENT, DISAGREE(a) to DISAGREE(g), or verification-error"
    )
    fixability: Fixability | None = Field(
        default=None, description='"planner-fixable" or "needs-user-input"'
    )
    note: str = ""
    """A counterexample, or something that the executor should know."""
    explanation: str = ""
    is_unread_objection: bool = False
    """For an error: the verifier disagreed, in a form that could not be read."""


class VotedItem(UserModel):
    id: str
    subject: str
    digest: str | None = None
    """Of the subject and payload that were voted on."""
    rounds: PositiveCount = 1
    """In how many rounds it was voted on, unchanged."""
    verdicts: list[PlanVote]
    quorum: PositiveCount | None = None
    """How many votes it takes to verify it. None in workflow version 1."""
    replaces: str | None = None
    """The subject of the rejected item whose place it took."""
    self_fix_note: str | None = None


class RepairGroup(UserModel):
    """The items that one round of repair was asked to mend, by the ids that they had then."""

    round: PositiveCount
    item_ids: list[str]
    subjects: list[str] = Field(default_factory=list)
    resolved: Count = 0
    new_defects: Count = 0
    unverified: Count = 0
    """Changed, with too few votes to tell whether that mended them."""
    removed: list[str] = Field(default_factory=list)
    """The subject of each item that is gone, whether or not it was sent back."""
    planner_failed: bool = False


class PlanVerification(UserModel):
    workflow_version: PositiveCount = 1
    """Says how the plan was split into items."""
    gate_result: GateResult
    gate_blocked_by: list[GateCause] = Field(default_factory=list)
    round_count: Count = 1
    plan_items: list[VotedItem]
    self_fix_note: str | None = None
    self_fix_groups: list[RepairGroup] = Field(default_factory=list)
    self_fix_rounds_applied: Count = 0
    self_fix_stop_reason: StopReason = "not-attempted"
    setback: Setback | None = None
    """Work that was due and is not done, which `okstra resume` can still do."""
    too_long_for_a_prompt: list[PromptSection] = Field(default_factory=list)
    """What some worker was not shown, but was told to read from a file."""


class VerifiedPlan(Plan):
    """`implementationPlanning` in a report's data."""

    plan_body_verification: PlanVerification


class PlanRound(UserModel):
    round: PositiveCount
    asked: list[str] = Field(default_factory=list)
    """The ids of the items that were put to a vote."""
    dispatches: list[DispatchResult] = Field(default_factory=list)
    plan_items: list[VotedItem] = Field(default_factory=list)
    """Every item as it stood after this round."""
    gate_result: GateResult | None = None


class PlanHistory(UserModel):
    """`state/plan-body-verification-<s>.json`."""

    schema_version: FormatVersion = FORMAT_VERSION
    round_history: list[PlanRound]


class Approval(UserModel):
    """`final-report-<s>.approval.json`: the plan that was approved."""

    schema_version: FormatVersion = FORMAT_VERSION
    plan_digest: str
    markdown_digest: str
    """Of the text below the front matter."""
    implementation_option: str
    accepted_unverified: list[str] = Field(default_factory=list)
    approved_at: Timestamp
