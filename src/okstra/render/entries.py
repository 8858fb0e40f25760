"""The shapes that a plan and a receipt are made of. Their strings are plain, untrusted text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from okstra.contracts.plan_gate import ItemClass
from okstra.render.i18n import Words


@dataclass(frozen=True)
class Code:
    """Paths or commands."""

    lines: list[str]

    def __bool__(self) -> bool:
        return bool(self.lines)


@dataclass(frozen=True)
class File:
    """A file of the project, shown as a link."""

    path: str


Value = str | Code
Fields = list[tuple[str, Value | File]]
"""Each with its label."""
Facts = Sequence[tuple[str, Value | File | None]]
"""Each with the name of its label."""


@dataclass(frozen=True)
class Entry:
    title: str
    id: str | None = None
    body: str = ""
    tickets: list[str] = field(default_factory=list)
    """As `[TICKETID: X]` has them: only the X."""
    tags: dict[str, str] = field(default_factory=dict)
    """By a name that is the same in every language."""
    fields: Fields = field(default_factory=list)
    doubt: ItemClass | None = None
    """Its class, unless that is full consensus."""


@dataclass(frozen=True)
class Table:
    head: list[str]
    rows: list[list[Value]]


def labelled(table: str, facts: Facts, words: Words) -> Fields:
    """By that table of the catalogue. Facts without a value are left out."""
    return [(words(f"{table}.{name}"), value) for name, value in facts if value]


def literal(text: str | None) -> Code:
    return Code([text] if text else [])
