"""Entries, which plans and receipts are made of: a title, some prose and labelled fields."""

from collections.abc import Iterable, Sequence

from okstra.render.document import (
    Block,
    Box,
    Bullets,
    Code,
    Fields,
    FieldValue,
    Inline,
    Paragraph,
    Prose,
    bold,
    chips,
    spaced,
)
from okstra.render.i18n import Words

Facts = Sequence[tuple[str, FieldValue | None]]
"""Values, each with the name of its label in the catalogue."""


def headline(title: Inline, *tags: Inline, item_id: str | None = None) -> Inline:
    return chips(spaced(bold(item_id, "id") if item_id else None, title), *tags)


def entry(line: Inline, body: str = "", *details: Block, style: str = "") -> Box:
    return Box([Paragraph(line, "title"), Prose(body), *details], style)


def entry_list(entries: Iterable[Block]) -> Bullets:
    return Bullets([*entries], "card rows entries")


def labelled(table: str, facts: Facts, words: Words) -> Fields:
    """The facts that have a value, with labels from that table of the catalogue."""
    return Fields([(words(f"{table}.{name}"), value) for name, value in facts if value])


def literal(text: str | None) -> Code:
    return Code([text] if text else [])
