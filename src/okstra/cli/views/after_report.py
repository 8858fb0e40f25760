"""Choosing the commands that follow a report: a review, an answer, a plan or a receipt."""

import shlex
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from okstra.cli.views.next_commands import retry, root_flag
from okstra.contracts.receipt import Evidence, StageResult
from okstra.contracts.report import Finding, Report
from okstra.implementation.report.outcome import has_change, next_step
from okstra.journal.layout import RunLayout
from okstra.journal.project import current_project, id_to_type, list_runs, with_id_to_type
from okstra.planning.report.next_steps import NextSteps
from okstra.planning.report.summary import QUESTIONS_SHOWN
from okstra.review.report.view import ReportView
from okstra.tasks.reports import is_review, newest_review
from okstra.util import log
from okstra.util.errors import BadInput

if TYPE_CHECKING:  # `okstra show` reads no journal, and its events are slow to import.
    from okstra.journal.state import RunState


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


def failed_check_notes(report: Report, run: str) -> list[str]:
    """What to do about a failed check if the agent's work is not at fault, as no retry helps."""
    if (failed := _failed_check(report)) is None:
        return []
    stage, check = failed
    notes = [
        "A retry asks the agent again, and runs the check again only on changed code.",
        "If your environment is at fault, repair it and start a new run.",
    ]
    if any(one.command == check.command and not one.passed for one in stage.base_evidence):
        is_planned = report.implementation and report.implementation.plan_path
        which = f" --stage {stage.stage}" if is_planned else ""
        notes += [
            "The check failed before the change too. To use another one, run",
            f"`okstra goal revise {run}{which} --check CMD` and then `okstra resume {run}`.",
        ]
    return [f"{'' if at else 'Note:':<8}{note}" for at, note in enumerate(notes)]


def to_read_failed_check(
    report: Report, layout: RunLayout, state: "RunState", run: str
) -> list[str]:
    """The command that prints what a failed check said, which the report leaves out."""
    if (failed := _failed_check(report)) is None:
        return []
    jobs = (job for job in state.jobs if layout.worker(job).log == failed[1].log_path)
    return [f"okstra logs {run} --worker {shlex.quote(job)}" for job in jobs]


def _failed_check(report: Report) -> tuple[StageResult, Evidence] | None:
    """The first check that a failed stage's last commit did not pass."""
    stages = report.implementation.stages if report.implementation else []
    failed = (
        (stage, check)
        for stage in stages
        for check in stage.evidence
        if stage.status == "failed" and check.commit == stage.head_commit and not check.passed
    )
    return next(failed, None)


def naming(root: Path, report: Report, finding: Finding) -> str:
    """The arguments that name a finding. They name its run only if it is not the default."""
    run_id, name = report.meta.run_id, shlex.quote(finding.finding_id)
    with log.suppress(BadInput):
        if root == current_project() and newest_review(root).layout.run_id == run_id:
            return name
    return f"{name} --from {shlex.quote(run_id)}{root_flag(root)}"


def _after_plan(root: Path, report: Report) -> list[str]:
    assert report.implementation_planning
    steps = NextSteps(report, report.implementation_planning, ReportView(report).words)
    run = id_to_type(root, report.meta.run_id)
    match steps.move:
        case "answer":
            ids = (shlex.quote(question.id) for question in steps.open[:QUESTIONS_SHOWN])
            answers = [f'okstra answer {run} {id_} "your answer"' for id_ in ids]
            return [*answers, f"okstra resume {run}"]
        case "approve":
            return [f"okstra approve {run}"]
        case "accept":
            return [f"okstra approve {run} --accept-unverified"]
        case "resume":
            return [f"okstra resume {run}"]
        case "retry":
            return [retry(run)]
        case "rerun":
            return [f"okstra plan-verify --report {run}"]
    return []  # It needs more budget, and only the run's state tells how much it has spent.


def _after_receipt(root: Path, report: Report) -> list[str]:
    assert report.proven
    run_id = report.meta.run_id
    advice = next_step(report.proven, run_id, ReportView(report).words)
    advised = with_id_to_type(advice.command, root, run_id)
    if not has_change(report.proven):
        return [advised]
    run_ids = [run.run_id for run in list_runs(root)]
    if run_id not in run_ids:  # It has been pruned, and only its report and its branch are left.
        return []
    run = ("" if run_id == run_ids[-1] else f" {shlex.quote(run_id)}") + root_flag(root)
    has_failed = report.proven.outcome == "failed"
    return [f"okstra diff{run}", advised if has_failed else f"okstra apply{run}"]
