"""The plan's part of a Markdown report."""

import re
import textwrap
from collections.abc import Iterable

from okstra.planning.report.outline import Chapter
from okstra.planning.report.verification import MARKS, Ballot, Row
from okstra.planning.report.view import PlanView
from okstra.render.entries import Entry, labelled
from okstra.render.entries_markdown import EntryBlocks, tickets
from okstra.render.graph.mermaid import flowchart
from okstra.render.i18n import Words
from okstra.render.links import Links
from okstra.render.markdown_text import Blocks, bullet, bullets, fenced, table, text

FRONT_MATTER = "---\napproved: false\nimplementation-option:\n---"
"""Always this. `okstra approve` rewrites the two lines in the file."""

_LOOKS_LIKE_OURS = re.compile(
    r"^(gate result|approved|implementation-option) *:|\n(#|---)", re.IGNORECASE | re.MULTILINE
)


def without_forgeries(blocks: Iterable[str]) -> Blocks:
    """Programs read a plan by how its lines start. Markdown ignores an indent of one space."""
    for block in blocks:
        yield textwrap.indent(block, " ") if _LOOKS_LIKE_OURS.search(block) else block


class PlanBlocks:
    """What a planner or a verifier wrote is never at the start of a line here."""

    def __init__(self, view: PlanView, words: Words, links: Links) -> None:
        self._view, self._words = view, words
        self._show = EntryBlocks(words, links)

    def gate(self) -> Blocks:
        yield f"**Gate result: {self._view.declared.gate_result}**"
        yield from self._mismatch()

    def next_steps(self) -> Blocks:
        yield f"## {self._view.next_heading()}"
        for question, command in self._view.open_questions():
            yield from (bullet(self._show.entry(question)), fenced(command))
        for advice in self._view.steps.advice():
            yield from (text(advice.text), fenced(advice.command))

    def body(self) -> Blocks:
        for chapter in self._view.chapters:
            yield f"## {self._words(f'chapter.{chapter.name}')}"
            if chapter.name == "stage-map" and self._view.shows_graph:
                yield flowchart(self._view.graph, self._words)
            if chapter.name == "verification":
                yield from self._verification()
            else:
                yield from self._chapter(chapter)
        if answers := self._view.answers():
            yield from (f"## {self._words('part.answers')}", self._entries(answers))

    def analysis(self) -> Blocks:
        """One line for each statement that the planner was given."""
        if parts := self._view.analysis(in_full=False):
            yield f"## {self._words('part.analysis')}"
            yield from self._chapter(Chapter("analysis", parts=parts))
            yield self._words("plan.see-page")

    def _chapter(self, chapter: Chapter) -> Blocks:
        if chapter.is_empty:
            yield self._words("plan.none")
        if chapter.table:
            yield self._show.table(chapter.table)
        yield self._entries(chapter.entries)
        for part in chapter.parts:
            heading = part.heading
            title = " ".join([text(heading.title), *tickets(heading)])
            yield f"### {self._show.title(heading) if heading.id else title}"
            yield bullets(
                [*map(self._show.entry, part.entries), *self._show.fields(heading.fields)]
            )

    def _entries(self, entries: list[Entry]) -> str:
        return bullets(map(self._show.entry, entries))

    def _mismatch(self) -> Blocks:
        if mismatch := self._view.mismatch():
            yield f"⚠ {mismatch}"

    def _verification(self) -> Blocks:
        view, votes, words = self._view, self._view.verification, self._words
        yield f"Gate result: {view.declared.gate_result}"
        yield from self._mismatch()
        yield text(" ".join(view.gate_facts()))
        yield " · ".join(f"{words(f'item-class.{c}')}: {n:,}" for c, n in votes.tally().items())
        for name, rows in votes.in_detail().items():
            yield from (f"### {words(f'part.{name}')}", bullets(map(self._voices, rows)))
        if votes.has_advice():
            yield words("ballot.advice")
        if not view.is_brief or view.declared.self_fix_groups or not view.steps.gate.passes:
            yield from (f"### {words('part.repairs')}", self._entries(votes.repairs()))
        if view.is_brief:  # Every vote but a plain AGREE has been shown above.
            yield text(words("gate.verifiers", names=", ".join(votes.workers)))
        else:
            yield f"### {words('part.votes')}"
            head = [*words.each("field", "item", "class"), *map(text, votes.workers)]
            yield table(head, map(self._cells, votes.rows))

    def _voices(self, row: Row) -> str:
        fields = labelled("field", [("repair", row.repair_note)], self._words)
        title = f"**{text(row.id)}** {text(row.subject)} · `{row.item_class}`"
        details = [*self._show.fields(fields), *map(self._voice, row.ballots)]
        return "\n".join([title, *map(bullet, details)])

    def _voice(self, ballot: Ballot) -> str:
        line = " · ".join([f"**{text(ballot.worker)}** {_verdict(ballot)}", *ballot.facts])
        is_plain = self._view.is_brief and ballot.stance == "agree"
        return self._show.nested(line, "", [] if is_plain else ballot.fields)

    def _cells(self, row: Row) -> list[str]:
        votes = (
            ", ".join(map(_verdict, row.ballots_of(worker))) or "—"
            for worker in self._view.verification.workers
        )
        return [f"**{text(row.id)}** {text(row.subject)}", f"`{row.item_class}`", *votes]


def _verdict(ballot: Ballot) -> str:
    if ballot.stance == "error":
        return f"*{ballot.label}*"
    verdict = f"{MARKS[ballot.stance]} {ballot.label}"
    return f"**{verdict}**" if ballot.stance == "disagree" else verdict
