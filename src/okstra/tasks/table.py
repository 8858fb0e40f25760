"""The workflow of each task type. `run` and `validate-run` both go through here."""

from okstra.contracts.report import Report
from okstra.planning.workflow import plan_and_verify
from okstra.review.finish_report import write_up
from okstra.review.workflow import converge
from okstra.workflow.context import Context


async def run_workflow(ctx: Context) -> Report:
    """A question imports neither git's worktrees nor what builds on them."""
    spec = ctx.spec
    if spec.implementation:
        from okstra.implementation.workflow import implement

        return await implement(ctx, spec.implementation)
    if spec.closing:
        from okstra.implementation.release import hand_off, verify_finally

        close = hand_off if spec.task_type == "release-handoff" else verify_finally
        return await close(ctx, spec.closing)
    if spec.planning:
        return await plan_and_verify(ctx, spec.planning)
    return await write_up(await converge(ctx))
