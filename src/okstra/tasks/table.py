"""The workflow of each task type. `run` and `validate-run` both go through here."""

from okstra.contracts.report import Report
from okstra.planning.workflow import plan_and_verify
from okstra.review.finish_report import write_up
from okstra.review.workflow import converge
from okstra.workflow.steps import Steps


async def run_workflow(steps: Steps) -> Report:
    """A question imports neither git's worktrees nor what builds on them."""
    spec = steps.spec
    if spec.implementation:
        from okstra.implementation.workflow import implement

        return await implement(steps, spec.implementation)
    if spec.closing:
        from okstra.implementation.release import hand_off, verify_finally

        close = hand_off if spec.task_type == "release-handoff" else verify_finally
        return await close(steps, spec.closing)
    if spec.planning:
        return await plan_and_verify(steps, spec.planning)
    return await write_up(await converge(steps))
