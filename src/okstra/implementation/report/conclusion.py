"""A receipt in three sentences: its outcome, the main reason for that, and what remains."""

from okstra.contracts.receipt import Receipt, ReleaseHandoff, VerifiedCommit
from okstra.contracts.report import Report
from okstra.implementation.report.checks import on_head
from okstra.implementation.report.proof import check_tally, criteria_met
from okstra.render.i18n import Words
from okstra.render.quoting import clause
from okstra.review.report.conclusion import tally


def conclude(report: Report) -> str:
    """The conclusion of an implementation, a final verification or a release handoff."""
    words, proven = Words(report.meta.report_language), report.proven
    assert proven, "the workflow puts its receipt into the report first"
    outcome = words(
        f"receipt-conclusion.{proven.outcome}",
        kind=words(f"title.{report.meta.task_type}"),
        criteria=criteria_met(proven, words),
    )
    sentences = [outcome, _reason(proven, words), *_remains(proven, words)]
    if report.final_verification:
        is_unanswered = "no-answers" in report.verdict_card.caveats
        sentences.append(words("caveat.no-answers") if is_unanswered else tally(report, words))
    return " ".join(sentences)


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
