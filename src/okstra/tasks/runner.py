"""Running a run's workflow under its supervisor, to a recorded end and perhaps a report on disk."""

from collections.abc import Awaitable, Callable

from pydantic import MISSING

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, RunStatus
from okstra.contracts.comparison import content_digest
from okstra.contracts.report import Report
from okstra.contracts.rows import WorkflowResult
from okstra.contracts.translation import TRANSLATOR_DUTY
from okstra.git import copies
from okstra.journal.pauses import held_rows
from okstra.tasks.table import task_type_named
from okstra.util.text import join_limited
from okstra.util.threads import in_thread
from okstra.workflow.context import Context
from okstra.workflow.task_type import TaskType, WorkflowFailed
from okstra.workflow.values import StoredValue, UnusableValue


async def run_and_publish(
    ctx: Context, workflow: Callable[[Context], Awaitable[object]] | None = None
) -> None:
    """Run the workflow of the run's task type, or else the one that is given."""
    task_type = task_type_named(ctx.spec.task_type)
    try:
        with ctx:
            value = await with_translation(workflow or task_type.workflow, ctx)
    except WorkflowFailed as failure:
        result = WorkflowResult(traceback=failure.traceback) if failure.traceback else _stopped()
        ended = _ended(result, str(failure))
    else:
        if isinstance(value, Report):
            ended = await _publish(value, task_type, ctx)
            if ctx.spec.posting:
                await _post(ended, ctx)
        else:
            ended = await _end_with_value(value, ctx)
    await ctx.record(_failed_if_held(ended, ctx))


async def with_translation(
    workflow: Callable[[Context], Awaitable[object]], ctx: Context
) -> object:
    """Run a workflow and then, if `--lang` takes one, the translator on its report."""
    value = await workflow(ctx)
    if isinstance(value, Report) and (language := ctx.spec.translate_to):
        # Imported late: they load every renderer.
        from okstra.tasks.render import document_and_summary
        from okstra.translation.workflow import translate

        await translate(ctx, value, language, document_and_summary)
    return value


async def _end_with_value(value: object, ctx: Context) -> ev.WorkflowEnded:
    """End a workflow that returned a value.

    It fails if the budget kept jobs from running because, unlike a report, a value cannot say so.
    """
    if unpaid := [name for name, job in ctx.jobs.items() if job.reason is Reason.BUDGET]:
        # The job's message names the budget that is spent, which may be that of tokens.
        cause = ctx.jobs[unpaid[-1]].message
        return _ended(_stopped(), f"{join_limited(unpaid)} could not run: {cause}")
    try:
        stored = await in_thread(StoredValue.of, value)
    except UnusableValue as fault:
        return _ended(_stopped(), f"what the workflow returned cannot be stored: {fault}")
    return _ended(WorkflowResult(result=stored.data))


def _stopped() -> WorkflowResult:
    return WorkflowResult(stopped=True)


def _failed_if_held(ended: ev.WorkflowEnded, ctx: Context) -> ev.WorkflowEnded:
    """Turn the ending into a failure if a usage limit has held some of the run's jobs."""
    held = [job for job in ctx.state.held_jobs() if job.plan.step]
    held = [job for job in held if job.plan.duty_id != TRANSLATOR_DUTY]  # The report is whole.
    if held and ended.status is RunStatus.COMPLETED:
        message = "; ".join(row.message for row in held_rows(held, ctx.layout.run_id))
        # A report is kept, but a value is not, since nothing in it would say what it lacks.
        has_report = ended.upshot.result is MISSING
        failed = _ended(ended.upshot if has_report else _stopped(), message)
        failed.report_digest = ended.report_digest
        return failed
    return ended


async def _publish(report: Report, task_type: TaskType, ctx: Context) -> ev.WorkflowEnded:
    def publish() -> None:
        # Imported late, and off the event loop: it loads every renderer.
        from okstra.tasks.publishing import publish_run

        publish_run(report, ctx.layout.report_data, ctx.workflow_state)

    await in_thread(publish)
    await in_thread(copies.remove_copies, ctx.layout)
    await ctx.checkpoint("phase-7-persist")
    await ctx.checkpoint("complete")
    ended = _ended(_result_of(report), task_type.failure(report, ctx))
    if report.proven:
        ended.report_digest = await in_thread(content_digest, report)
    return ended


async def _post(ended: ev.WorkflowEnded, ctx: Context) -> None:
    """Post the report whatever its gate says. A post that fails is one more reason for exit 1."""
    from okstra.forge.task import post_report  # Imported late: few runs post.

    try:
        ended.upshot.posted = await post_report(ctx)
    except WorkflowFailed as failure:
        cause = f"the post is not complete: {failure}. `okstra post` tries again"
        ended.level, ended.status = "error", RunStatus.FAILED
        ended.message = "; ".join(filter(None, [ended.message, cause]))


def _ended(result: WorkflowResult, failure: str | None = None) -> ev.WorkflowEnded:
    ended = ev.WorkflowEnded(status=RunStatus.COMPLETED, upshot=result)
    if failure:
        ended.level, ended.status, ended.message = "error", RunStatus.FAILED, failure
    return ended


def _result_of(report: Report) -> WorkflowResult:
    """Pick out the facts that a lead branches on, so that it need not open the report."""
    result = WorkflowResult()
    if plan := report.implementation_planning:
        result.gate_result = plan.plan_body_verification.gate_result
        result.open_questions = [q.id for q in report.clarification_items if q.status == "open"]
    if proven := report.proven:
        result.outcome, result.branch = proven.outcome, proven.branch
        result.head_commit = proven.head_commit
    if receipt := report.implementation:
        result.stages_done = [stage.stage for stage in receipt.stages if stage.status == "done"]
    return result
