"""The parts of a review on what came before it: fixed and carried findings, and dismissed ones."""

from okstra.contracts.report import DismissedFinding, Finding
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Code,
    Details,
    Paragraph,
    Section,
    Span,
    badge,
    chips,
)
from okstra.review.report.outline import shown_citation
from okstra.review.report.view import ReportView
from okstra.util.text import cut_at_word, one_line

_MOST_UNFOLDED = 3
_MOST_LINES = 5
_LONGEST_TEXT = 200


def since_last(view: ReportView) -> str | None:
    """One sentence on what has become of the last review's findings."""
    report = view.report
    if report.meta.since_last is None:
        return None
    carried = sum(finding.carried is not None for finding in report.findings)
    return view.words(
        "history.counts",
        run=report.meta.since_last.run_id,
        new=len(report.findings) - carried,
        open=carried,
        fixed=len(report.fixed_findings),
    )


def sections(view: ReportView) -> list[Block]:
    report = view.report
    return [
        _section(view, "fixed", [_fixed(view, finding) for finding in report.fixed_findings]),
        _section(view, "dismissed", [_dismissed(view, each) for each in report.dismissed_findings]),
    ]


def terminal_lines(view: ReportView) -> list[str]:
    report, words = view.report, view.words
    fixed = [f"{one_line(each.finding_id)}  {each.headline}" for each in report.fixed_findings]
    listed: dict[str, list[str]] = {"fixed": fixed, "dismissed": [], "added": []}
    for entry in report.dismissed_findings:
        listed["added" if entry.added_by_change else "dismissed"].append(
            f"{one_line(entry.dismissal_id)}  {cut_at_word(entry.summary, 80)} "
            f"({cut_at_word(entry.reason, 80)})"
        )
    lines = []
    for name, texts in listed.items():
        lines += [words(f"history.{name}")] if texts else []
        lines += [f"  {text}" for text in texts[:_MOST_LINES]]
        if len(texts) > _MOST_LINES:
            lines.append(f"  {words('finding.more', count=len(texts) - _MOST_LINES)}")
    return lines


def _section(view: ReportView, name: str, items: list[Block]) -> Block:
    listed: Block = Bullets(items, "card rows")
    if len(items) > _MOST_UNFOLDED:
        listed = Details(view.words("finding.details"), [listed])
    title = view.words(f"history.{name}")
    return Section(title, name, [listed], count=len(items)) if items else None


def _fixed(view: ReportView, finding: Finding) -> Block:
    cited, carried = shown_citation(finding), finding.carried
    head = chips(
        Span(finding.finding_id, "id"),
        view.severity(finding.severity, is_bold=False),
        Code([cited.path], "place") if cited else None,
        finding.headline,
    )
    key = "rewritten" if carried and carried.basis == "rewritten" else "not-reported"
    why = (carried and carried.explanation) or view.words(f"history.{key}")
    return Box([Paragraph(head), Paragraph(cut_at_word(why, _LONGEST_TEXT), "quiet")])


def _dismissed(view: ReportView, entry: DismissedFinding) -> Block:
    words, line = view.words, f":{entry.line}" if entry.line else ""
    head = chips(
        Span(entry.dismissal_id, "id"),
        Span(entry.finding.finding_id, "id") if entry.finding else None,
        badge(words("history.not-honoured"), "flagged") if entry.added_by_change else None,
        Code([entry.path + line], "place") if entry.path else None,
        cut_at_word(entry.finding.summary if entry.finding else entry.summary, _LONGEST_TEXT),
    )
    reason = words("history.reason", reason=cut_at_word(entry.reason, _LONGEST_TEXT))
    return Box([Paragraph(head), Paragraph(reason, "quiet")])
