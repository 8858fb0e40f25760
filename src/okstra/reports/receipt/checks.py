"""The checks that okstra ran, in words."""

from collections.abc import Iterable
from dataclasses import dataclass

from okstra.contracts.receipt import Evidence, Proven
from okstra.reports.words import Words


@dataclass(frozen=True)
class Check:
    evidence: Evidence
    result: str

    @property
    def mark(self) -> str:
        return "✓" if self.evidence.passed else "✗"


def checks(ran: Iterable[Evidence], words: Words) -> list[Check]:
    return [Check(evidence, _result(evidence, words)) for evidence in ran]


def on_head(proven: Proven) -> list[Evidence]:
    """Evidence for another commit is stale, wherever the data lists it."""
    return [evidence for evidence in proven.evidence if evidence.commit == proven.head_commit]


def _result(evidence: Evidence, words: Words) -> str:
    if evidence.exit_code is None:
        return words("receipt.no-end")
    return words("reproduction.exit", code=str(evidence.exit_code))
