"""The shapes in which every format shows a receipt. Their strings are plain, untrusted text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from okstra.reports.entries import Code, Entry, Fields, File, Table, Value
from okstra.reports.graph.layers import StageGraph
from okstra.reports.receipt.checks import Check
from okstra.reports.words import Words

Facts = Sequence[tuple[str, Value | File | None]]
"""Each with the name of its label. Those without a value are left out."""


@dataclass(frozen=True)
class Remark:
    """A review, and what it found."""

    heading: Entry
    findings: list[Entry]


@dataclass(frozen=True)
class Card:
    """A criterion or a stage."""

    heading: Entry
    checks: list[Check]
    reviews: list[Remark] = field(default_factory=list)
    anchor: str | None = None


@dataclass(frozen=True)
class Chapter:
    """Shows what it has, in this order."""

    name: str
    note: str = ""
    graph: StageGraph | None = None
    body: str = ""
    fields: Fields = field(default_factory=list)
    to_copy: dict[str, str] = field(default_factory=dict)
    """By label."""
    items: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    table: Table | None = None
    cards: list[Card] = field(default_factory=list)


def labelled(facts: Facts, words: Words) -> Fields:
    return [(words(f"receipt-field.{name}"), value) for name, value in facts if value]


def literal(text: str | None) -> Code:
    return Code([text] if text else [])
