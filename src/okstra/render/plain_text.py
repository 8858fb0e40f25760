"""The writer that turns a document into text for a terminal. It leaves out what is folded.

Control characters in the text are spelled out, so the only escape sequences are the writer's own.
"""

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from okstra.render import document as doc
from okstra.render.excerpts import numbered, passages
from okstra.render.graph import Graph
from okstra.util.text import printable, spelled_out

_INDENT = "  "
_NARROWEST = 20
_BOLD, _RED, _GREEN = "1", "31", "32"


@dataclass(frozen=True)
class TerminalFormat:
    """The width and the colours of a terminal. Without a width, no line is wrapped."""

    width: int | None = None
    has_colour: bool = False

    def fits(self, line: str) -> bool:
        return self.width is None or _columns(line) <= self.width

    def wrapped(self, line: str, hanging: str = "") -> list[str]:
        if self.width is None:
            return [line] if line else []
        # Wide letters take two columns. A path or a command stays whole, to be copied.
        width = max(_NARROWEST, self.width * len(line) // max(1, _columns(line)))
        return textwrap.wrap(
            line, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
        )

    def indented(self) -> "TerminalFormat":
        return replace(self, width=self.width and self.width - len(_INDENT))

    def styled(self, line: str, code: str | None) -> str:
        return f"\x1b[{code}m{line}\x1b[0m" if code and self.has_colour else line


def to_text(blocks: Iterable[doc.Block], screen: TerminalFormat) -> str:
    """Write blocks as text. All but headings are indented, so that a worker cannot forge one."""
    lines: list[str] = []
    follows_heading = True
    for block in doc.flattened(blocks):
        is_heading = isinstance(block, doc.Heading)
        own = _lines(block, screen) if is_heading else _indented(_lines(block, screen.indented()))
        if own:
            lines += own if not lines or (follows_heading and not is_heading) else ["", *own]
            follows_heading = is_heading
    return "\n".join(lines)


def _lines(block: doc.Text | doc.Figure | doc.Details, screen: TerminalFormat) -> list[str]:
    if isinstance(block, doc.Details):
        return screen.wrapped(_line(block.label)) if block.is_telling else []
    return _figure(block, screen) if isinstance(block, doc.Figure) else _text(block, screen)


def _text(block: doc.Text, screen: TerminalFormat) -> list[str]:
    match block:
        case doc.Heading(_, content):
            return [screen.styled(line, _BOLD) for line in screen.wrapped(_line(content), _INDENT)]
        case doc.Paragraph(content) | doc.KeyLine(content):
            return screen.wrapped(_line(content))
        case doc.Prose(text):
            return _prose(text, screen)
        case doc.Quote(speaker, text):
            return [*screen.wrapped(_line(speaker)), *_indented(_prose(text, screen.indented()))]
        case doc.CodeBlock(text):
            return _indented(printable(text).splitlines())
        case doc.CodeExcerpt(lines):
            return list(map(_code_line, numbered(lines)))
        case doc.DiffBlock(lines):
            colours = {"-": _RED, "+": _GREEN}
            return [screen.styled(_code_line(line), colours.get(line[:1])) for line in lines]


def _prose(text: str, screen: TerminalFormat) -> list[str]:
    lines = []
    for passage, is_code in passages(text):
        for line in passage.splitlines():
            lines += _indented([line]) if is_code else screen.wrapped(line) or [""]
    return lines


def _figure(block: doc.Figure, screen: TerminalFormat) -> list[str]:
    inner = screen.indented()
    match block:
        case doc.Bullets(items):
            parts = (doc.flattened([item]) for item in items)
            return _listed([line for b in part for line in _lines(b, inner)] for part in parts)
        case doc.Fields(pairs):
            return _listed(_field(label, value, inner) for label, value in pairs)
        case doc.Tiles(tiles):
            return _listed(_field(label, "; ".join(facts), inner) for label, facts in tiles.items())
        case doc.Table():
            return _table(block, screen)
        case Graph():
            return []  # It only draws the stages that the blocks after it list.


def _listed(items: Iterable[list[str]]) -> list[str]:
    return [line for item in items if item for line in (f"- {item[0]}", *_indented(item[1:]))]


def _field(label: str, value: doc.FieldValue, screen: TerminalFormat) -> list[str]:
    if isinstance(value, doc.Code) and value:
        first, *rest = printable("\n".join(value.lines)).splitlines() or [""]
        return (
            [f"{_line(label)}:", *_indented([first, *rest])]
            if rest
            else [f"{_line(label)}: {first}"]
        )
    if isinstance(value, str) and "\n" in value:
        return _text(doc.Quote(label, value), screen)
    return screen.wrapped(f"{_line(label)}: {_line(value)}")


def _table(table: doc.Table, screen: TerminalFormat) -> list[str]:
    """Columns side by side. If they do not fit, the widest goes under the others, in each row."""
    shown = [index for index, column in enumerate(table.columns) if not column.is_page_only]
    rows = [
        [_line(row)] if isinstance(row, str) else [_line(row[index]) for index in shown]
        for row in ([column.label for column in table.columns], *table.rows)
    ]
    whole_rows = [row for row in rows if len(row) == len(shown)]
    widths = [max(map(_columns, column)) for column in zip(*whole_rows, strict=True)]
    lines = [_side_by_side(row, widths) for row in rows]
    if all(map(screen.fits, lines)):
        return lines
    widest, lines = widths.index(max(widths)), []
    del widths[widest]
    for row in rows:
        below = row.pop(widest) if len(row) == len(shown) else ""
        line = _side_by_side(row, widths)
        lines += [line] if screen.fits(line) else screen.wrapped(" · ".join(row), _INDENT)
        lines += _indented(screen.indented().wrapped(below))
    return lines


def _side_by_side(cells: list[str], widths: list[int]) -> str:
    return "  ".join(map(_padded, cells, widths)).rstrip()


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _columns(cell))


def _columns(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _indented(lines: Sequence[str]) -> list[str]:
    return [line and _INDENT + line for line in lines]


def _code_line(text: str) -> str:
    return spelled_out(text).replace("\n", " ")


def _line(part: doc.Inline) -> str:
    return " ".join(printable(_inline(part)).split())


def _inline(part: doc.Inline) -> str:
    match part:
        case None | doc.Bars():
            return ""
        case str(text) | doc.Fixed(text) | doc.Mark(text):
            return text
        case doc.Code(lines):
            return ", ".join(lines)
        case doc.Span(inner) | doc.Hyperlink(inner) | doc.Either(inner):
            return _inline(inner)
        case doc.Join(parts, separator):
            return separator.join(filter(None, map(_inline, parts)))
