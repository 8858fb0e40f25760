"""Running a run's workflow under its supervisor, to a report on disk and an outcome."""

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import RunStatus
from okstra.contracts.report import Report
from okstra.reports.files import data_text, renderings
from okstra.rules.baseline import blocking_findings
from okstra.rules.text import counted
from okstra.supervisor.context import RunContext
from okstra.workflows.cross_verification import cross_verify
from okstra.workflows.steps import LiveSteps
from okstra.workspace import frozen


async def conduct(run: RunContext) -> None:
    if run.state.workflow is None:
        return
    steps, data = LiveSteps(run, run.state.workflow), run.layout.report_data
    report = await cross_verify(steps)
    steps.keep(data, data_text(report))
    for path, text in renderings(report, data).items():
        steps.keep(path, text)
    await anyio.to_thread.run_sync(frozen.remove, run.layout.checkouts)
    await steps.checkpoint("phase-7-persist")
    await steps.checkpoint("complete")
    await steps.record(_ending(report, steps))


def _ending(report: Report, steps: LiveSteps) -> ev.WorkflowEnded:
    fail_on, message = steps.inquiry.fail_on, None
    if not any(member.answered for member in report.roster):
        message = "no worker answered"
    elif blocking := blocking_findings(report.findings, fail_on):
        message = f"--fail-on {fail_on} is met by {counted(len(blocking), 'finding')}"
    if message:
        return ev.WorkflowEnded(level="error", status=RunStatus.FAILED, message=message)
    return ev.WorkflowEnded(status=RunStatus.COMPLETED)
