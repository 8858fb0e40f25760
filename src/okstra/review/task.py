"""The task type of a question or a review."""

from okstra.contracts.report import Report
from okstra.review.finish_report import write_up
from okstra.review.request import QuestionRequest
from okstra.review.rules.gate import gate_failures
from okstra.review.workflow import converge
from okstra.workflow.context import Context
from okstra.workflow.task_type import TaskType


async def answer_question(ctx: Context) -> Report:
    """Have the workers examine the project and vote on the findings, and write that up."""
    return await write_up(await converge(ctx))


def gate_failure(report: Report, ctx: Context) -> str | None:
    return "; ".join(gate_failures(report, ctx.spec)) or None


QUESTION = TaskType(answer_question, QuestionRequest, gate_failure)
