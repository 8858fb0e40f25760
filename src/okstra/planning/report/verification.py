"""The votes on a plan's items, and its repair, in plain words."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from okstra.contracts.plan_gate import ItemClass, PlanVerification, PlanVote, RepairGroup, VotedItem
from okstra.planning.rules.gate import classify, is_advisory
from okstra.render.entries import Entry, Fields, labelled
from okstra.render.i18n import Words

CLASSES: tuple[ItemClass, ...] = (
    "majority-disagree",
    "needs-reverify",
    "contested",
    "partial-consensus",
    "dissent-isolated",
    "full-consensus",
)
"""The worst first."""

Stance = Literal["agree", "supplement", "disagree", "advisory", "error"]

MARKS: dict[Stance, str] = {
    "agree": "✓",
    "supplement": "+",
    "disagree": "✗",
    "advisory": "!",
    "error": "?",
}


@dataclass(frozen=True)
class Ballot:
    worker: str
    stance: Stance
    label: str
    """Short enough for a cell."""
    facts: list[str]
    fields: Fields


@dataclass(frozen=True)
class Row:
    id: str
    subject: str
    item_class: ItemClass
    ballots: list[Ballot]
    repair_note: str | None

    def ballots_of(self, worker: str) -> list[Ballot]:
        return [ballot for ballot in self.ballots if ballot.worker == worker]

    @property
    def is_doubted(self) -> bool:
        return self.item_class != "full-consensus"

    @property
    def is_remarkable(self) -> bool:
        return bool(self.repair_note) or any(ballot.stance != "agree" for ballot in self.ballots)


class Verification:
    def __init__(self, verification: PlanVerification, words: Words) -> None:
        self._verification, self._words = verification, words
        self.rows = [self._row(item) for item in verification.plan_items]
        self.workers = [*dict.fromkeys(b.worker for row in self.rows for b in row.ballots)]
        self.classes = {row.id: row.item_class for row in self.rows}

    def tally(self) -> dict[ItemClass, int]:
        counts = Counter(row.item_class for row in self.rows)
        return {name: counts[name] for name in CLASSES if counts[name]}

    def in_detail(self) -> dict[str, list[Row]]:
        """The rows whose votes are worth reading, by the name of their heading."""
        doubted = [row for row in self.rows if row.is_doubted]
        groups = {
            "dissent": sorted(doubted, key=lambda row: CLASSES.index(row.item_class)),
            "remarks": [row for row in self.rows if row.is_remarkable and not row.is_doubted],
        }
        return {name: rows for name, rows in groups.items() if rows}

    def unremarkable(self) -> list[Row]:
        return [row for row in self.rows if not (row.is_doubted or row.is_remarkable)]

    def has_advice(self) -> bool:
        return any(ballot.stance == "advisory" for row in self.rows for ballot in row.ballots)

    def repairs(self) -> list[Entry]:
        """Each round, and then why there were no more."""
        verification, words = self._verification, self._words
        groups, reason = verification.self_fix_groups, verification.self_fix_stop_reason
        cause = verification.setback if verification.setback == "budget-spent" else reason
        ending = f"{words(f'repair.{cause}')} (`{reason}`)."
        if count := verification.self_fix_rounds_applied:
            ending = f"{words('repair.rounds', count=count)} {ending}"
        note = None if groups else verification.self_fix_note  # It only sums the groups up.
        return [*map(self._repair, groups), Entry(ending, body=note or "")]

    def _repair(self, group: RepairGroup) -> Entry:
        words = self._words
        title = words(
            "repair.failed" if group.planner_failed else "repair.round",
            round=group.round,
            sent=len(group.item_ids),
            resolved=group.resolved,
            new=group.new_defects,
        )
        if group.unverified:
            title += f", {words('repair.unverified', count=group.unverified)}"
        # Not the ids, which may since have passed to other items.
        sent = [("item", subject) for subject in group.subjects or group.item_ids]
        removed = [("removed", subject) for subject in group.removed]
        return Entry(title, fields=labelled("field", [*sent, *removed], words))

    def _row(self, item: VotedItem) -> Row:
        ballots = [self._ballot(item.id, vote) for vote in item.verdicts]
        return Row(item.id, item.subject, classify(item), ballots, item.self_fix_note)

    def _ballot(self, item_id: str, vote: PlanVote) -> Ballot:
        words, stance = self._words, _stance(item_id, vote)
        if stance == "error":
            # Its note is no counterexample, and its fixability means nothing.
            said = "\n".join(dict.fromkeys(filter(None, (vote.note, vote.explanation))))
            reason = labelled("field", [("explanation", said)], words)
            return Ballot(vote.worker, stance, words("ballot.error"), [], reason)
        label = vote.verdict + (f", {words('ballot.advisory')}" if stance == "advisory" else "")
        facts = []
        if kind := vote.verdict.partition("(")[2].rstrip(")"):
            facts.append(words(f"objection.{kind}"))
            if vote.fixability:
                facts.append(words(f"ballot.{vote.fixability}"))
        note = "note" if kind else "tried" if self._verification.workflow_version == 1 else "remark"
        fields = labelled("field", [(note, vote.note), ("explanation", vote.explanation)], words)
        return Ballot(vote.worker, stance, label, facts, fields)


def _stance(item_id: str, vote: PlanVote) -> Stance:
    match vote.verdict:
        case "AGREE":
            return "agree"
        case "SUPPLEMENT":
            return "supplement"
        case "verification-error":
            return "error"
    return "advisory" if is_advisory(item_id, vote) else "disagree"
