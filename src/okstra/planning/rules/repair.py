"""The rules of repair: which votes a changed plan keeps, what is voted on again, when to stop."""

from collections.abc import Collection, Sequence

from okstra.contracts.plan_gate import PlanItem, PlanVote, RepairGroup, StopReason, VotedItem
from okstra.contracts.planning import Plan
from okstra.planning.rules.gate import classify, is_planner_fixable, is_unproven_replacement
from okstra.planning.rules.items import extract, item_digest, kind_of
from okstra.planning.rules.lineage import moved_ids, successor_ids


def carry_votes(
    before: Sequence[VotedItem], items: Sequence[PlanItem], quorum: int | None = None
) -> list[VotedItem]:
    """Give each item the votes that its content had before the change. A new item has none."""
    by_digest = {old.digest: old for old in before}
    after = [
        old.model_copy(update={"id": item.id})
        if (old := by_digest.get(digest := item_digest(item)))
        else VotedItem(id=item.id, subject=item.subject, digest=digest, verdicts=[], quorum=quorum)
        for item in items
    ]
    successors = successor_ids(before, after)
    rejected = {successors.get(old.id): old.subject for old in defects(before)}
    rejected |= {
        successors.get(old.id): old.replaces or old.subject
        for old in filter(is_unproven_replacement, before)
    }
    for item in after:
        if item.digest not in by_digest:
            item.replaces = rejected.get(item.id)
    return after


def without_stale_votes(before: Sequence[VotedItem], after: Sequence[VotedItem]) -> list[VotedItem]:
    """Clear the votes on requirements and validations if a step changed, as they relied on it."""

    def work(items: Sequence[VotedItem]) -> list[str | None]:
        return [item.digest for item in items if kind_of(item.id) in ("Stage", "Step")]

    if work(before) == work(after):
        return list(after)
    return [
        item.model_copy(update={"verdicts": []})
        if kind_of(item.id) in ("Req", "Val") and classify(item) != "majority-disagree"
        else item
        for item in after
    ]


def due_for_a_vote(
    before: Sequence[VotedItem], after: Sequence[VotedItem], disputed: Collection[str]
) -> list[str]:
    """List the changed items, their neighbours, the unverified, and those that were `disputed`."""
    settled, moved = set(_surroundings(before)), moved_ids(before, after)
    again = {moved[item_id] for item_id in disputed if item_id in moved}
    return [
        item.id
        for item, place in zip(after, _surroundings(after), strict=True)
        if place not in settled or item.id in again or classify(item) == "needs-reverify"
    ]


def _surroundings(items: Sequence[VotedItem]) -> list[tuple[str | None, ...]]:
    digests = [None, *(item.digest for item in items), None]
    return list(zip(digests, digests[1:], digests[2:], strict=False))


def with_votes(item: VotedItem, cast: Sequence[PlanVote]) -> VotedItem:
    """Add a round's votes. A verifier that failed in this round keeps its earlier vote."""
    votes = {vote.worker: vote for vote in item.verdicts}
    votes |= {
        vote.worker: vote
        for vote in cast
        if vote.verdict != "verification-error"
        or vote.worker not in votes
        or (vote.is_unread_objection and not votes[vote.worker].verdict.startswith("DISAGREE"))
    }
    rounds = item.rounds + bool(item.verdicts)
    return item.model_copy(update={"verdicts": list(votes.values()), "rounds": rounds})


def defects(items: Sequence[VotedItem]) -> list[VotedItem]:
    return [item for item in items if classify(item) == "majority-disagree"]


def fixable(items: Sequence[VotedItem]) -> list[VotedItem]:
    return list(filter(is_planner_fixable, defects(items)))


def removed_rows(before: Plan, after: Plan) -> list[str]:
    """List the subject of each row that is gone, even from an item that still has other rows."""
    old, new = (carry_votes([], extract(plan)) for plan in (before, after))
    successors = successor_ids(old, new)
    return [row.subject for row in old if row.id not in successors]


def weigh_repair(
    number: int,
    before: Sequence[VotedItem],
    after: Sequence[VotedItem],
    removed: list[str],
    *,
    planner_failed: bool,
) -> RepairGroup:
    """Count what one round of repair resolved, broke and left unverified."""
    sent, successors = fixable(before), successor_ids(before, after)
    left = {item.id for item in defects(after)}
    unproven = {item.id for item in after if is_unproven_replacement(item)}
    outcomes = [successors.get(item.id) for item in sent]
    return RepairGroup(
        round=number,
        item_ids=[item.id for item in sent],
        subjects=[item.subject for item in sent],
        resolved=sum(heir not in left and heir not in unproven for heir in outcomes),
        new_defects=len(left - {successors.get(item.id) for item in defects(before)}),
        unverified=sum(heir in unproven for heir in outcomes),
        removed=removed,
        planner_failed=planner_failed,
    )


def why_stop(group: RepairGroup, items: Sequence[VotedItem], *, is_last: bool) -> StopReason | None:
    """Return the reason to stop repairing, or None if another round is worth its cost."""
    if group.resolved <= group.new_defects:
        return "no-progress"
    if fixable(items):
        return "max-rounds" if is_last else None
    is_clean = group.resolved == len(group.item_ids) and not group.new_defects
    return "all-resolved" if is_clean else "no-progress"
