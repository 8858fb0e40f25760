"""What the planner was told, by kind: facts, constraints, risks and options."""

from collections import defaultdict
from collections.abc import Iterator

from okstra.contracts.report import Finding, Report
from okstra.planning.report.outline import Part
from okstra.render.entries import Code, Entry, Value, labelled
from okstra.render.excerpts import place
from okstra.render.i18n import Words
from okstra.review.report.finding_text import Phrases
from okstra.review.report.outline import main_citation

_KINDS = ("fact", "constraint", "risk", "option")
_WITH_SEVERITY = ("risk", "other")
_VOTE_LABELS = {"supplement": "added", "disagree": "objected"}


def analysis_parts(report: Report, words: Words, *, in_full: bool) -> list[Part]:
    """Each statement is one line, or `in_full` also has its evidence and what voters said."""
    phrases, by_kind = Phrases(report, words), defaultdict(list)
    for finding in report.findings:
        kind = finding.category if finding.category in _KINDS else "other"
        tags = phrases.tags(finding)
        if kind in _WITH_SEVERITY:
            tags[finding.severity] = words(f"severity.{finding.severity}")
        if finding.standing != "confirmed":
            tags[finding.standing] = words(f"standing.{finding.standing}")
        title, citation = finding.summary, main_citation(finding)
        if citation and citation.verified and not in_full:
            title += f" ({place(citation)})"
        fields = labelled("field", list(_details(finding)), words) if in_full else []
        by_kind[kind].append(Entry(title, finding.finding_id, tags=tags, fields=fields))
    return [
        Part(Entry(words(f"statement.{kind}")), by_kind[kind])
        for kind in (*_KINDS, "other")
        if kind in by_kind
    ]


def _details(finding: Finding) -> Iterator[tuple[str, Value]]:
    sources = finding.source_items
    for summary in dict.fromkeys(s.summary for s in sources if s.summary != finding.summary):
        yield "also-stated", summary
    for evidence in dict.fromkeys(source.evidence for source in sources):
        yield "evidence", evidence
    yield "cites", Code([place(citation) for citation in finding.citations if citation.verified])
    for vote in finding.votes:
        if label := _VOTE_LABELS.get(vote.verdict):
            yield label, f"{vote.worker}: {vote.explanation}"
