"""A receipt's outcome, its stages and the next command, for the terminal."""

from okstra.contracts.receipt import Proven, Receipt, ReleaseHandoff
from okstra.reports.entries import Entry
from okstra.reports.receipt.hashes import short_commit
from okstra.reports.receipt.stages import stage_cards
from okstra.reports.receipt.view import ReceiptView
from okstra.reports.words import Words
from okstra.rules.text import one_line

ITEMS_SHOWN = 5


def receipt_blocks(
    proven: Proven, run_id: str, findings: list[str], words: Words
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
        [line for card in stages for line in _stage(card.heading, proven.failures)],
        findings,
        [view.advice.text, f"    {view.advice.command}"],
    ]


def _list(name: str, items: list[str], words: Words) -> list[str]:
    lines = [f"  - {one_line(item, 600)}" for item in items[:ITEMS_SHOWN]]
    if len(items) > ITEMS_SHOWN:
        lines.append(f"  {words('finding.rest', count=len(items) - ITEMS_SHOWN)}")
    return [words(f"receipt.{name}"), *lines]


def _stage(stage: Entry, failures: list[str]) -> list[str]:
    line = " · ".join([one_line(stage.title, 80), *stage.tags.values()])
    is_news = stage.body and not any(stage.body in failure for failure in failures)
    return [line, f"  - {one_line(stage.body, 600)}"] if is_news else [line]
