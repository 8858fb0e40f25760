"""The verification of a plan: its items, the votes on them, the gate's result and the approval."""

from typing import Any, Literal

from pydantic import Field

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Timestamp, is_none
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
    """One part of a plan that is voted on by itself, such as a step or a rollback."""

    id: str
    subject: str
    payload: dict[str, Any]


class PlanQueue(UserModel):
    """The items of a plan, as `plan-items extract` writes them."""

    schema_version: FormatVersion = FORMAT_VERSION
    items: list[PlanItem]


class PlanVote(UserModel):
    """One verifier's vote on one item of a plan."""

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
    """For an error, whether the verifier disagreed in a form that could not be parsed."""


class VotedItem(UserModel):
    """An item of a plan, with the votes on it."""

    id: str
    subject: str
    digest: str | None = None
    """The digest of the subject and payload that were voted on."""
    rounds: PositiveCount = 1
    """The number of rounds in which it was voted on without having changed."""
    verdicts: list[PlanVote]
    quorum: PositiveCount | None = None
    """The number of votes that it takes to verify it. It is None in workflow version 1."""
    replaces: str | None = None
    """The subject of the rejected item whose place it took."""
    self_fix_note: str | None = None


class RepairGroup(UserModel):
    """One round of repair: the items sent back to the planner, by the ids that they had then."""

    round: PositiveCount
    item_ids: list[str]
    subjects: list[str] = Field(default_factory=list)
    resolved: Count = 0
    new_defects: Count = 0
    unverified: Count = 0
    """How many items were changed, but got too few votes to tell whether that fixed them."""
    removed: list[str] = Field(default_factory=list)
    """The subject of each item that is gone, whether or not it was sent back."""
    planner_failed: bool = False


class PlanVerification(UserModel):
    """The outcome of verifying a plan: the gate's result, the votes and the repairs."""

    workflow_version: PositiveCount = 1
    """The version decides how the plan was split into items."""
    gate_result: GateResult
    gate_blocked_by: list[GateCause] = Field(default_factory=list)
    round_count: Count = 1
    plan_items: list[VotedItem]
    self_fix_note: str | None = None
    self_fix_groups: list[RepairGroup] = Field(default_factory=list)
    self_fix_rounds_applied: Count = 0
    self_fix_stop_reason: StopReason = "not-attempted"
    setback: Setback | None = None
    """Why some work that was due is not done. `okstra resume` can still do it."""
    too_long_for_a_prompt: list[PromptSection] = Field(default_factory=list)
    """The sections that some worker had to read from a file, as they did not fit its prompt."""


class VerifiedPlan(Plan):
    """A plan with its verification. It is `implementationPlanning` in a report's data."""

    plan_body_verification: PlanVerification


class PlanRound(UserModel):
    """One round of voting on a plan."""

    round: PositiveCount
    asked: list[str] = Field(default_factory=list)
    """The ids of the items that were put to a vote."""
    dispatches: list[DispatchResult] = Field(default_factory=list)
    plan_items: list[VotedItem] = Field(default_factory=list)
    """Every item as it stood after this round."""
    gate_result: GateResult | None = None


class PlanHistory(UserModel):
    """Every round of voting on a plan, stored as `state/plan-body-verification-<s>.json`."""

    schema_version: FormatVersion = FORMAT_VERSION
    round_history: list[PlanRound]


class Approval(UserModel):
    """The user's approval of a plan, stored as `final-report-<s>.approval.json`."""

    schema_version: FormatVersion = FORMAT_VERSION
    plan_digest: str
    markdown_digest: str
    """The digest of the Markdown report below its front matter."""
    implementation_option: str
    accepted_unverified: list[str] = Field(default_factory=list)
    approved_at: Timestamp
    user_said: str | None = Field(default=None, exclude_if=is_none)
    """Set if an agent passed the approval on: the user's words, as that agent gave them."""
