"""The document of a review, and the header, verdict and coverage that every report has."""

from collections.abc import Sequence
from datetime import UTC
from pathlib import Path

from okstra.contracts.report import Report
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    CodeBlock,
    Document,
    Either,
    Fold,
    Heading,
    Nav,
    Only,
    Paragraph,
    Prose,
    Quote,
    Section,
    Span,
    badge,
    chips,
    dotted,
)
from okstra.review.report.caveats import caveats, path_list
from okstra.review.report.debrief import debrief, findings_proof
from okstra.review.report.findings import MOST_SHOWN_OPEN, findings
from okstra.review.report.jobs import jobs, rounds, workers
from okstra.review.report.view import ReportView
from okstra.util.text import one_line

STYLE_SHEET = Path(__file__).with_name("review.css")
LONGEST_TITLE = 140


def lay_out(report: Report) -> Document:
    view = ReportView(report)
    lead = [*verdict(view), *_questions(view), coverage(view, "inset")]
    card = Section(view.words("heading.verdict"), "verdict", lead, "card padded")
    return document(view, [caveats(view), card, *analysis(view)])


def document(view: ReportView, blocks: Sequence[Block], *style_sheets: Path) -> Document:
    """`blocks`, between the header and the footer of a report."""
    meta, words = view.report.meta, view.words
    title = f"{words(f'title.{meta.task_type}')}: {meta.project_name}"
    facts = [f"{meta.created_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"]
    if meta.change:
        kind = meta.change if meta.change in ("uncommitted", "staged", "commit") else "since"
        facts.append(words(f"meta.{kind}", base=meta.change, commit=(meta.head_commit or "")[:12]))
        facts.append(words("meta.changed", count=len(meta.changed_files)))
    header: list[Block] = [
        Heading(1, dotted(Either(page="okstra"), title), "kicker"),
        Paragraph(_task_in_brief(meta.task), "subject"),
        Paragraph(dotted(*facts, words("meta.run", run=meta.run_id)), "quiet"),
    ]
    footer = words("meta.footer", version=meta.okstra_version)
    sheets = [STYLE_SHEET, *style_sheets]
    return Document(title, meta.report_language, header, blocks, footer, sheets)


def analysis(view: ReportView) -> list[Block]:
    """All that follows a review's verdict."""
    sections = [*findings(view), workers(view), rounds(view), jobs(view), task_in_full(view)]
    return [debrief(view, findings_proof(view)), Nav(sections), *sections]


def verdict(view: ReportView) -> list[Block]:
    """The conclusion, who wrote it, and whatever else the report writer added."""
    report, words = view.report, view.words
    card, cause, start = report.verdict_card, report.error_analysis, report.improvement_discovery
    writer = words("meta.written-by", worker=card.written_by) if card.written_by else None
    blocks: list[Block] = [
        Paragraph(card.final_conclusion, "conclusion"),
        Paragraph(writer, "quiet"),
        Paragraph(view.baseline()),
    ]
    for name, text in (
        ("root-cause", cause.root_cause if cause else None),
        ("where-to-start", start.where_to_start if start else None),
    ):
        if text:
            blocks += [Heading(3, words(f"heading.{name}"), "kicker"), Prose(text)]
    return blocks


def _questions(view: ReportView) -> list[Block]:
    items = [
        Quote(
            chips(
                Span(asked.id, "id"),
                badge(view.words(f"question.{asked.status}"), is_bold=False),
                *(Span(finding_id, "id") for finding_id in asked.finding_ids),
            ),
            asked.question,
        )
        for asked in view.report.clarification_items
    ]
    return [Heading(3, view.words("heading.questions"), "kicker"), Bullets(items)] if items else []


def coverage(view: ReportView, style: str = "card padded") -> Block:
    if (counts := view.coverage_counts()) is None:
        return None
    excluded = [
        Fold(Span(why, "quiet"), [path_list(paths)], len(paths) <= MOST_SHOWN_OPEN)
        for why, paths in view.exclusions().items()
    ]
    blocks: list[Block] = [Paragraph(counts), Bullets(excluded)]
    return Section(view.words("heading.coverage"), "coverage", blocks, style)


def task_in_full(view: ReportView) -> Block:
    """The text of the task, unless the header has shown all of it."""
    task = view.report.meta.task.strip()
    if task == _task_in_brief(task):
        return None
    shown = [Only("markdown", [CodeBlock(task)]), Only("page", [Box([Prose(task)], "card padded")])]
    return Section(view.words("heading.task"), "task", shown)


def _task_in_brief(task: str) -> str:
    return one_line(task.strip().partition("\n")[0].lstrip("# "), LONGEST_TITLE)
