"""Running a run's workflow under its supervisor, to a report on disk and an outcome."""

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import RunStatus
from okstra.contracts.report import Report
from okstra.contracts.rows import Upshot
from okstra.rules.baseline import blocking_findings
from okstra.rules.text import counted
from okstra.supervisor.context import RunContext
from okstra.workflows.publishing import keep_earlier_report, publish_report
from okstra.workflows.steps import LiveSteps
from okstra.workflows.task_types import take_steps
from okstra.workspace import frozen


async def conduct(run: RunContext) -> None:
    if run.state.workflow is None:
        return
    steps, data = LiveSteps(run, run.state.workflow), run.layout.report_data
    if replans := len(steps.answers_to_replan_with):
        keep_earlier_report(data, replans)
    report = await take_steps(steps)
    publish_report(report, data)
    await anyio.to_thread.run_sync(frozen.remove, run.layout.checkouts)
    await steps.checkpoint("phase-7-persist")
    await steps.checkpoint("complete")
    ended = ev.WorkflowEnded(status=RunStatus.COMPLETED, upshot=_upshot(report))
    if failure := _failure(report, steps):
        ended.level, ended.status, ended.message = "error", RunStatus.FAILED, failure
    await steps.record(ended)


def _failure(report: Report, steps: LiveSteps) -> str | None:
    if not any(member.answered for member in report.roster):
        return "no worker answered"
    if "no-plan" in report.verdict_card.caveats:
        return "the planner gave no valid plan"
    if any(question.status == "answered" for question in report.clarification_items):
        return "the planner gave no valid plan with the answers"
    if _upshot(report).gate_result == "aborted-non-result":
        return "no verifier gave a valid vote on the plan"
    if blocking := blocking_findings(report.findings, steps.inquiry.fail_on):
        return f"--fail-on {steps.inquiry.fail_on} is met by {counted(len(blocking), 'finding')}"
    return None


def _upshot(report: Report) -> Upshot:
    if plan := report.implementation_planning:
        still_open = [asked.id for asked in report.clarification_items if asked.status == "open"]
        return Upshot(
            gate_result=plan.plan_body_verification.gate_result, open_questions=still_open
        )
    return Upshot()
