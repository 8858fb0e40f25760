"""The document of an answer: the answer, the claims that it rests on, and what is disputed."""

from okstra.ask.report.conclusion import answer_marks, assessment, marks, sides
from okstra.contracts.report import Report, Statement
from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Details,
    Document,
    Only,
    Paragraph,
    Prose,
    Section,
    Span,
    badge,
    chips,
    dotted,
    page_only,
    quiet,
)
from okstra.review.report import layout as review
from okstra.review.report.caveats import caveats
from okstra.review.report.debrief import debrief, findings_proof
from okstra.review.report.finding_entry import cited_code
from okstra.review.report.jobs import jobs
from okstra.review.report.view import ReportView
from okstra.review.report.votes import vote


def lay_out(report: Report) -> Document:
    view = ReportView(report)
    report, no_part = view.report, Paragraph(view.words("ask.no-part"), "quiet")
    has_own_text = report.answer and report.answer.source
    blocks = [
        _answer(view),
        caveats(view),
        _section(view, "claims", report.answer.claims if report.answer and has_own_text else []),
        _section(view, "disputed", report.disputed, no_part),
        _section(view, "others", report.other_answers),
        debrief(view, findings_proof(view)),
        review.task_in_full(view),
        page_only(jobs(view)),
        Only("markdown", [Details(view.words("heading.run"), [jobs(view)])]),
    ]
    return review.document(view, blocks)


def _answer(view: ReportView) -> Block:
    words, blocks = view.words, list[Block]()
    trust = assessment(view.report, words)
    if answer := view.report.answer:
        tone = "agree" if answer.is_verified and answer.is_cited else "medium"
        labels = [badge(mark, tone) for mark in answer_marks(answer, words)]
        if answer.source:
            blocks = [Box([Prose(answer.text)], "conclusion"), *_proof(view, answer.source, labels)]
        else:
            blocks = [
                *(_statement(view, claim) for claim in answer.claims),
                Paragraph(chips(*labels)),
            ]
    return Section(words("ask.answer"), "answer", [*blocks, Paragraph(trust)], "card padded")


def _section(view: ReportView, name: str, said: list[Statement], lead: Block = None) -> Block:
    blocks = [lead, *(_statement(view, each) for each in said)]
    return Section(view.words(f"ask.{name}"), name, blocks, count=len(said)) if said else None


def _statement(view: ReportView, said: Statement) -> Block:
    tone = "agree" if said.standing == "confirmed" else "medium" if said.stands else "flagged"
    labels = [badge(mark, tone) for mark in marks(said, view.words)]
    return Box([Prose(said.text), *_proof(view, said, labels)], "card padded")


def _proof(view: ReportView, said: Statement, labels: list[Span]) -> list[Block]:
    """The cited code and the votes. Votes are folded away unless one of them is against it."""
    facts = Paragraph(chips(*labels, quiet(dotted(*sides(said, view.words)))))
    votes = Bullets([vote(view, cast) for cast in said.votes], "voices") if said.votes else None
    return [
        facts,
        *(cited_code(view, citation) for citation in said.citations),
        votes if said.opponents or not votes else Details(view.words("ask.votes"), [votes]),
    ]
