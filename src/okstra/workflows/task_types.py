"""The workflow of each task type. `run` and `validate-run` both go through here."""

from okstra.contracts.report import Report
from okstra.workflows.cross_verification import converge
from okstra.workflows.planning import plan_and_verify
from okstra.workflows.steps import Steps
from okstra.workflows.writing import write_up


async def take_steps(steps: Steps) -> Report:
    if terms := steps.inquiry.planning:
        return await plan_and_verify(steps, terms)
    return await write_up(await converge(steps))
