"""The few lines that the terminal shows of a review, and the frame that every feature's share.

Every line starts with okstra's own text, so that a worker cannot forge one.
"""

from okstra.contracts.report import Finding, Report
from okstra.render.excerpts import place
from okstra.review.report import history
from okstra.review.report.caveats import notices
from okstra.review.report.debrief import findings_proof, measures
from okstra.review.report.outline import FoldedFinding, by_standing, shown_citation
from okstra.review.report.view import ReportView
from okstra.review.rules.regrouping import share_said_by
from okstra.util.text import cut_at_word, join_limited, one_line

TOP_FINDINGS = 5
FILES_NAMED = 3


def terminal_summary(report: Report) -> str:
    view = ReportView(report)
    body = [verdict_lines(view), top_findings(view) or _try_ask(view), history.terminal_lines(view)]
    return framed(view, body, findings_proof(view))


def framed(view: ReportView, body: list[list[str]], proof: list[str]) -> str:
    """The paragraphs of `body`, after the caveats and before the coverage and the measures."""
    last = [
        f"{label:<6} {one_line('; '.join(facts), 600)}"
        for label, facts in measures(view, proof).items()
    ]
    paragraphs = (_caveats(view), *body, _coverage(view), last)
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def verdict_lines(view: ReportView) -> list[str]:
    conclusion = cut_at_word(view.report.verdict_card.final_conclusion, 900)
    lines = [f"{view.words('heading.verdict')}: {conclusion}"]
    return [*lines, *map(one_line, filter(None, [view.baseline(), history.since_last(view)]))]


def _try_ask(view: ReportView) -> list[str]:
    """A task that is about no change and finds nothing may have been meant as a question."""
    report = view.report
    has_heard = any(member.answered for member in report.roster)
    is_fruitless = has_heard and not (
        report.findings or report.dismissed_findings or report.meta.change
    )
    return [view.words("conclusion.try-ask")] if is_fruitless else []


def _caveats(view: ReportView) -> list[str]:
    words, lines = view.words, []
    for notice in notices(view.report, words):
        details = [*map(view.failure, notice.jobs), *notice.files[:FILES_NAMED]]
        if len(notice.files) > FILES_NAMED:
            details.append(words("finding.more", count=len(notice.files) - FILES_NAMED))
        lines += [f"! {one_line(notice.text)}", *(f"  - {one_line(text)}" for text in details)]
    return lines


def _coverage(view: ReportView) -> list[str]:
    if (counts := view.coverage_counts()) is None:
        return []
    excluded = (
        f"  {why}: {join_limited(paths, FILES_NAMED)}" for why, paths in view.exclusions().items()
    )
    return [f"{view.words('heading.coverage')}: {counts}", *excluded]


def top_findings(view: ReportView) -> list[str]:
    report, words = view.report, view.words
    groups = [group for standing in by_standing(report) for group in standing.groups]
    top = [group for group in groups if not group.lead.is_outvoted][:TOP_FINDINGS]
    if not top:
        return []
    lines = [line for group in top for line in _group(view, group)]
    if rest := len(report.findings) - sum(len(group.findings) for group in top):
        lines.append(f"  {words('finding.rest', count=rest)}")
    return [words("heading.top"), *lines]


def _group(view: ReportView, group: FoldedFinding) -> list[str]:
    finding, words = group.lead, view.words
    citation = shown_citation(finding)
    where = place(citation) if citation else words("finding.no-place")
    if group.repeats:
        where += " " + words("finding.more", count=len(group.repeats))
    facts = [
        words(f"severity.{finding.severity}"),
        words(f"standing.{finding.standing}"),
        *view.tags(finding).values(),
    ]
    label = one_line(finding.finding_id)
    also = (words("finding.also", summary=text) for text in _other_symptoms(view, finding)[:2])
    return [
        f"  {label}  {cut_at_word(finding.title or finding.summary, 160)}",
        *(f"  {' ' * len(label)}  {cut_at_word(text, 160)}" for text in also),
        f"  {' ' * len(label)}  {', '.join(facts)} · {where}",
    ]


def _other_symptoms(view: ReportView, finding: Finding) -> list[str]:
    """What an agent reported, and the headline of the finding that it went into leaves out."""
    said = (item.summary for item in finding.source_items if item.worker not in view.analysers)
    return [text for text in dict.fromkeys(said) if share_said_by(finding.summary, text) < 0.5]
