"""The chapter of a plan that shows the votes on its items, and the rounds of repair."""

from collections import Counter
from typing import Literal

from okstra.contracts.plan_gate import ItemClass, PlanVerification, PlanVote, RepairGroup, VotedItem
from okstra.planning.report.entries import entry, entry_list, labelled
from okstra.planning.report.next_steps import NextSteps, named
from okstra.planning.rules.gate import classify, is_advisory
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Code,
    Column,
    Either,
    Fold,
    Heading,
    Hyperlink,
    Inline,
    Join,
    KeyLine,
    Mark,
    Paragraph,
    Span,
    Table,
    badge,
    bold,
    chips,
    dotted,
    page_only,
    quiet,
    spaced,
)
from okstra.render.i18n import Words
from okstra.review.report import votes

CLASSES: tuple[ItemClass, ...] = (
    "majority-disagree",
    "needs-reverify",
    "contested",
    "partial-consensus",
    "dissent-isolated",
    "full-consensus",
)
"""The worst comes first."""

Stance = Literal["agree", "supplement", "disagree", "advisory", "error"]

MARKS: dict[Stance, str] = {
    "agree": "✓",
    "supplement": "+",
    "disagree": "✗",
    "advisory": "!",
    "error": "?",
}


class VoteBlocks:
    """The blocks that tell how a plan's items were voted on, and what its gate made of that."""

    def __init__(self, declared: PlanVerification, steps: NextSteps, words: Words) -> None:
        self._declared, self._steps, self._words = declared, steps, words
        self._items = [(item, classify(item)) for item in declared.plan_items]
        self.classes = {item.id: item_class for item, item_class in self._items}
        # A plan of workflow version 1 keeps the Markdown that its user may have approved by hand.
        self.is_brief = declared.workflow_version > 1

    def mismatch(self) -> Block:
        """A warning, if the gate result in the data is not the one that the votes give."""
        if (result := self._steps.gate.result) == self._declared.gate_result:
            return None
        return Paragraph(f"⚠ {self._words('gate.mismatch', result=result)}", "warning")

    def tally(self) -> Block:
        counts = Counter(item_class for _, item_class in self._items)
        badges = (
            badge(f"{self._words(f'item-class.{name}')}: {counts[name]:,}", name, is_bold=False)
            for name in CLASSES
            if counts[name]
        )
        return Paragraph(
            chips(*(Hyperlink(each, "#plan-verification") for each in badges)), "tally"
        )

    def chapter(self) -> list[Block]:
        declared, words = self._declared, self._words
        dissent, remarks, held = self._by_interest()
        cast = [(item, vote) for item in declared.plan_items for vote in item.verdicts]
        workers = [*dict.fromkeys(vote.worker for _, vote in cast)]
        has_advice = any(_stance(item, vote) == "advisory" for item, vote in cast)
        tells_repairs = not self.is_brief or declared.self_fix_groups or not self._steps.gate.passes
        verifiers = words("gate.verifiers", names=", ".join(workers)) if self.is_brief else None
        fold = Fold(f"{words('part.held')} ({len(held):,})", [self._voted(held)], False, "repeats")
        return [
            self._gate(),
            self._part("dissent", self._voted(dissent)) if dissent else None,
            self._part("remarks", self._voted(remarks)) if remarks else None,
            Paragraph(words("ballot.advice") if has_advice else None, "quiet"),
            page_only(self._part("repairs", self._repairs()), unless=tells_repairs),
            Paragraph(verifiers, "quiet"),
            # Brief Markdown has shown every vote but a plain AGREE above.
            page_only(self._part("votes", self._table(workers)), unless=not self.is_brief),
            votes.legend(self._legend_mark(stance) for stance in MARKS),
            page_only(fold) if held else None,
        ]

    def _part(self, name: str, block: Block) -> Block:
        return Box([Heading(3, self._words(f"part.{name}"), "part"), block])

    def _gate(self) -> Block:
        gate, words = self._steps.gate, self._words
        listed = {"blocking": gate.blocking_items, "unverified": gate.unverified_items}
        facts = [
            words("gate.rounds", count=self._declared.round_count),
            *(words(f"gate.{name}", ids=named(ids, words)) for name, ids in listed.items() if ids),
            *self._steps.warnings(),
        ]
        result = KeyLine(f"Gate result: {self._declared.gate_result}", "result")
        blocks = [result, self.mismatch(), Paragraph(" ".join(facts)), self.tally()]
        return Box(blocks, f"card padded gate {gate.result}")

    def _by_interest(self) -> tuple[list[VotedItem], list[VotedItem], list[VotedItem]]:
        """The items in doubt, the worst first; those that drew a remark; and all the others."""
        dissent: list[VotedItem] = []
        remarks: list[VotedItem] = []
        held: list[VotedItem] = []
        for item, item_class in sorted(self._items, key=lambda pair: CLASSES.index(pair[1])):
            if item_class != "full-consensus":
                dissent.append(item)
            elif item.self_fix_note or any(vote.verdict != "AGREE" for vote in item.verdicts):
                remarks.append(item)
            else:
                held.append(item)
        return dissent, remarks, held

    def _voted(self, items: list[VotedItem]) -> Block:
        cards = []
        for item in items:
            title = chips(spaced(bold(item.id, "id"), item.subject), self._class_of(item))
            blocks: list[Block] = [
                Paragraph(title, "title"),
                labelled("field", [("repair", item.self_fix_note)], self._words),
                Bullets([self._ballot(item, vote) for vote in item.verdicts], "voices"),
            ]
            cards.append(Box(blocks, f"card finding voted {classify(item)}", f"votes-{item.id}"))
        return Bullets(cards)

    def _class_of(self, item: VotedItem) -> Inline:
        """Markdown has the name that programs look for, and the page has it in words."""
        name = classify(item)
        return Either(
            Code([name]), Span(self._words(f"item-class.{name}"), f"tag {name}", hint=name)
        )

    def _ballot(self, item: VotedItem, vote: PlanVote) -> Block:
        words, stance, facts = self._words, _stance(item, vote), []
        if kind := vote.verdict.partition("(")[2].rstrip(")"):
            facts.append(words(f"objection.{kind}"))
            if vote.fixability:
                facts.append(words(f"ballot.{vote.fixability}"))
        note = "note" if kind else "remark" if self.is_brief else "tried"
        said = [(note, vote.note), ("explanation", vote.explanation)]
        if stance == "error":  # Its note is no counterexample, so it joins the explanation.
            reasons = dict.fromkeys(filter(None, (vote.note, vote.explanation)))
            said = [("explanation", "\n".join(reasons))]
        line = spaced(bold(vote.worker), quiet(dotted(self._verdict(item, vote), *facts)))
        is_told = not self.is_brief or stance != "agree"
        return Box([Paragraph(line), page_only(labelled("field", said, words), unless=is_told)])

    def _mark(self, item: VotedItem, vote: PlanVote) -> Mark:
        stance = _stance(item, vote)
        label = self._words("ballot.error") if stance == "error" else vote.verdict
        label += f", {self._words('ballot.advisory')}" if stance == "advisory" else ""
        return Mark(MARKS[stance], stance, label)

    def _legend_mark(self, stance: Stance) -> Mark:
        table = "ballot" if stance in ("advisory", "error") else "stance"
        return Mark(MARKS[stance], stance, self._words(f"{table}.{stance}"))

    def _verdict(self, item: VotedItem, vote: PlanVote) -> Inline:
        stance, mark = _stance(item, vote), self._mark(item, vote)
        if stance == "error":  # It must not look like a vote.
            return spaced(Either(page=mark), Span(mark.meaning, emphasis="italic"))
        verdict = spaced(mark, mark.meaning)
        return bold(verdict) if stance == "disagree" else verdict

    def _table(self, workers: list[str]) -> Block:
        item_label, class_label = self._words.each("field", "item", "class")
        columns = [Column(item_label, "headline"), Column(class_label)]
        rows: list[list[Inline]] = [
            [
                spaced(
                    Hyperlink(bold(item.id, "id"), f"#votes-{item.id}"),
                    Span(item.subject, "optional"),
                ),
                self._class_of(item),
                *(self._cell(item, worker) for worker in workers),
            ]
            for item in self._declared.plan_items
        ]
        return Table([*columns, *(Column(worker, "cell") for worker in workers)], rows, "ballots")

    def _cell(self, item: VotedItem, worker: str) -> Inline:
        if not (cast := [vote for vote in item.verdicts if vote.worker == worker]):
            return Either("—", Mark(votes.MARKS["silent"], "silent", self._words("stance.silent")))
        return Join([Either(self._verdict(item, v), self._mark(item, v)) for v in cast], ", ", " ")

    def _repairs(self) -> Block:
        """Each round, and then why there were no more."""
        declared, words = self._declared, self._words
        groups, reason = declared.self_fix_groups, declared.self_fix_stop_reason
        cause = declared.setback if declared.setback == "budget-spent" else reason
        ending = f"{words(f'repair.{cause}')} (`{reason}`)."
        if count := declared.self_fix_rounds_applied:
            ending = f"{words('repair.rounds', count=count)} {ending}"
        note = None if groups else declared.self_fix_note  # It only sums the groups up.
        return entry_list([*map(self._repair, groups), entry(ending, note or "")])

    def _repair(self, group: RepairGroup) -> Block:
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
        # Subjects are shown rather than ids, which may since have passed to other items.
        sent = [("item", subject) for subject in group.subjects or group.item_ids]
        removed = [("removed", subject) for subject in group.removed]
        return entry(title, "", labelled("field", [*sent, *removed], words))


def _stance(item: VotedItem, vote: PlanVote) -> Stance:
    match vote.verdict:
        case "AGREE":
            return "agree"
        case "SUPPLEMENT":
            return "supplement"
        case "verification-error":
            return "error"
    return "advisory" if is_advisory(item.id, vote) else "disagree"
