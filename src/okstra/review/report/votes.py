"""The votes on findings: each with its reason, and all of them as a matrix."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal

from okstra.contracts.convergence import CastVote, CountedVerdict
from okstra.contracts.report import Finding, ReportedVote
from okstra.render.document import (
    Block,
    Column,
    Either,
    Hyperlink,
    Inline,
    Join,
    Mark,
    Paragraph,
    Quote,
    Section,
    Span,
    Table,
    badge,
    bold,
    page_only,
    parenthesized,
    quiet,
    spaced,
)
from okstra.review.report.outline import FoldedFinding, StandingGroups
from okstra.review.report.view import ReportView

Stance = Literal["found", "silent"] | CountedVerdict

MARKS: dict[Stance, str] = {
    "found": "●",
    "agree": "✓",
    "supplement": "+",
    "disagree": "✗",
    "verification-error": "?",
    "silent": "·",
}


def stance(finding: Finding, worker: str) -> Stance:
    """Where a worker stands on a finding: by its latest valid vote, as in the count."""
    latest: Stance = "silent"
    for vote in sorted(finding.votes, key=lambda vote: vote.round):
        if vote.worker == worker and (vote.verdict != "verification-error" or latest == "silent"):
            latest = vote.verdict
    is_finder = any(source.worker == worker for source in finding.source_items)
    return "found" if is_finder and latest != "disagree" else latest


def voice(view: ReportView, worker: str, taken: Stance, facts: Inline, text: str) -> Quote:
    """What a worker said of a finding. Markdown needs no mark, as `facts` name the stance."""
    return Quote(spaced(Either(page=_mark(view, taken)), bold(worker), quiet(facts)), text)


def vote(view: ReportView, cast: CastVote) -> Quote:
    words = view.words
    facts = [
        words(f"stance.{cast.verdict}"),
        words(f"vote.{cast.disagree_basis}") if cast.disagree_basis else None,
        words("vote.round", round=cast.round) if cast.round else None,
    ]
    raw = cast.raw_answer_path if isinstance(cast, ReportedVote) else None
    link = parenthesized(view.file_link("raw-answer", raw)) if raw else None
    return voice(view, cast.worker, cast.verdict, spaced(Join(facts, ", "), link), cast.explanation)


def legend(marks: Iterable[Mark]) -> Block:
    explained = (Span(spaced(mark, mark.meaning)) for mark in marks)
    return page_only(Paragraph(spaced(*explained), "legend quiet"))


def vote_matrix(view: ReportView, standings: list[StandingGroups]) -> Block:
    """A table of who stands where on each finding. Only the page has it."""
    report, words = view.report, view.words
    # The critic is not on the roster, but may have found something.
    finders = (source.worker for finding in report.findings for source in finding.source_items)
    workers = [*dict.fromkeys([*(member.worker_id for member in report.roster), *finders])]
    rows: list[list[Inline] | str] = []
    for standing in standings:
        rows.append(words(f"standing.{standing.standing}").capitalize())
        rows += [row for group in standing.groups for row in _rows(view, group, workers)]
    columns = [Column(words("column.finding"), "headline"), *(Column(w, "cell") for w in workers)]
    blocks = [legend(_mark(view, taken) for taken in MARKS), Table(columns, rows)]
    return page_only(Section(words("heading.matrix"), "matrix", blocks))


def _rows(view: ReportView, group: FoldedFinding, workers: list[str]) -> Iterator[list[Inline]]:
    """Findings of a group share a row if every worker took the same stance on them."""
    alike: dict[tuple[Stance, ...], list[Finding]] = defaultdict(list)
    for finding in group.findings:
        alike[tuple(stance(finding, worker) for worker in workers)].append(finding)
    for stances, (first, *rest) in alike.items():
        headline = spaced(
            Hyperlink(Span(first.finding_id, "id"), f"#{first.finding_id}"),
            badge(view.words("finding.more", count=len(rest))) if rest else None,
            Span(first.headline, "optional"),
        )
        yield [headline, *(_mark(view, taken) for taken in stances)]


def _mark(view: ReportView, taken: Stance) -> Mark:
    return Mark(MARKS[taken], taken, view.words(f"stance.{taken}"))
