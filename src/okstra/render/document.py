"""The model of a document: blocks, and the inline parts that their lines are made of.

A plain `str` is always untrusted text, which a writer escapes. `None` may stand wherever a block or
an inline part may, and is left out. A `style` is a list of CSS classes, and an `anchor` is the id
of an element. Markdown ignores both.

No block is changed once it is made. They are not frozen only because that makes them slow to build.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar, dataclass_transform

from okstra.render.excerpts import CodeLine
from okstra.render.graph import Graph

T = TypeVar("T")


@dataclass_transform(eq_default=False)
def _part(cls: type[T]) -> type[T]:
    """Make a dataclass without `__eq__` and `__repr__`, which would only slow the import."""
    return dataclass(slots=True, eq=False, repr=False)(cls)


@_part
class Fixed:
    """Punctuation of okstra's own, which Markdown does not escape. Never put data in it."""

    text: str


@_part
class Code:
    """Paths or commands, each shown as a code span. It is false when there are none."""

    lines: Sequence[str]
    style: str = "verbatim"

    def __bool__(self) -> bool:
        return bool(self.lines)


@_part
class Span:
    """Inline content with a style, an emphasis, or a hint that the page shows as a tooltip."""

    content: "Inline"
    style: str = ""
    emphasis: Literal["bold", "italic"] | None = None
    hint: str = ""


@_part
class Mark:
    """One of okstra's own symbols, such as the tick of a vote. The page shows it in a circle."""

    symbol: str
    style: str
    meaning: str


@_part
class Hyperlink:
    """A label that leads to an address from `links`, or to a `#anchor`, which only the page has.

    Without an address, the label is shown alone.
    """

    label: "Inline"
    address: str | None


@_part
class Join:
    """Inline parts with a separator between them. The page may have a separator of its own."""

    parts: Sequence["Inline"]
    separator: str
    page_separator: str | None = None


@_part
class Either:
    """Inline content that differs between the two formats, or that only one of them shows."""

    markdown: "Inline" = None
    page: "Inline" = None


class Bar(NamedTuple):
    """A stretch of a timeline. `left` and `width` are in percent of the axis."""

    left: float
    width: float
    style: str
    hint: str


@_part
class Bars:
    """One row of a timeline, which only the page draws. A screen reader says `label`."""

    bars: Sequence[Bar]
    label: str


Inline = str | Fixed | Code | Span | Mark | Hyperlink | Join | Either | Bars | None


def bold(content: Inline, style: str = "") -> Span:
    return Span(content, style, "bold")


def quiet(content: Inline) -> Span:
    return Span(content, "quiet")


def badge(label: str, tone: str = "", *, is_bold: bool = True) -> Span:
    """A label that the page shows as a pill, in the colour of the class `tone`."""
    return Span(label, f"tag {tone}".rstrip(), "bold" if is_bold else None)


def spaced(*parts: Inline) -> Join:
    return Join(parts, " ")


def dotted(*parts: Inline) -> Join:
    return Join(parts, " · ")


def chips(*parts: Inline) -> Join:
    """Parts whose styles tell them apart on the page, so that only Markdown needs dots."""
    return Join(parts, " · ", " ")


def parenthesized(content: Inline) -> Join:
    return Join(["(", content, ")"], "")


@_part
class Heading:
    """A heading on its own. One of level 2 usually comes from a `Section`."""

    level: int
    content: Inline
    style: str = ""
    anchor: str | None = None


@_part
class Paragraph:
    """One line of inline content. An empty one is left out."""

    content: Inline
    style: str = ""


@_part
class KeyLine:
    """A line that programs read. Only it may match the document's `reserved` pattern."""

    text: str
    style: str = ""


@_part
class Prose:
    """Untrusted text of any length, whose paragraphs, line breaks and fenced code are kept."""

    text: str


@_part
class Quote:
    """A line that names a speaker, and the prose that the speaker wrote."""

    speaker: Inline
    text: str


@_part
class CodeBlock:
    """Text that is shown exactly as it is, such as a command to copy."""

    text: str
    style: str = ""


@_part
class CodeExcerpt:
    """Numbered lines of a source file, with the cited line marked."""

    lines: Sequence[CodeLine]


@_part
class DiffBlock:
    """The lines of a change. Each starts with "-", "+" or a space."""

    lines: Sequence[str]


@_part
class Bullets:
    """A list. An item that has several blocks is a `Box`. An empty list is left out."""

    items: Sequence["Block"]
    style: str = ""


FieldValue = str | Code | Hyperlink
"""A string is shown as prose."""


@_part
class Fields:
    """Values, each with its label."""

    pairs: Sequence[tuple[str, FieldValue]]


@_part
class Tiles:
    """Short facts under a few labels. The page shows a card for each label, side by side."""

    facts: Mapping[str, Sequence[str]]


class Column(NamedTuple):
    """The head of a table's column, and the style of all its cells."""

    label: Inline
    style: str = ""
    is_page_only: bool = False


@_part
class Table:
    """Rows of cells. A row that is a string is a band, which heads the rows after it."""

    columns: Sequence[Column]
    rows: Sequence[list[Inline] | str]
    style: str = ""


@_part
class Box:
    """Blocks that the page holds together, for example in a card."""

    blocks: Sequence["Block"]
    style: str = ""
    anchor: str | None = None


@_part
class Section:
    """Blocks under a heading of level 2, which may show how many things the section lists."""

    title: Inline
    anchor: str
    blocks: Sequence["Block"]
    style: str = ""
    count: int | None = None


@_part
class Fold:
    """Blocks that the page can fold away behind a summary line. Markdown shows them all."""

    summary: Inline
    blocks: Sequence["Block"]
    is_open: bool
    style: str = ""
    anchor: str | None = None
    heading: Heading | None = None


@_part
class Details:
    """Blocks that both formats fold away behind a label. One without blocks is left out."""

    label: str
    blocks: Sequence["Block"]
    style: str = "more"
    is_telling: bool = False
    """Whether the label is worth printing alone, in a terminal, which has nothing to unfold."""


@_part
class Only:
    """Blocks that only one of the two formats shows."""

    format: Literal["markdown", "page"]
    blocks: Sequence["Block"]


@_part
class Nav:
    """The page's links to each section among `blocks`. It does not show the blocks themselves."""

    blocks: Sequence["Block"]


Text = Heading | Paragraph | KeyLine | Prose | Quote | CodeBlock | CodeExcerpt | DiffBlock
Figure = Bullets | Fields | Tiles | Table | Graph
Container = Box | Section | Fold | Details | Only | Nav
Block = Text | Figure | Container | None


def page_only(*blocks: Block, unless: object = False) -> Block:
    """Blocks that Markdown leaves out, unless the condition holds."""
    return Box(blocks) if unless else Only("page", blocks)


def flattened(blocks: Iterable[Block]) -> Iterator[Text | Figure | Details]:
    """The blocks as Markdown and a terminal show them: in a row, without what only the page has."""
    for block in blocks:
        match block:
            case None | Nav() | Only("page"):
                pass
            case Box() | Only():
                yield from flattened(block.blocks)
            case Section(title, count=count):
                yield Heading(2, spaced(title, None if count is None else f"({count:,})"))
                yield from flattened(block.blocks)
            case Fold():
                yield from flattened([block.heading, Paragraph(block.summary), *block.blocks])
            case _:
                yield block


@_part
class Document:
    """A whole report, ready for any writer."""

    title: str
    language: str
    header: Sequence[Block]
    blocks: Sequence[Block]
    footer: str
    style_sheets: Sequence[Path] = ()
    """They follow the page's own, in this order."""
    front_matter: str = ""
    """The first lines of the Markdown, written as they are."""
    reserved: re.Pattern[str] | None = None
    """What programs look for at the start of a Markdown line, and other text must not imitate."""
