"""What the terminal shows of an answer: the answer first, and then what is disputed.

A worker's lines are indented, so that none of them can pass for one of okstra's.
"""

from okstra.ask.report.conclusion import answer_marks, assessment, marks, sides
from okstra.contracts.report import CheckedCitation, Report, Statement
from okstra.render.excerpts import place
from okstra.render.i18n import Words
from okstra.review.report.debrief import findings_proof
from okstra.review.report.summary import framed
from okstra.review.report.view import ReportView
from okstra.util.text import join_limited, one_line, printable

MOST_LISTED = 12
LONGEST_STATEMENT = 600


def terminal_summary(report: Report) -> str:
    view = ReportView(report)
    report, words = view.report, view.words
    lists = {
        "ask.claims": report.answer.claims if report.answer and report.answer.source else [],
        "ask.disputed": report.disputed,
        "ask.others": report.other_answers,
    }
    paragraphs = [
        _answer(report, words),
        *([words(title), *_listed(said, words)] for title, said in lists.items() if said),
    ]
    return "\n\n".join([*map("\n".join, paragraphs), framed(view, [], findings_proof(view))])


def _answer(report: Report, words: Words) -> list[str]:
    if (answer := report.answer) is None:
        return [assessment(report, words)]
    if said := answer.source:
        lines = [f"  {line}".rstrip() for line in printable(answer.text).splitlines()]
        lines += [f"  {_facts(said, words)}"] if said.citations or said.opponents else []
        lines += _objections(said)
    else:
        lines = [line for claim in answer.claims for line in _statement(claim, words)]
    title = f"{words('ask.answer')} ({', '.join(answer_marks(answer, words))})"
    return [title, *lines, "", assessment(report, words)]


def _listed(statements: list[Statement], words: Words) -> list[str]:
    lines = [line for said in statements[:MOST_LISTED] for line in _statement(said, words)]
    return [*lines, f"  {words('ask.more')}"] if len(statements) > MOST_LISTED else lines


def _statement(said: Statement, words: Words) -> list[str]:
    text = one_line(said.text, LONGEST_STATEMENT)
    return [f"  - {text}", f"    {_facts(said, words)}", *_objections(said)]


def _facts(said: Statement, words: Words) -> str:
    is_settled = said.standing == "confirmed" and not said.opponents and said.citations
    places = join_limited([_place(cited, words) for cited in said.citations], 4)
    facts = [", ".join(marks(said, words)), *([] if is_settled else sides(said, words)), places]
    return " · ".join(filter(None, facts))


def _objections(said: Statement) -> list[str]:
    """List the latest reason of each worker that opposes a statement."""
    reasons = {vote.worker: vote.explanation for vote in said.votes if vote.verdict == "disagree"}
    return [f"    {name}: {one_line(reasons[name])}" for name in said.opponents if name in reasons]


def _place(cited: CheckedCitation, words: Words) -> str:
    return f"{place(cited)} ({words(f'citation.{cited.fault}')})" if cited.fault else place(cited)
