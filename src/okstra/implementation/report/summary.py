"""A receipt's outcome, its stages and the next command, for the terminal."""

from okstra.contracts.receipt import Receipt, ReleaseHandoff, VerifiedCommit
from okstra.contracts.report import Report
from okstra.implementation.report.canary import canary_summary
from okstra.implementation.report.candidates import candidates_summary
from okstra.implementation.report.checks import checks, on_head, short_commit
from okstra.implementation.report.fixes import passes_summary, proofs_summary
from okstra.implementation.report.outcome import concerns, has_change, next_step, outcome_line
from okstra.implementation.report.proof import proof_facts
from okstra.implementation.report.stages import ShownStage, shown_stages
from okstra.render.i18n import Words
from okstra.review.report.summary import framed, top_findings
from okstra.review.report.view import ReportView
from okstra.util.text import one_line

ITEMS_SHOWN = 5
LONGEST_ITEM = 1500
"""Enough for the whole reason of an agent that is blocked."""


def terminal_summary(report: Report) -> str:
    view = ReportView(report)
    report, proven = view.report, view.report.proven
    assert proven, "only a report with a receipt is summed up as one"
    words = view.words
    place = f"{one_line(proven.branch, 300)} ({one_line(short_commit(proven.head_commit))})"
    listed = concerns(proven)
    if isinstance(proven, ReleaseHandoff) and proven.open_risks:
        listed["risks"] = proven.open_risks
    stages = shown_stages(proven, words) if isinstance(proven, Receipt) else []
    body = [
        [outcome_line(proven, words), f"{words('receipt-field.branch')}: {place}"],
        *(_list(name, items, words) for name, items in listed.items()),
        passes_summary(proven, words),
        proofs_summary(proven, words),
        candidates_summary(proven, words) if isinstance(proven, Receipt) else [],
        _checks(proven, words),
        [line for stage in stages for line in _stage(stage, proven.failures)],
        top_findings(view),  # Those of a final verification are to be read before going on.
        _advice(proven, report.meta.run_id, words),
    ]
    return framed(view, body, proof_facts(view, proven))


def _advice(proven: VerifiedCommit, run_id: str, words: Words) -> list[str]:
    """Advise what the terminal's `Next:` lines do not.

    They name `okstra apply` for a change that has not failed, and else the advice's own command.
    """
    advice = next_step(proven, run_id, words)
    if proven.outcome == "failed" or not has_change(proven):
        return advice.without_command()
    return [] if isinstance(proven, Receipt) and proven.fix else advice.in_full()


def _checks(proven: VerifiedCommit, words: Words) -> list[str]:
    """Say how each check has changed since the base, and what the canary showed."""
    stages = proven.stages if isinstance(proven, Receipt) else []
    unmerged = [stage for stage in stages if stage.status != "done"]
    ran = checks(on_head(proven), words, proven.base_evidence)
    for stage in unmerged:
        last = [evidence for evidence in stage.evidence if evidence.commit == stage.head_commit]
        ran += checks(last, words, stage.base_evidence)
    ran.sort(key=lambda check: check.evidence.passed)
    items = [f"{one_line(c.evidence.command, 80)}: {c.change}" for c in ran if c.change]
    return [*(_list("checks", items, words) if items else []), *canary_summary(proven, words)]


def _list(name: str, items: list[str], words: Words) -> list[str]:
    lines = [f"  - {one_line(item, LONGEST_ITEM)}" for item in items[:ITEMS_SHOWN]]
    if len(items) > ITEMS_SHOWN:
        lines.append(f"  {words('finding.rest', count=len(items) - ITEMS_SHOWN)}")
    return [words(f"receipt.{name}"), *lines]


def _stage(stage: ShownStage, failures: list[str]) -> list[str]:
    line, message = f"{one_line(stage.title, 80)} · {stage.status_text}", stage.result.message
    if not message or any(message in failure for failure in failures):
        return [line]
    return [line, f"  - {one_line(message, 600)}"]
