"""The workflow of each task type. `run` and `validate-run` both go through here."""

from okstra.contracts.report import Report
from okstra.workflows.cross_verification import converge
from okstra.workflows.planning import plan_and_verify
from okstra.workflows.steps import Steps
from okstra.workflows.writing import write_up


async def take_steps(steps: Steps) -> Report:
    """A question imports neither git's worktrees nor what builds on them."""
    inquiry = steps.inquiry
    if inquiry.implementation:
        from okstra.workflows.implementing.task import implement

        return await implement(steps, inquiry.implementation)
    if inquiry.closing:
        from okstra.workflows.implementing.closing import hand_off, verify_finally

        close = hand_off if inquiry.task_type == "release-handoff" else verify_finally
        return await close(steps, inquiry.closing)
    if inquiry.planning:
        return await plan_and_verify(steps, inquiry.planning)
    return await write_up(await converge(steps))
