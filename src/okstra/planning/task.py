"""The task type of a plan."""

from okstra.contracts.report import Report
from okstra.planning.request import PlanningRequest
from okstra.planning.workflow import plan_and_verify, planning_failure
from okstra.review.task import gate_failure
from okstra.workflow.context import Context
from okstra.workflow.task_type import TaskType, required


async def _plan(ctx: Context) -> Report:
    return await plan_and_verify(ctx, required(ctx.spec.planning))


def _failure(report: Report, ctx: Context) -> str | None:
    return gate_failure(report, ctx) or planning_failure(report, ctx)


PLANNING = TaskType(_plan, PlanningRequest, _failure)
