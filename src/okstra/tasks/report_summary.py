"""What a report adds to the summary of its run: a verdict, an answer, a gate or an outcome."""

from pathlib import Path

from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.report import Finding, Report
from okstra.contracts.step_files import read_model
from okstra.contracts.summary import OpenQuestion, Summary, TopFinding
from okstra.implementation.report.outcome import concerns
from okstra.journal.layout import beside
from okstra.planning.report.next_steps import NextSteps
from okstra.render.excerpts import place
from okstra.review.report.caveats import notices
from okstra.review.report.outline import shown_citation
from okstra.review.report.view import ReportView
from okstra.util.errors import BadInput
from okstra.util.text import one_line


def with_report(summary: Summary, data: Path, run: str) -> Summary:
    """Add the report at `data` to a summary. One that cannot be read becomes a note.

    `run` has the arguments that name the run in a command.
    """
    try:
        view = ReportView(read_model(data, Report))
    except BadInput as error:
        notes = [f"the report cannot be read: {error}", *(summary.notes or ())]
        return summary.model_copy(update={"notes": notes})
    report, summary = view.report, summary.model_copy(update={"results_dir": None})
    summary.report_path = str(beside(data, "md"))
    summary.verdict = report.verdict_card.final_conclusion
    summary.caveats = [notice.text for notice in notices(report, view.words)]
    # A run that has stopped short, or has nothing to show for its jobs, is to be resumed first.
    is_stuck = summary.needs is not None or (
        "--retry-failed" in summary.next and not any(member.answered for member in report.roster)
    )
    command = f"okstra show {run}"
    if report.meta.task_type == "ask":
        if answer := report.answer:
            summary.answer, summary.answer_is_verified = answer.text, answer.is_verified
    elif plan := report.implementation_planning:
        command = _add_plan(summary, view, plan, run) or command
    elif report.findings or not report.proven:
        summary.findings = [_top_finding(f) for f in report.findings if not f.is_outvoted]
    if proven := report.proven:
        summary.caveats[:0] = [text for texts in concerns(proven).values() for text in texts]
        is_stuck = summary.needs is not None
        if (receipt := report.implementation) and receipt.commits and receipt.outcome != "failed":
            command = f"okstra diff {run}"
    if not is_stuck:
        summary.next = command
    return summary


def _add_plan(summary: Summary, view: ReportView, plan: VerifiedPlan, run: str) -> str | None:
    """Add the plan's gate and its questions, and return the command that it waits for."""
    steps = NextSteps(view.report, plan, view.words)
    summary.gate_result = steps.gate.result
    summary.open_questions = [OpenQuestion(id=q.id, question=q.question) for q in steps.open]
    match steps.move:
        case "answer":
            summary.needs = summary.needs or "answers"
        case "approve" | "accept":
            summary.needs = summary.needs or "approval"
            return f"okstra approve {run}" if steps.move == "approve" else None
        case "resume":
            return f"okstra resume {run} --summary"
        case "retry":
            return f"okstra resume {run} --retry-failed --summary"
    return None


def _top_finding(finding: Finding) -> TopFinding:
    citation = shown_citation(finding)
    return TopFinding(
        finding_id=one_line(finding.finding_id, 40),
        severity=finding.severity,
        standing=finding.standing,
        title=finding.headline,
        place=place(citation) if citation else None,
    )
