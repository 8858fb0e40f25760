"""All that a document says of a receipt, so that every format says the same."""

from okstra.contracts.receipt import FinalVerification, Receipt, ReleaseHandoff, VerifiedCommit
from okstra.implementation.report.chapters import chapters
from okstra.implementation.report.next_step import next_step
from okstra.implementation.report.stages import statuses
from okstra.render.entries import Facts, Fields, File, labelled, literal
from okstra.render.i18n import Words


class ReceiptView:
    def __init__(self, proven: VerifiedCommit, run_id: str, words: Words) -> None:
        self._proven, self._words = proven, words
        self.outcome = proven.outcome
        self.advice = next_step(proven, run_id, words)
        self.chapters = list(chapters(proven, words))
        self.statuses = statuses(proven) if isinstance(proven, Receipt) else {}

    def headline(self) -> str:
        return f"{self._words('receipt.outcome')}: {self._words(f'outcome.{self.outcome}')}"

    def fields(self) -> Fields:
        proven = self._proven
        facts: Facts = [
            ("branch", literal(proven.branch)),
            ("commit", literal(proven.head_commit)),
            ("base", literal(proven.anchor_commit)),
            *self._origin(),
        ]
        return labelled("receipt-field", facts, self._words)

    def concerns(self) -> dict[str, list[str]]:
        """What stands between it and a plain pass, by the name of its heading."""
        proven = self._proven
        texts = {result.id: f"{result.id}: {result.text}" for result in proven.criteria}
        listed = {
            "failures": proven.failures,
            "unmet": [texts.get(name, name) for name in proven.unmet_criteria],
            "conditions": proven.conditions,
        }
        return {name: items for name, items in listed.items() if items}

    def _origin(self) -> Facts:
        match self._proven:
            case Receipt(plan_path=plan, implementation_option=option):
                return [("plan", File(plan) if plan else None), ("option", option)]
            case FinalVerification(implementation_run=run):
                return [("implementation-run", literal(run))]
            case ReleaseHandoff(verification_run=run):
                return [("verification-run", literal(run))]
        return []
