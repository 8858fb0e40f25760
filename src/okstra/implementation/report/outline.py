"""The shapes in which every format shows a receipt. Their strings are plain, untrusted text."""

from dataclasses import dataclass, field

from okstra.implementation.report.checks import Check
from okstra.render.entries import Entry, Fields, Table
from okstra.render.graph.layers import StageGraph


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
