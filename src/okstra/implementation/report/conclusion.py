"""A receipt in three sentences: its outcome, the main reason for that, and what remains."""

from okstra.contracts.findings import TaskKind
from okstra.contracts.receipt import Receipt, ReleaseHandoff, VerifiedCommit
from okstra.implementation.report.checks import on_head
from okstra.implementation.report.proof import check_tally, criteria_met
from okstra.render.i18n import Words
from okstra.render.quoting import clause


def conclude_proven(proven: VerifiedCommit, kind: TaskKind, words: Words) -> list[str]:
    outcome = words(
        f"receipt-conclusion.{proven.outcome}",
        kind=words(f"title.{kind}"),
        criteria=criteria_met(proven, words),
    )
    return [outcome, _reason(proven, words), *_remains(proven, words)]


def _reason(proven: VerifiedCommit, words: Words) -> str:
    for name, listed in (("failures", proven.failures), ("conditions", proven.conditions)):
        if listed:
            return words(f"receipt-conclusion.{name}", count=len(listed), first=clause(listed[0]))
    if not on_head(proven):
        return words("receipt.no-checks")
    return words("receipt-conclusion.checks", **check_tally(proven))


def _remains(proven: VerifiedCommit, words: Words) -> list[str]:
    match proven:
        case Receipt(stages_left=left) if left:
            return [words("receipt-conclusion.left", count=len(left))]
        case ReleaseHandoff(open_risks=risks) if risks:
            return [words("receipt-conclusion.risks", count=len(risks))]
    return []
