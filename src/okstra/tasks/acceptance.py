"""Whether an answer is what its job expects. If not, the attempt fails and is retried."""

from okstra.contracts.findings import Expectation
from okstra.review.answers.analysis import read_analysis
from okstra.review.answers.conclusions import read_conclusion
from okstra.review.answers.plan_analysis import read_plan_analysis
from okstra.review.answers.sarif import with_item_ids
from okstra.review.answers.votes import read_votes
from okstra.review.rules.provenance import identifiers_missing
from okstra.workflow.answers import InvalidAnswer

MAX_ANSWER_CHARACTERS = 4 * 2**20
_FAULTS_QUOTED = 8


def accept(expectation: Expectation, answer: str, *, strict: bool = True) -> str:
    """The answer as it is to be kept, with an id for each finding so that a report can cite it.

    `strict` is false in a run of workflow version 1, as for `read_analysis`.
    """
    if expectation.kind == "sarif":
        return with_item_ids(answer)
    if expectation.kind == "work":
        return answer  # The work is in the files, and no fault of the answer can undo it.
    if len(answer) > MAX_ANSWER_CHARACTERS:
        raise InvalidAnswer(f"the answer is longer than {MAX_ANSWER_CHARACTERS:,} characters")
    if expectation.kind in ("analysis", "plan-analysis"):
        is_for_a_plan = expectation.kind == "plan-analysis"
        read = read_plan_analysis(answer) if is_for_a_plan else read_analysis(answer, strict=strict)
        ids = [finding.id for finding in read.findings]
        if identifiers_missing(ids, answer):
            return f"{answer.rstrip()}\n\nokstra numbered these findings: {', '.join(ids)}\n"
    elif expectation.kind == "conclusion":
        read_conclusion(answer)
    elif expectation.kind == "plan":
        from okstra.planning.answers.draft import read_draft  # Only now: most runs plan nothing.

        read_draft(answer, expectation.task, expectation.asked, expectation.requirements)
    elif expectation.kind == "plan-votes":
        from okstra.planning.answers.votes import read_plan_votes

        _refuse_any(read_plan_votes(answer, expectation.items).faults)
    else:
        _refuse_any(read_votes(answer, expectation.items).faults)
    return answer


def _refuse_any(faults: list[str]) -> None:
    if faults:
        more = len(faults) - _FAULTS_QUOTED
        rest = [f"and {more} more"] if more > 0 else []
        raise InvalidAnswer("; ".join([*faults[:_FAULTS_QUOTED], *rest]))
