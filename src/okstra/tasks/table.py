"""The workflow of each task type. `run` and `validate-run` both go through here."""

from okstra.contracts.report import Report
from okstra.planning.workflow import plan_and_verify
from okstra.review.finish_report import write_up
from okstra.review.workflow import converge
from okstra.workflow.steps import Steps


async def take_steps(steps: Steps) -> Report:
    """A question imports neither git's worktrees nor what builds on them."""
    inquiry = steps.inquiry
    if inquiry.implementation:
        from okstra.implementation.workflow import implement

        return await implement(steps, inquiry.implementation)
    if inquiry.closing:
        from okstra.implementation.release import hand_off, verify_finally

        close = hand_off if inquiry.task_type == "release-handoff" else verify_finally
        return await close(steps, inquiry.closing)
    if inquiry.planning:
        return await plan_and_verify(steps, inquiry.planning)
    return await write_up(await converge(steps))
