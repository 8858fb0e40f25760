"""The few lines that `okstra run` prints."""

from okstra.contracts.report import Report
from okstra.implementation.report.summary import receipt_blocks
from okstra.planning.report.summary import plan_lines
from okstra.render.excerpts import place
from okstra.render.i18n import Words
from okstra.review.report.caveats import notices
from okstra.review.report.finding_text import Phrases
from okstra.review.report.outline import Group, is_outvoted, main_citation, sections
from okstra.tasks.debrief import debrief
from okstra.util.text import join_limited, one_line

TOP_FINDINGS = 5
FILES_NAMED = 3


def terminal_summary(report: Report) -> str:
    """Every line starts with okstra's own text, so a worker cannot forge one."""
    words = Words(report.meta.report_language)
    phrases = Phrases(report, words)
    measures = [
        f"{label:<6} {one_line('; '.join(facts), 600)}"
        for label, facts in debrief(report, words).items()
    ]
    blocks = (
        _caveats(report, words, phrases),
        *_body(report, words, phrases),
        _coverage(words, phrases),
        measures,
    )
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _body(report: Report, words: Words, phrases: Phrases) -> list[list[str]]:
    if report.proven:
        top = _top(report, words, phrases)
        return receipt_blocks(report.proven, report.meta.run_id, top, words)
    verdict = [f"{words('heading.verdict')}: {one_line(report.verdict_card.final_conclusion, 900)}"]
    if baseline := phrases.baseline():
        verdict.append(one_line(baseline))
    plan = report.implementation_planning
    return [verdict, plan_lines(report, plan, words) if plan else _top(report, words, phrases)]


def _caveats(report: Report, words: Words, phrases: Phrases) -> list[str]:
    lines = []
    for notice in notices(report, words):
        details = [*map(phrases.failure, notice.jobs), *notice.files[:FILES_NAMED]]
        if len(notice.files) > FILES_NAMED:
            details.append(words("finding.more", count=len(notice.files) - FILES_NAMED))
        lines += [f"! {one_line(notice.text)}", *(f"  - {one_line(text)}" for text in details)]
    return lines


def _coverage(words: Words, phrases: Phrases) -> list[str]:
    if (counts := phrases.coverage_counts()) is None:
        return []
    excluded = (
        f"  {why}: {join_limited(paths, FILES_NAMED)}"
        for why, paths in phrases.exclusions().items()
    )
    return [f"{words('heading.coverage')}: {counts}", *excluded]


def _top(report: Report, words: Words, phrases: Phrases) -> list[str]:
    groups = [group for section in sections(report) for group in section.groups]
    top = [group for group in groups if not is_outvoted(group.lead)][:TOP_FINDINGS]
    if not top:
        return []
    lines = [line for group in top for line in _group(group, words, phrases)]
    if rest := len(report.findings) - sum(len(group.findings) for group in top):
        lines.append(f"  {words('finding.rest', count=rest)}")
    return [words("heading.top"), *lines]


def _group(group: Group, words: Words, phrases: Phrases) -> list[str]:
    finding = group.lead
    citation = main_citation(finding)
    where = place(citation) if citation else words("finding.no-place")
    if group.repeats:
        where += " " + words("finding.more", count=len(group.repeats))
    facts = [
        words(f"severity.{finding.severity}"),
        words(f"standing.{finding.standing}"),
        *phrases.tags(finding).values(),
    ]
    label = one_line(finding.finding_id)
    also = (words("finding.also", summary=text) for text in phrases.other_symptoms(finding)[:2])
    return [
        f"  {label}  {one_line(finding.summary, 160)}",
        *(f"  {' ' * len(label)}  {one_line(text, 160)}" for text in also),
        f"  {' ' * len(label)}  {', '.join(facts)} · {where}",
    ]
