"""The checks that okstra ran, in words."""

from collections.abc import Iterable
from dataclasses import dataclass

from okstra.contracts.receipt import Evidence, VerifiedCommit
from okstra.implementation.rules.goals.judging import comparison
from okstra.render.i18n import Words


@dataclass(frozen=True)
class Check:
    """One run of a check, as a receipt shows it."""

    evidence: Evidence
    result: str
    change: str = ""
    """How it compares with the run before the work, if there was one."""

    @property
    def mark(self) -> str:
        return "✓" if self.evidence.passed else "✗"


def checks(ran: Iterable[Evidence], words: Words, base: Iterable[Evidence] = ()) -> list[Check]:
    before = {evidence.command: evidence for evidence in base}

    def change(now: Evidence) -> str:
        then = before.get(now.command)
        is_later = then is not None and then.commit != now.commit
        return words(f"comparison.{comparison(then, now)}") if then and is_later else ""

    return [Check(evidence, _result(evidence, words), change(evidence)) for evidence in ran]


def on_head(proven: VerifiedCommit) -> list[Evidence]:
    """Evidence for another commit is stale, wherever the data lists it."""
    return [evidence for evidence in proven.evidence if evidence.commit == proven.head_commit]


def _result(evidence: Evidence, words: Words) -> str:
    if evidence.exit_code is None:
        return words("receipt.no-end")
    return words("reproduction.exit", code=str(evidence.exit_code))
