"""Running a run's workflow under its supervisor, to a report on disk and an outcome."""

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import RunStatus
from okstra.contracts.digests import content_digest
from okstra.contracts.report import Report
from okstra.contracts.rows import WorkflowResult
from okstra.git import copies
from okstra.planning.answering import answers_to_replan_with
from okstra.planning.workflow import planning_failure
from okstra.review.rules.gate import gate_failures
from okstra.supervisor.context import RunContext
from okstra.tasks.publishing import keep_earlier_report, publish_report
from okstra.tasks.table import run_workflow
from okstra.util.text import join_limited
from okstra.workflow.context import Context
from okstra.workflow.engine import LiveEngine


async def run_and_publish(run: RunContext) -> None:
    if run.state.workflow is None:
        return
    ctx, data = Context(LiveEngine(run)), run.layout.report_data
    if replans := len(answers_to_replan_with(ctx.workflow_state)):
        keep_earlier_report(data, replans)
    with ctx:
        report = await run_workflow(ctx)
    publish_report(report, data)
    await anyio.to_thread.run_sync(copies.remove_copies, run.layout)
    await ctx.checkpoint("phase-7-persist")
    await ctx.checkpoint("complete")
    ended = ev.WorkflowEnded(status=RunStatus.COMPLETED, upshot=_upshot(report))
    ended.report_digest = content_digest(report) if report.proven else None
    if failure := _failure(report, ctx):
        ended.level, ended.status, ended.message = "error", RunStatus.FAILED, failure
    await ctx.record(ended)


def _failure(report: Report, ctx: Context) -> str | None:
    if proven := report.proven:
        return join_limited(proven.failures, 3, width=1500) or None
    return "; ".join(gate_failures(report, ctx.spec)) or planning_failure(report, ctx)


def _upshot(report: Report) -> WorkflowResult:
    upshot = WorkflowResult()
    if plan := report.implementation_planning:
        upshot.gate_result = plan.plan_body_verification.gate_result
        upshot.open_questions = [q.id for q in report.clarification_items if q.status == "open"]
    if proven := report.proven:
        upshot.outcome, upshot.branch = proven.outcome, proven.branch
        upshot.head_commit = proven.head_commit
    if receipt := report.implementation:
        upshot.stages_done = [result.stage for result in receipt.stages if result.status == "done"]
    return upshot
