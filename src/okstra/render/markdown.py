"""The writer that turns a document into Markdown.

Users approve Markdown that is later compared with a fresh rendering. So any change to the bytes
that this module writes needs a new okstra version.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from html import escape

from okstra.render import document as doc
from okstra.render.excerpts import numbered
from okstra.render.graph import Graph
from okstra.render.markdown_text import code, fenced, prose, text
from okstra.util.text import one_line

LONGEST_NODE_TITLE = 60

# Mermaid takes "direction TB" for a statement even inside quotes.
_UNSAFE_IN_MERMAID = re.compile(r"[^\w ,.·…-]|_|(?<=direction) ")


def to_markdown(document: doc.Document) -> str:
    chunks = [document.front_matter] if document.front_matter else []
    for block, chunk in _chunks([*document.header, *document.blocks]):
        is_forged = document.reserved and document.reserved.search(chunk)
        # An indent of one space hides a line from programs, and Markdown ignores it.
        is_indented = is_forged and not isinstance(block, doc.KeyLine)
        chunks.append(textwrap.indent(chunk, " ") if is_indented else chunk)
    return "\n\n".join([*chunks, "---", text(document.footer)]) + "\n"


def fragment(blocks: Iterable[doc.Block], *, is_item: bool = False) -> str:
    """Blocks as Markdown, without a document around them or a final newline."""
    return "\n\n".join(chunk for _, chunk in _chunks(blocks, is_item=is_item))


def unfolded_size(blocks: Iterable[doc.Block]) -> int:
    """How many bytes the blocks take in Markdown. What a fold holds does not count."""
    shown = (
        f"{_opening(block)}</details>" if isinstance(block, doc.Details) else _written(block)
        for block in doc.flattened(blocks)
    )
    return sum(len(chunk.encode()) + len("\n\n") for chunk in shown if chunk)


def _chunks(blocks: Iterable[doc.Block], *, is_item: bool = False) -> list[tuple[doc.Block, str]]:
    """The stretches of text that blank lines part, each with the last block that went into it."""
    chunks: list[tuple[doc.Block, str]] = []
    for block in doc.flattened(blocks):
        written = _written(block)
        if not written and (chunks or not is_item):  # An item keeps its first line, even empty.
            continue
        # A list goes on from the list before it, and in an item it follows any line directly.
        if chunks and _is_list(block) and (is_item or _is_list(chunks[-1][0])):
            written = f"{chunks.pop()[1]}\n{written}"
        chunks.append((block, written))
    return chunks


def _is_list(block: doc.Block) -> bool:
    return isinstance(block, doc.Bullets | doc.Fields)


def _written(block: doc.Text | doc.Figure | doc.Details) -> str:
    if isinstance(block, doc.Details):
        inner = fragment(_opened(block.blocks))
        return inner and f"{_opening(block)}\n\n{inner}\n\n</details>"
    return _figure(block) if isinstance(block, doc.Figure) else _text(block)


def _opening(block: doc.Details) -> str:
    # The label stands in HTML, where Markdown's escapes do nothing.
    return f"<details><summary>{escape(one_line(block.label), quote=False)}</summary>"


def _opened(blocks: Iterable[doc.Block]) -> Iterator[doc.Block]:
    """The blocks with their folds opened, so that one click shows all that a fold holds."""
    for block in doc.flattened(blocks):
        yield from _opened(block.blocks) if isinstance(block, doc.Details) else [block]


def _text(block: doc.Text) -> str:
    match block:
        case doc.Heading(level, content):
            return f"{'#' * level} {_line(content)}"
        case doc.Paragraph(content):
            return _line(content)
        case doc.KeyLine():
            return text(block.text)
        case doc.Prose():
            return prose(block.text)
        case doc.Quote(speaker):
            return _quote(_line(speaker), block.text)
        case doc.CodeBlock():
            return fenced(block.text)
        case doc.CodeExcerpt(lines):
            return fenced("\n".join(numbered(lines))) if lines else ""
        case doc.DiffBlock(lines):
            return fenced("\n".join(lines), "diff")


def _quote(speaker: str, untrusted: str) -> str:
    """Write a quote. It shares the speaker's line, unless it has several lines."""
    spoken = prose(untrusted)
    if "\n" in spoken:
        return f"{speaker}\n\n{spoken}"
    return f"{speaker}: {spoken}" if spoken else speaker


def _figure(block: doc.Figure) -> str:
    match block:
        case doc.Bullets(items):
            return _bullets(fragment([item], is_item=True) for item in items if item)
        case doc.Fields(pairs):
            return _bullets(_field(text(label), value) for label, value in pairs)
        case doc.Tiles(tiles):
            return _bullets(f"**{text(k)}**: {text('; '.join(v))}" for k, v in tiles.items())
        case doc.Table():
            return _table(block)
        case Graph():
            return _flowchart(block)


def _bullets(items: Iterable[str]) -> str:
    return "\n".join("- " + re.sub(r"\n(?=.)", "\n  ", item) for item in items)


def _field(label: str, value: doc.FieldValue) -> str:
    if isinstance(value, str):
        return _quote(label, value)
    # A code span would change the white space of a command.
    if isinstance(value, doc.Code) and any(line != " ".join(line.split()) for line in value.lines):
        return "\n\n".join([label, *map(fenced, value.lines)])
    return f"{label}: {_line(value)}"


def _table(table: doc.Table) -> str:
    shown = [index for index, column in enumerate(table.columns) if not column.is_page_only]

    def cells(row: list[doc.Inline] | str) -> list[str]:
        if isinstance(row, str):
            return [f"**{text(row)}**"]
        return [_inline(row[index], in_cell=True) or "" for index in shown]

    head = cells([column.label for column in table.columns])
    lines = [head, ["---"] * len(head), *map(cells, table.rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _flowchart(graph: Graph) -> str:
    lines = []
    for number, node in graph.nodes.items():
        label = f"{node.name} · {one_line(node.title, LONGEST_NODE_TITLE)}"
        label += f" · {node.status}" if node.status else ""
        safe = _UNSAFE_IN_MERMAID.sub(lambda match: f"#{ord(match[0])};", label)
        lines.append(f'S{number}["{safe}"]')
    for source, target in graph.edges():
        lines.append(
            f"S{source} {'-.->' if graph.closes_cycle(source, target) else '-->'} S{target}"
        )
    return "\n  ".join(["```mermaid\nflowchart TD", *lines]) + "\n```"


def _line(content: doc.Inline) -> str:
    return _inline(content, in_cell=False) or ""


def _inline(part: doc.Inline, *, in_cell: bool) -> str | None:
    """Write an inline part. Returns None if Markdown omits it, so that it gets no separator."""
    match part:
        case str():
            return text(part)
        case None | doc.Bars():
            return None
        case doc.Fixed(own) | doc.Mark(own):
            return own
        case doc.Code(lines):
            # A `|` ends a table's cell even inside a code span.
            return ", ".join(
                text(line) if in_cell and "|" in line else code(line) for line in lines
            )
        case doc.Span(content, emphasis=emphasis):
            inner = _inline(content, in_cell=in_cell)
            stars = {"bold": "**", "italic": "*", None: ""}[emphasis]
            return None if inner is None else f"{stars}{inner}{stars}"
        case doc.Hyperlink(label, address):
            inner = _inline(label, in_cell=in_cell)
            return f"[{inner}]({address})" if address and not address.startswith("#") else inner
        case doc.Join(parts, separator):
            written = (_inline(each, in_cell=in_cell) for each in parts)
            return separator.join(each for each in written if each is not None)
        case doc.Either(markdown):
            return _inline(markdown, in_cell=in_cell)
