"""What the planner was told, by kind: facts, constraints, risks and options."""

from collections import defaultdict
from collections.abc import Iterator

from okstra.contracts.report import Finding
from okstra.planning.report.entries import entry, entry_list, headline, labelled
from okstra.render.document import Block, Code, FieldValue, Heading, badge, page_only
from okstra.render.excerpts import place
from okstra.review.report.outline import shown_citation
from okstra.review.report.view import ReportView

_KINDS = ("fact", "constraint", "risk", "option")
_WITH_SEVERITY = ("risk", "other")
_VOTE_LABELS = {"supplement": "added", "disagree": "objected"}


def statements(view: ReportView) -> list[Block]:
    """Markdown has one line for each. The page adds its evidence, and what voters said."""
    words, by_kind = view.words, defaultdict(list)
    for finding in view.report.findings:
        kind = finding.category if finding.category in _KINDS else "other"
        tags = view.tag_badges(finding)
        if kind in _WITH_SEVERITY:
            tags.append(view.severity(finding.severity))
        if finding.standing != "confirmed":
            tags.append(badge(words(f"standing.{finding.standing}"), finding.standing))
        title, citation = finding.summary, shown_citation(finding)
        if citation and citation.verified:
            title += f" ({place(citation)})"
        details = page_only(labelled("field", [*_details(finding)], words))
        by_kind[kind].append(entry(headline(title, *tags, item_id=finding.finding_id), "", details))
    blocks: list[Block] = []
    for kind in (*_KINDS, "other"):
        if kind in by_kind:
            blocks += [Heading(3, words(f"statement.{kind}"), "part"), entry_list(by_kind[kind])]
    return blocks


def _details(finding: Finding) -> Iterator[tuple[str, FieldValue]]:
    sources = finding.source_items
    for summary in dict.fromkeys(s.summary for s in sources if s.summary != finding.summary):
        yield "also-stated", summary
    for evidence in dict.fromkeys(source.evidence for source in sources):
        yield "evidence", evidence
    yield "cites", Code([place(citation) for citation in finding.citations if citation.verified])
    for vote in finding.votes:
        if label := _VOTE_LABELS.get(vote.verdict):
            yield label, f"{vote.worker}: {vote.explanation}"
