"""The document of a receipt: its outcome, what to do next, and then the evidence for it."""

from collections.abc import Iterator
from pathlib import Path

from okstra.contracts.goal import Choice
from okstra.contracts.receipt import CriterionResult, Receipt, ReleaseHandoff, VerifiedCommit
from okstra.contracts.report import Report
from okstra.implementation.report.canary import canary_chapter
from okstra.implementation.report.candidates import candidates_chapter
from okstra.implementation.report.checks import check_list, on_head, short_commit
from okstra.implementation.report.fixes import passes_chapter, proofs_chapter
from okstra.implementation.report.outcome import next_step, outcome_section
from okstra.implementation.report.proof import proof_facts
from okstra.implementation.report.stages import card, stage_name, stages_chapter
from okstra.planning.report import layout as planning
from okstra.planning.report.entries import Facts, entry_list, headline, labelled, literal
from okstra.render.document import (
    Block,
    Box,
    Code,
    CodeBlock,
    Column,
    Document,
    Inline,
    Nav,
    Paragraph,
    Prose,
    Section,
    Table,
    badge,
    bold,
    page_only,
)
from okstra.render.i18n import Words
from okstra.review.report import layout as review
from okstra.review.report.caveats import caveats
from okstra.review.report.debrief import cost_table, debrief
from okstra.review.report.findings import findings
from okstra.review.report.jobs import jobs, rounds, workers
from okstra.review.report.view import ReportView

STYLE_SHEET = Path(__file__).with_name("receipt.css")


def lay_out(report: Report) -> Document:
    view = ReportView(report)
    report, proven = view.report, view.report.proven
    assert proven, "only a report with a receipt is laid out as one"
    words = view.words
    advice = next_step(proven, report.meta.run_id, words)
    command: list[Block] = [Paragraph(advice.text), CodeBlock(advice.command, "command")]
    sections = [
        *(
            Section(words(f"receipt.{name}"), f"receipt-{name}", blocks)
            for name, blocks in _chapters(view, proven)
            if blocks
        ),
        page_only(review.coverage(view), *findings(view), unless=report.final_verification),
        *([workers(view), rounds(view)] if report.final_verification else []),
        jobs(view) if report.execution_status else page_only(cost_table(view)),
        debrief(view, proof_facts(view, proven)),
    ]
    blocks = [
        outcome_section(view, proven),
        Section(words("part.next"), "next", command, "card padded"),
        caveats(view),
        Nav(sections),
        *sections,
    ]
    return review.document(view, blocks, planning.STYLE_SHEET, STYLE_SHEET)


def _chapters(view: ReportView, proven: VerifiedCommit) -> Iterator[tuple[str, list[Block]]]:
    """The name and the blocks of each chapter. One without blocks is left out."""
    words = view.words
    if isinstance(proven, ReleaseHandoff):
        yield "risks", _texts(proven.open_risks) or [Paragraph(words("receipt.no-risks"), "quiet")]
        yield "pull-request", _pull_request(proven, words)
    yield "passes", passes_chapter(proven, words)
    yield "proofs", proofs_chapter(view, proven)
    yield "goal", _goal(proven, words)
    yield "criteria", [_criterion(view, result, proven) for result in proven.criteria]
    yield "evidence", _evidence(view, proven)
    if proven.base_evidence:
        yield "base-evidence", [check_list(view, proven.base_evidence, style="card")]
    yield "canary", canary_chapter(view, proven)
    if isinstance(proven, Receipt):
        yield "candidates", candidates_chapter(proven, words)
        yield "stages", stages_chapter(view, proven)
        choices = [_choice(choice, words) for choice in proven.choices]
        yield "choices", _table(["choice", "stage", "reason"], choices, words)
        access: list[list[Inline]] = [
            [words(f"access.{one.role}"), literal(one.provider), literal(one.access), one.reason]
            for one in proven.access
        ]
        yield "access", _table(["role", "provider", "access", "details"], access, words)
    commits: list[list[Inline]] = [[literal(short_commit(c.id)), c.subject] for c in proven.commits]
    yield "commits", _table(["commit", "subject"], commits, words)
    yield "notes", _texts(proven.notes)


def _texts(texts: list[str]) -> list[Block]:
    return [entry_list(map(Prose, texts))] if texts else []


def _table(names: list[str], rows: list[list[Inline]], words: Words) -> list[Block]:
    columns = [*map(Column, words.each("receipt-field", *names))]
    return [Table(columns, rows, "grid")] if rows else []


def _pull_request(handoff: ReleaseHandoff, words: Words) -> list[Block]:
    request, blocks = handoff.pull_request, list[Block]()
    for name, text in (("title", request.title), ("text", request.body.rstrip())):
        label = Paragraph(bold(words(f"receipt-field.{name}")), "kicker")
        blocks += [label, CodeBlock(text, "command")]
    return [Box(blocks, "card padded")]


def _goal(proven: VerifiedCommit, words: Words) -> list[Block]:
    goal = proven.goal
    scope = goal.write_scope
    facts: Facts = [
        ("scope", words("receipt.everything") if "." in scope else Code(scope)),
        ("checks", Code(goal.checks)),
        ("fingerprint", literal(proven.goal_fingerprint)),
    ]
    # The rest of a fix's objective repeats the findings, which its review has in full.
    objective = goal.objective.partition("\n\n")[0] if goal.findings else goal.objective
    return [Box([Prose(objective), labelled("receipt-field", facts, words)], "card padded")]


def _criterion(view: ReportView, result: CriterionResult, proven: VerifiedCommit) -> Block:
    state = "met" if result.met else "not-met"
    title = headline(result.text, badge(view.words(f"receipt.{state}"), state), item_id=result.id)
    return card(title, state, [], [check_list(view, result.evidence, proven.base_evidence)])


def _evidence(view: ReportView, proven: VerifiedCommit) -> list[Block]:
    """List the head's checks, unless the criteria show them all. A handoff always lists them."""
    if not (ran := on_head(proven)):
        return [Paragraph(view.words("receipt.no-checks"), "quiet")]
    shown = [evidence for result in proven.criteria for evidence in result.evidence]
    if isinstance(proven, ReleaseHandoff) or any(evidence not in shown for evidence in ran):
        return [check_list(view, ran, proven.base_evidence, "card")]
    return []


def _choice(choice: Choice, words: Words) -> list[Inline]:
    return [
        words(f"{'taken' if choice.taken else 'not-taken'}.{choice.choice}"),
        "—" if choice.stage is None else stage_name(choice.stage, words),
        choice.reason,
    ]
