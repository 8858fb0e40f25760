"""The document of a review, and the header, verdict and coverage that every report has."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from okstra.contracts.findings import REVIEW_TASK
from okstra.contracts.report import Report
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    CodeBlock,
    Details,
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
    page_only,
)
from okstra.render.markdown import unfolded_size
from okstra.review.report import history
from okstra.review.report.caveats import caveats, path_list
from okstra.review.report.debrief import debrief, findings_proof
from okstra.review.report.findings import (
    MOST_BYTES_UNFOLDED,
    MOST_SHOWN_OPEN,
    findings,
    findings_by_standing,
    findings_table,
)
from okstra.review.report.jobs import jobs, rounds, workers
from okstra.review.report.view import ReportView
from okstra.util.text import cut_at_word

STYLE_SHEET = Path(__file__).with_name("review.css")
LONGEST_TITLE = 140


def lay_out(report: Report) -> Document:
    view = ReportView(report)
    lead = [*verdict(view), *_questions(view), coverage(view, "inset")]
    card = Section(view.words("heading.verdict"), "verdict", lead, "card padded")
    opening = [findings_table(view), caveats(view), card]
    closing = [*history.sections(view), debrief(view, findings_proof(view)), *_run_sections(view)]
    frame = document(view, [*opening, *closing])
    taken = unfolded_size([*frame.header, *frame.blocks, Paragraph(frame.footer)])
    sections = [*findings_by_standing(view, MOST_BYTES_UNFOLDED - taken), *closing]
    return replace(frame, blocks=[*opening, Nav(sections), *sections])


def document(view: ReportView, blocks: Sequence[Block], *style_sheets: Path) -> Document:
    """`blocks`, between the header and the footer of a report."""
    meta, words = view.report.meta, view.words
    facts = [f"{meta.created_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"]
    if meta.change:
        facts += [] if view.is_of_a_change else [view.change()]
        facts.append(words("meta.changed", count=len(meta.changed_files)))
    facts.append(words("meta.run", run=meta.run_id))
    title = view.title()
    header: list[Block]
    if view.is_of_a_change:
        header = [
            page_only(Paragraph(dotted("okstra", meta.project_name), "kicker")),
            Heading(1, title, "subject"),
            Paragraph(None if meta.task == REVIEW_TASK else _task_in_brief(meta.task)),
            Paragraph(dotted(Either(markdown=meta.project_name), *facts), "quiet"),
        ]
    else:
        header = [
            Heading(1, dotted(Either(page="okstra"), title), "kicker"),
            Paragraph(_task_in_brief(meta.task), "subject"),
            Paragraph(dotted(*facts), "quiet"),
        ]
    footer = words("meta.footer", version=meta.okstra_version)
    if view.report.translation and view.report.translation.passages:
        footer += " " + words("translation.footer")
    sheets = [STYLE_SHEET, *style_sheets]
    return Document(title, view.language, header, blocks, footer, sheets)


def analysis(view: ReportView) -> list[Block]:
    """The findings and how they came about, for a report that is mainly about something else."""
    sections = [*findings(view), *_run_sections(view)]
    return [debrief(view, findings_proof(view)), Nav(sections), *sections]


def _run_sections(view: ReportView) -> list[Block]:
    """The sections on how the run went, which Markdown folds away."""
    run = [workers(view), rounds(view), jobs(view), task_in_full(view)]
    return [page_only(*run), Only("markdown", [Details(view.words("heading.run"), run)])]


def verdict(view: ReportView) -> list[Block]:
    """The conclusion, who wrote it, and whatever else the report writer added."""
    report, words = view.report, view.words
    card, cause, start = report.verdict_card, report.error_analysis, report.improvement_discovery
    writer = words("meta.written-by", worker=card.written_by) if card.written_by else None
    blocks: list[Block] = [
        Paragraph(card.final_conclusion, "conclusion"),
        Paragraph(writer, "quiet"),
        Paragraph(view.baseline()),
        Paragraph(history.since_last(view)),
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
    excluded: list[Block] = [
        Fold(Span(why, "quiet"), [path_list(paths)], is_open=True)
        if len(paths) <= MOST_SHOWN_OPEN
        else Details(f"{why}: {len(paths):,}", [path_list(paths)], is_telling=True)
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
    return cut_at_word(task.strip().partition("\n")[0].lstrip("# "), LONGEST_TITLE)
