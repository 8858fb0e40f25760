"""The gate of a plan: decides from the votes and the coverage whether it may be approved."""

from collections.abc import Sequence
from typing import NamedTuple

from okstra.contracts.clarification import Clarification
from okstra.contracts.plan_gate import GateCause, GateResult, ItemClass, PlanVote, VotedItem
from okstra.contracts.planning import Requirement
from okstra.planning.rules.items import kind_of

CONTESTED_FROM_ROUND = 2


class Gate(NamedTuple):
    """The gate's result for a plan, with its causes and the items that are responsible."""

    result: GateResult
    blocked_by: list[GateCause]
    blocking_items: list[str]
    """The `majority-disagree` items, and the item of each coverage row that blocks."""
    unverified_items: list[str]
    """The `needs-reverify` items."""

    @property
    def passes(self) -> bool:
        return not self.blocked_by


def decide_gate(
    items: Sequence[VotedItem],
    coverage: Sequence[Requirement],
    clarifications: Sequence[Clarification],
) -> Gate:
    classes = [(item.id, classify(item)) for item in items]
    refused = [name for name, standing in classes if standing == "majority-disagree"]
    unverified = [name for name, standing in classes if standing == "needs-reverify"]
    gaps = _coverage_gaps(coverage, clarifications, set(refused))
    blocking = list(dict.fromkeys([*refused, *gaps]))
    if not any(map(_valid_votes, items)):
        return Gate("aborted-non-result", ["non-result"], blocking, unverified)
    if blocking:
        found: dict[GateCause, list[str]] = {"majority-disagree": refused, "coverage-gap": gaps}
        causes = [cause for cause, names in found.items() if names]
        return Gate("blocked-by-disagreement", causes, blocking, unverified)
    is_unanimous = all(standing == "full-consensus" for _, standing in classes)
    return Gate("passed" if is_unanimous else "passed-with-dissent", [], [], unverified)


def classify(item: VotedItem) -> ItemClass:
    """Classify one item by its votes. An item with too few valid votes is `needs-reverify`."""
    votes = _valid_votes(item)
    dissent = [vote for vote in votes if _disagrees(vote)]
    is_decided = any(_is_decisive(item.id, vote) for vote in dissent)
    advisory = sum(is_advisory(item.id, vote) for vote in dissent)
    tally, against = len(votes) - advisory, len(dissent) - advisory
    if item.quorum is None:  # Workflow version 1, where one vote could pass an item, even a no.
        is_short = not votes or (len(votes) == 1 and is_decided)
        is_refused = is_decided or (tally >= 2 and 2 * against > tally)
    else:
        # Advice alone verifies only a rollback. Beside agreement, it must not hold an item back.
        advice_counts = is_decided or kind_of(item.id) == "Rb" or (tally > 0 and not against)
        is_short = (len(votes) if advice_counts else tally) < item.quorum
        is_refused = is_decided or 2 * against > tally
    if is_refused and not is_short:
        return "majority-disagree"
    if is_short or any(vote.is_unread_objection for vote in item.verdicts):
        return "needs-reverify"
    if not dissent:
        return "full-consensus"
    if len(dissent) == 1:
        return "dissent-isolated"
    return "contested" if item.rounds >= CONTESTED_FROM_ROUND else "partial-consensus"


def quorum_of(agents: int, workflow_version: int) -> int | None:
    """Return how many votes an item needs.

    It is two wherever the roster has two agents, because a lone voter may be the planner itself.
    """
    return None if workflow_version == 1 else max(1, min(2, agents))


def is_unproven_replacement(item: VotedItem) -> bool:
    """Whether an objection went away only because nobody could vote on the change."""
    return item.replaces is not None and classify(item) == "needs-reverify"


def is_advisory(item_id: str, vote: PlanVote) -> bool:
    """Whether a vote is only advice, which is shown as dissent but is not counted."""
    return vote.verdict == "DISAGREE(d)" or (_disagrees(vote) and kind_of(item_id) == "Rb")


def dissenters(item: VotedItem) -> list[PlanVote]:
    """Return the votes against an item that are counted."""
    return [v for v in _valid_votes(item) if _disagrees(v) and not is_advisory(item.id, v)]


def is_planner_fixable(item: VotedItem) -> bool:
    against = dissenters(item)
    return 2 * sum(vote.fixability == "planner-fixable" for vote in against) > len(against)


def _disagrees(vote: PlanVote) -> bool:
    return vote.verdict.startswith("DISAGREE")


def _is_decisive(item_id: str, vote: PlanVote) -> bool:
    if vote.verdict == "DISAGREE(a)":
        return kind_of(item_id) not in ("Var", "Rb")
    return (vote.verdict, kind_of(item_id)) in (("DISAGREE(f)", "Req"), ("DISAGREE(g)", "Step"))


def _valid_votes(item: VotedItem) -> list[PlanVote]:
    """Return one vote for each worker. Of several, the gravest counts, so that none is hidden."""

    def gravity(vote: PlanVote) -> tuple[bool, ...]:
        return (
            _is_decisive(item.id, vote),
            _disagrees(vote),
            not is_advisory(item.id, vote),
            vote.fixability != "planner-fixable",
        )

    by_worker: dict[str, PlanVote] = {}
    for vote in item.verdicts:
        if vote.verdict != "verification-error":
            earlier = by_worker.get(vote.worker)
            by_worker[vote.worker] = max(earlier, vote, key=gravity) if earlier else vote
    return list(by_worker.values())


def _coverage_gaps(
    coverage: Sequence[Requirement], clarifications: Sequence[Clarification], refused: set[str]
) -> list[str]:
    # A row that waits for a question about a refused item is that same defect, seen twice.
    echoes = {question.id for question in clarifications if refused & set(question.plan_item_ids)}
    return [
        f"P-Req-{number}"
        for number, row in enumerate(coverage, 1)
        if row.status == "gap" or (row.blocked_by and row.blocked_by not in echoes)
    ]
