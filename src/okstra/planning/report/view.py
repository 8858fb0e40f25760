"""All that a document says of a plan, so that every format says the same."""

from okstra.contracts.plan_gate import VerifiedPlan
from okstra.contracts.report import Report
from okstra.planning.report.analysis import analysis_parts
from okstra.planning.report.chapters import chapters, question_entry
from okstra.planning.report.next_steps import NextSteps, named
from okstra.planning.report.outline import Part
from okstra.planning.report.verification import Verification
from okstra.render.entries import Entry
from okstra.render.graph.layers import stage_graph
from okstra.render.i18n import Words


class PlanView:
    def __init__(self, report: Report, plan: VerifiedPlan, words: Words) -> None:
        self._report, self._words = report, words
        self.declared = plan.plan_body_verification
        self.steps = NextSteps(report, plan, words)
        self.verification = Verification(self.declared, words)
        self.chapters = chapters(plan, self.verification.classes, words)
        self.graph = stage_graph(plan.stages)
        # A plan of workflow version 1 keeps the layout that its user may have approved by hand.
        self.is_brief = self.declared.workflow_version > 1
        self.shows_graph = len(plan.stages) > 1 or not self.is_brief

    def analysis(self, *, in_full: bool) -> list[Part]:
        return analysis_parts(self._report, self._words, in_full=in_full)

    def mismatch(self) -> str | None:
        result = self.steps.gate.result
        if result == self.declared.gate_result:
            return None
        return self._words("gate.mismatch", result=result)

    def next_heading(self) -> str:
        return self._words("part.open-questions" if self.steps.open else "part.next")

    def open_questions(self) -> list[tuple[Entry, str]]:
        """Each with the command that answers it."""
        steps = self.steps
        return [(question_entry(q, self._words), steps.answer_command(q)) for q in steps.open]

    def answers(self) -> list[Entry]:
        questions = self._report.clarification_items
        return [question_entry(q, self._words) for q in questions if q.status != "open"]

    def gate_facts(self) -> list[str]:
        gate, words = self.steps.gate, self._words
        listed = {"blocking": gate.blocking_items, "unverified": gate.unverified_items}
        return [
            words("gate.rounds", count=self.declared.round_count),
            *(words(f"gate.{name}", ids=named(ids, words)) for name, ids in listed.items() if ids),
            *self.steps.warnings(),
        ]
