"""What the user does next with a plan, and the exact commands for it."""

import re
import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from okstra.contracts.base import Reason
from okstra.contracts.clarification import Clarification
from okstra.contracts.jobs import lacking_unit
from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.report import Meta, Report
from okstra.planning.rules.gate import decide_gate, is_unproven_replacement
from okstra.render.i18n import Words
from okstra.render.links import run_dir_of
from okstra.util.text import one_line, printable

IDS_NAMED = 20
_LEAD_IN = re.compile(r"(?<![^.!?\u3002])[^.!?\u3002]*[:\uff1a]$")

NextStep = Literal["answer", "resume", "approve", "accept", "rerun", "retry", "pay"]
"""The user's next step. "accept" approves with unverified items, and "pay" raises the budget."""


class Advice(NamedTuple):
    """Something that the user may do next, with the command for it."""

    text: str
    command: str

    def in_full(self) -> list[str]:
        return [self.text, f"    {self.command}"]

    def without_command(self) -> list[str]:
        """The text less its last sentence, which leads to the command. Nothing may be left."""
        text = _LEAD_IN.sub("", self.text).strip()
        return [text] if text else []


def command_line(*arguments: str) -> str:
    """A command on one line, quoted so that it can be pasted into a shell."""
    return printable(shlex.join(arguments)).replace("\n", " ")


def named(ids: Sequence[str], words: Words, most: int = IDS_NAMED) -> str:
    names = ", ".join(one_line(name, 60) for name in ids[:most])
    return f"{names} {words('finding.more', count=len(ids) - most)}" if len(ids) > most else names


def resume_command(report: Report) -> str:
    """The `okstra resume` command, with the flag that gets past the plan's setback."""
    plan, flags = report.implementation_planning, []
    setback = plan.plan_body_verification.setback if plan else None
    if setback == "budget-spent":
        unpaid = [job.message for job in report.execution_status if job.reason is Reason.BUDGET]
        flags = [f"--budget-{lacking_unit(unpaid[-1] if unpaid else None)}", "N"]
    elif setback:
        flags = ["--retry-failed"]
    return _command("resume", report.meta.run_id, *flags)


class NextSteps:
    """What a plan needs from its user next: answers, a resume, or an approval.

    It goes by the votes, as `okstra approve` will, and not by the gate result in the data.
    """

    def __init__(self, report: Report, plan: VerifiedPlan, words: Words) -> None:
        questions, items = report.clarification_items, plan.plan_body_verification.plan_items
        self._report, self._words = report, words
        self._setback = plan.plan_body_verification.setback
        self._replacements = [item.id for item in filter(is_unproven_replacement, items)]
        self._too_long = plan.plan_body_verification.too_long_for_a_prompt
        self._path = _markdown_path(report.meta)
        self.gate = decide_gate(items, plan.requirement_coverage, questions)
        self.open = sorted(
            (question for question in questions if question.status == "open"),
            key=lambda question: not question.blocks_approval,
        )
        self.blocking_ids = [question.id for question in self.open if question.blocks_approval]
        self.answered_ids = [question.id for question in questions if question.status == "answered"]

    @property
    def move(self) -> NextStep:
        if self._setback == "budget-spent":
            return "pay"
        if self._setback == "replan-failed":
            return "retry"
        if self.blocking_ids:
            return "answer"
        if self.answered_ids:
            return "resume"
        if self.gate.passes:
            return "accept" if self.gate.unverified_items else "approve"
        if self.open:
            return "answer"
        return "retry" if self._setback else "rerun"

    def answer_command(self, question: Clarification) -> str:
        return f'{_command("answer", self._path, question.id)} "your answer"'

    def warnings(self) -> list[str]:
        words, warnings = self._words, []
        if ids := self._replacements:
            warnings.append(words("gate.replaces", ids=named(ids, words), count=len(ids)))
        if self._too_long:
            sections = ", ".join(words.each("prompt-section", *self._too_long))
            warnings.append(words("gate.too-long", sections=sections))
        return warnings

    def advice(self) -> list[Advice]:
        """What follows the open questions."""
        advice = []
        if (self.open or self.answered_ids) and self.move not in ("pay", "retry"):
            advice.append(self._resume())
        if self._setback:
            text = self._words(f"next.{self._setback}")
            advice.append(Advice(text, resume_command(self._report)))
        match self.move:
            case "approve":
                advice.append(Advice(self._words("next.approve"), _command("approve", self._path)))
            case "accept":
                text = self._words(
                    "next.accept", ids=named(self.gate.unverified_items, self._words)
                )
                advice.append(Advice(text, _command("approve", self._path, "--accept-unverified")))
            case "rerun":
                command = _command("plan-verify", "--report", self._path)
                advice.append(Advice(self._words("next.rerun"), command))
        first, *rest = advice
        return [Advice(" ".join([*self.warnings(), first.text]), first.command), *rest]

    def _resume(self) -> Advice:
        words, answered = self._words, self.answered_ids
        sentences = [words("next.then-resume" if self.open else "next.resume")]
        if answered:
            ids = named(answered, words)
            sentences.insert(0, words("next.answered", ids=ids, count=len(answered)))
        return Advice(" ".join(sentences), _command("resume", self._report.meta.run_id))


def _markdown_path(meta: Meta) -> str:
    suffix = meta.run_id.rpartition("/")[2]
    return f"{run_dir_of(meta)}/reports/final-report-{suffix}.md"


def _command(*arguments: str) -> str:
    return command_line("okstra", *arguments)
