"""A plan's gate and next steps, for the terminal."""

from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.report import Report
from okstra.planning.report.next_steps import NextSteps
from okstra.render.i18n import Words
from okstra.util.text import one_line

QUESTIONS_SHOWN = 10


def plan_lines(report: Report, plan: VerifiedPlan, words: Words) -> list[str]:
    steps = NextSteps(report, plan, words)
    lines = [f"Gate result: {steps.gate.result}"]
    if steps.open:
        lines += ["", words("part.open-questions")]
    for question in steps.open[:QUESTIONS_SHOWN]:
        note = "" if question.blocks_approval else f" ({words('plan.optional')})"
        lines.append(f"  {question.id}  {one_line(question.question, 600)}{note}")
        lines.append(f"    {steps.answer_command(question)}")
    if (rest := len(steps.open) - QUESTIONS_SHOWN) > 0:
        lines.append(f"  {words('finding.rest', count=rest)}")
    for advice in steps.advice():
        lines += ["", advice.text, f"    {advice.command}"]
    return lines
