"""A receipt's outcome, its stages and the next command, for the terminal."""

from okstra.contracts.receipt import Receipt, ReleaseHandoff, VerifiedCommit
from okstra.implementation.report.canary import canary_summary
from okstra.implementation.report.checks import checks, on_head
from okstra.implementation.report.hashes import short_commit
from okstra.implementation.report.stages import stage_cards
from okstra.implementation.report.view import ReceiptView
from okstra.render.entries import Entry
from okstra.render.i18n import Words
from okstra.util.text import one_line

ITEMS_SHOWN = 5
LONGEST_ITEM = 1500
"""Enough for the whole reason of an agent that is blocked."""


def receipt_blocks(
    proven: VerifiedCommit, run_id: str, findings: list[str], words: Words
) -> list[list[str]]:
    """`findings` are the lines of a final verification, to be read before going on."""
    view = ReceiptView(proven, run_id, words)
    place = f"{one_line(proven.branch, 300)} ({one_line(short_commit(proven.head_commit))})"
    listed = view.concerns()
    if isinstance(proven, ReleaseHandoff) and proven.open_risks:
        listed["risks"] = proven.open_risks
    stages = stage_cards(proven, words) if isinstance(proven, Receipt) else []
    return [
        [view.headline(), f"{words('receipt-field.branch')}: {place}"],
        *(_list(name, items, words) for name, items in listed.items()),
        _checks(proven, words),
        [line for card in stages for line in _stage(card.heading, proven.failures)],
        findings,
        [view.advice.text, f"    {view.advice.command}"],
    ]


def _checks(proven: VerifiedCommit, words: Words) -> list[str]:
    """How each has changed since the base, and what the canary says of them."""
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


def _stage(stage: Entry, failures: list[str]) -> list[str]:
    line = " · ".join([one_line(stage.title, 80), *stage.tags.values()])
    is_news = stage.body and not any(stage.body in failure for failure in failures)
    return [line, f"  - {one_line(stage.body, 600)}"] if is_news else [line]
