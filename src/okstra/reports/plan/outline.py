"""The shapes in which every format shows a plan. All their strings are plain, untrusted text."""

from dataclasses import dataclass, field

from okstra.contracts.plan_gate import ItemClass


@dataclass(frozen=True)
class Code:
    """Paths or commands."""

    lines: list[str]

    def __bool__(self) -> bool:
        return bool(self.lines)


Value = str | Code
Fields = list[tuple[str, Value]]
"""Each with its label."""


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


@dataclass(frozen=True)
class Part:
    """A sub-section."""

    heading: Entry
    entries: list[Entry]
    anchor: str | None = None


@dataclass(frozen=True)
class Chapter:
    """One of the twelve headings. Each format draws the stage graph and the votes itself."""

    name: str
    entries: list[Entry] = field(default_factory=list)
    table: Table | None = None
    parts: list[Part] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.entries or self.table or self.parts)
