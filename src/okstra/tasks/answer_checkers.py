"""The table of answer checkers. An answer that fails its check fails the attempt, which is retried.

Each checker raises `InvalidAnswer`, or returns the answer as it is to be kept. A workflow that asks
with `returns` needs none of them.
"""

from collections.abc import Callable

from okstra.ask.answers import read_answer
from okstra.contracts.findings import Analysis, Expectation
from okstra.review.answers.analysis import read_analysis
from okstra.review.answers.conclusions import read_conclusion
from okstra.review.answers.plan_analysis import read_plan_analysis
from okstra.review.answers.sarif import with_item_ids
from okstra.review.answers.votes import read_votes
from okstra.review.rules.provenance import identifiers_missing
from okstra.translation.answers import read_translations
from okstra.util.errors import InvalidAnswer
from okstra.workflow.answers import MAX_ANSWER_CHARACTERS

_FAULTS_QUOTED = 8


def accept(expectation: Expectation, answer: str, *, strict: bool = True) -> str:
    """Check an answer, and return it with an id for each finding so that a report can cite it.

    `strict` is false in a run of workflow version 1, which keeps its laxer reading of an analysis.
    """
    if expectation.kind == "sarif":
        return with_item_ids(answer)
    if expectation.kind == "work":
        return answer  # The work is in the files, and no fault of the answer can undo it.
    if len(answer) > MAX_ANSWER_CHARACTERS:
        raise InvalidAnswer(f"the answer is longer than {MAX_ANSWER_CHARACTERS:,} characters")
    if expectation.kind == "analysis":
        return _numbered(read_analysis(answer, strict=strict), answer)
    if expectation.kind == "plan-analysis":
        return _numbered(read_plan_analysis(answer), answer)
    if expectation.kind == "answer":
        return _numbered(read_answer(answer), answer)
    _CHECKERS[expectation.kind](answer, expectation)
    return answer


def _numbered(analysis: Analysis, answer: str) -> str:
    ids = [finding.id for finding in analysis.findings]
    if identifiers_missing(ids, answer):
        return f"{answer.rstrip()}\n\nokstra numbered these findings: {', '.join(ids)}\n"
    return answer


def _check_plan(answer: str, expected: Expectation) -> None:
    from okstra.planning.answers.draft import read_draft  # Imported late: most runs plan nothing.

    read_draft(answer, expected.task, expected.asked, expected.requirements)


def _check_plan_votes(answer: str, expected: Expectation) -> None:
    from okstra.planning.answers.votes import read_plan_votes

    _refuse_any(read_plan_votes(answer, expected.items).faults)


def _refuse_any(faults: list[str]) -> None:
    if faults:
        more = len(faults) - _FAULTS_QUOTED
        rest = [f"and {more} more"] if more > 0 else []
        raise InvalidAnswer("; ".join([*faults[:_FAULTS_QUOTED], *rest]))


_CHECKERS: dict[str, Callable[[str, Expectation], object]] = {
    "conclusion": lambda answer, _: read_conclusion(answer),
    "votes": lambda answer, expected: _refuse_any(read_votes(answer, expected.items).faults),
    "translation": lambda answer, _: read_translations(answer),
    "plan": _check_plan,
    "plan-votes": _check_plan_votes,
}
"""For the kinds of answer that are kept as they are."""
