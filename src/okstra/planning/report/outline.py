"""The shapes in which every format shows a plan. All their strings are plain, untrusted text."""

from dataclasses import dataclass, field

from okstra.render.entries import Entry, Table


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
