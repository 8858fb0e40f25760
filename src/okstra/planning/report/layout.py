"""The document of a plan: its gate, what to do next, its chapters, and the analysis behind it."""

import re
from dataclasses import replace
from pathlib import Path

from okstra.contracts.clarification import Clarification
from okstra.contracts.report import Report
from okstra.planning.report.analysis import statements
from okstra.planning.report.chapters import chapters, split_title
from okstra.planning.report.entries import entry, entry_list, headline, labelled
from okstra.planning.report.next_steps import NextSteps
from okstra.planning.report.verification import VoteBlocks
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    CodeBlock,
    Document,
    Nav,
    Only,
    Paragraph,
    Section,
    badge,
    bold,
    page_only,
)
from okstra.render.i18n import Words
from okstra.review.report import layout as review
from okstra.review.report.caveats import caveats
from okstra.review.report.debrief import debrief, findings_proof
from okstra.review.report.jobs import jobs, workers
from okstra.review.report.view import ReportView

STYLE_SHEET = Path(__file__).with_name("plan.css")
FRONT_MATTER = "---\napproved: false\nimplementation-option:\n---"
"""It is always this. `okstra approve` rewrites the two lines in the file."""

_READ_BY_PROGRAMS = re.compile(
    r"^(gate result|approved|implementation-option) *:|\n(#|---)", re.IGNORECASE | re.MULTILINE
)


def lay_out(report: Report) -> Document:
    view = ReportView(report)
    report, plan = view.report, view.report.implementation_planning
    assert plan, "a planning run that made no plan is laid out as a review"
    words = view.words
    steps = NextSteps(report, plan, words)
    votes = VoteBlocks(plan.plan_body_verification, steps, words)
    gate = [
        Paragraph(bold(f"Gate result: {plan.plan_body_verification.gate_result}"), "result"),
        votes.mismatch(),
        *review.verdict(view),
        page_only(votes.tally()),
    ]
    body = chapters(plan, view.original.implementation_planning or plan, votes, words)
    heading, analysis = _analysis(view, is_brief=votes.is_brief)
    blocks = [
        Box(gate, f"card padded gate {steps.gate.result}", "verdict"),
        _next_steps(steps, words),
        caveats(view),
        Nav([*body, heading]),
        *body,
        _answers(report, words),
        review.coverage(view),
        heading,
        *analysis,
    ]
    document = review.document(view, blocks, STYLE_SHEET)
    return replace(document, front_matter=FRONT_MATTER, reserved=_READ_BY_PROGRAMS)


def _analysis(view: ReportView, *, is_brief: bool) -> tuple[Block, list[Block]]:
    """The section that opens the analysis behind the plan, and the blocks that follow it."""
    title = view.words("part.analysis")
    if not is_brief:
        return page_only(Section(title, "analysis", [])), review.analysis(view)
    told = statements(view)
    see_page = Only("markdown", [Paragraph(view.words("plan.see-page"))])
    return page_only(Section(title, "analysis", [*told, see_page]), unless=told), [
        debrief(view, findings_proof(view)),
        page_only(workers(view), jobs(view)),
        review.task_in_full(view),
    ]


def _next_steps(steps: NextSteps, words: Words) -> Block:
    blocks: list[Block] = []
    for question in steps.open:
        command = CodeBlock(steps.answer_command(question), "command")
        blocks += [Bullets([_question(question, words)], "entries"), command]
    for advice in steps.advice():
        blocks += [Paragraph(advice.text), CodeBlock(advice.command, "command")]
    title = words("part.open-questions" if steps.open else "part.next")
    return Section(title, "next", blocks, "card padded")


def _answers(report: Report, words: Words) -> Block:
    closed = [_question(q, words) for q in report.clarification_items if q.status != "open"]
    return Section(words("part.answers"), "answers", [entry_list(closed)]) if closed else None


def _question(question: Clarification, words: Words) -> Block:
    if question.status != "open":
        tag = badge(words(f"question.{question.status}"), question.status)
    elif question.blocks_approval:
        tag = badge(words("plan.blocks"), "blocks")
    else:
        tag = badge(words("plan.optional"))
    facts = [
        ("raised-from", ", ".join([*question.plan_item_ids, *question.finding_ids])),
        ("answer", question.user_input),
    ]
    if question.status == "resolved" and not question.user_input:
        why = "no-objection" if question.plan_item_ids else "item-gone"
        facts.append(("closed", words(f"plan.{why}")))
    title, body = split_title(question.question)
    return entry(headline(title, tag, item_id=question.id), body, labelled("field", facts, words))
