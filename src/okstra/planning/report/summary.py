"""A plan's gate and next steps, for the terminal."""

from okstra.contracts.report import Report
from okstra.planning.report.next_steps import NextSteps
from okstra.render.i18n import Words
from okstra.review.report.debrief import findings_proof
from okstra.review.report.summary import framed, verdict_lines
from okstra.review.report.view import ReportView
from okstra.util.text import one_line

QUESTIONS_SHOWN = 10


def terminal_summary(report: Report) -> str:
    view = ReportView(report)
    report, plan = view.report, view.report.implementation_planning
    assert plan, "a planning run that made no plan is summed up as a review"
    lines = _plan_lines(NextSteps(report, plan, view.words), view.words)
    return framed(view, [verdict_lines(view), lines], findings_proof(view))


def _plan_lines(steps: NextSteps, words: Words) -> list[str]:
    """The commands of the plan's own next move are left to the terminal's `Next:` lines."""
    lines = [f"Gate result: {steps.gate.result}"]
    if steps.open:
        lines += ["", words("part.open-questions")]
    for question in steps.open[:QUESTIONS_SHOWN]:
        note = "" if question.blocks_approval else f" ({words('plan.optional')})"
        lines.append(f"  {question.id}  {one_line(question.question, 600)}{note}")
        if steps.move != "answer":
            lines.append(f"    {steps.answer_command(question)}")
    if (rest := len(steps.open) - QUESTIONS_SHOWN) > 0:
        lines.append(f"  {words('finding.rest', count=rest)}")
    choices = steps.advice()
    main = choices[0 if steps.move in ("answer", "resume") else -1]
    for advice in choices:
        if paragraph := advice.without_command() if advice is main else advice.in_full():
            lines += ["", *paragraph]
    return lines
