"""Choosing the commands that follow a report: a review, an answer, a plan or a receipt."""

import shlex
from collections.abc import Collection
from pathlib import Path

from okstra.contracts.report import Finding, Report
from okstra.implementation.report.outcome import next_step
from okstra.journal.project import current_project, id_to_type, list_runs, with_id_to_type
from okstra.planning.report.next_steps import NextSteps
from okstra.review.report.view import ReportView
from okstra.tasks.reports import is_review, newest_review
from okstra.util import log
from okstra.util.errors import BadInput


def after_report(root: Path, report: Report, settled: Collection[str] = ()) -> list[str]:
    """What a report asks its reader to do, if anything. The `settled` findings ask nothing."""
    if report.implementation_planning:
        return _after_plan(root, report)
    if report.proven:
        return _after_receipt(root, report)
    standing = (f for f in report.findings if not f.is_outvoted and f.finding_id not in settled)
    if not is_review(report) or (first := next(standing, None)) is None:
        return []
    return [f"okstra {verb} {naming(root, report, first)}" for verb in ("show", "fix")]


def naming(root: Path, report: Report, finding: Finding) -> str:
    """The arguments that name a finding. They name its run only if it is not the default."""
    run_id, name = report.meta.run_id, shlex.quote(finding.finding_id)
    with log.suppress(BadInput):
        if root == current_project() and newest_review(root).layout.run_id == run_id:
            return name
    return f"{name} --from {id_to_type(root, run_id)}"


def _after_plan(root: Path, report: Report) -> list[str]:
    assert report.implementation_planning
    steps = NextSteps(report, report.implementation_planning, ReportView(report).words)
    run = id_to_type(root, report.meta.run_id)
    match steps.move:
        case "answer":
            question = shlex.quote(steps.open[0].id)
            return [f'okstra answer {run} {question} "your answer"', f"okstra resume {run}"]
        case "approve":
            return [f"okstra approve {run}"]
        case "accept":
            return [f"okstra approve {run} --accept-unverified"]
        case "resume":
            return [f"okstra resume {run}"]
        case "retry":
            return [f"okstra resume {run} --retry-failed"]
    return []  # It needs more budget, or a new task. Only the user can choose either.


def _after_receipt(root: Path, report: Report) -> list[str]:
    assert report.proven
    run_id, receipt = report.meta.run_id, report.implementation
    advice = next_step(report.proven, run_id, ReportView(report).words)
    advised = with_id_to_type(advice.command, root, run_id)
    if not (receipt and (receipt.commits or any(stage.changed for stage in receipt.stages))):
        return [advised]
    is_default = root == current_project() and list_runs(root)[-1].run_id == run_id
    run = "" if is_default else f" {id_to_type(root, run_id)}"
    return [f"okstra diff{run}", advised if receipt.outcome == "failed" else f"okstra apply{run}"]
