"""The writer that turns a document into one HTML page, which needs no network and no JavaScript.

Text reaches the page only through `_escaped`, and attributes only through `_element`.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from html import escape
from pathlib import Path

from okstra.contracts.translation import is_right_to_left
from okstra.render import document as doc
from okstra.render.excerpts import passages
from okstra.render.graph import BOX_HEIGHT, BOX_WIDTH, Drawing, Graph, PlacedNode
from okstra.util.text import printable

STYLE_SHEET = Path(__file__).with_name("page.css")

_CODE_SPAN = re.compile(r"(?<!`)(``?)([^`\n]+)\1(?!`)")
_GRAPH_SHAPES = (
    '<marker id="arrowhead" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" '
    'orient="auto"><polygon points="0,0 8,4 0,8"/></marker>'
    f'<clipPath id="inside-box"><rect width="{BOX_WIDTH - 6}" height="{BOX_HEIGHT}"/></clipPath>'
)


def to_html(document: doc.Document) -> str:
    css = "\n".join(sheet.read_text("utf-8") for sheet in (STYLE_SHEET, *document.style_sheets))
    # The policy allows this one style sheet and nothing else, should escaping ever fail.
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    direction = ' dir="rtl"' if is_right_to_left(document.language) else ""
    return f"""<!doctype html>
<html lang="{_escaped(document.language)}"{direction}>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<title>{_escaped(document.title)}</title>
<style>{css}</style>
</head>
<body>
<header>{_blocks(document.header)}</header>
<main>
{_blocks(document.blocks)}
</main>
<footer class="quiet">{_line(document.footer)}</footer>
</body>
</html>
"""


@lru_cache(maxsize=256)  # Most strings are the same few classes and labels.
def _escaped(text: str) -> str:
    return escape(text if text.isprintable() else printable(text))


def _element(tag: str, markup: str, style: str = "", /, **attributes: object) -> str:
    """An element around `markup`, which is escaped already. Empty attributes are left out."""
    start = f'{tag} class="{_escaped(style)}"' if style else tag
    for name, value in attributes.items():
        if value is not None and value != "":
            start += f' {name.replace("_", "-")}="{_escaped(str(value))}"'
    return f"<{start}>{markup}</{tag}>"


def _blocks(blocks: Iterable[doc.Block]) -> str:
    return "\n".join(filter(None, map(_block, blocks)))


def _block(block: doc.Block) -> str:
    if block is None:
        return ""
    if isinstance(block, doc.Text):
        return _text(block)
    return _figure(block) if isinstance(block, doc.Figure) else _container(block)


def _container(block: doc.Container) -> str:
    match block:
        case doc.Only(shown_in, blocks):
            return _blocks(blocks) if shown_in == "page" else ""
        case doc.Box(blocks, style, anchor):
            inner = _blocks(blocks)
            return (
                _element("div", inner, style, id=anchor) if inner and (style or anchor) else inner
            )
        case doc.Section(title, anchor, blocks, style, count):
            number = None if count is None else doc.quiet(f"{count:,}")
            inner = _blocks([doc.Heading(2, doc.spaced(title, number)), *blocks])
            return _element("section", inner, style, id=anchor)
        case doc.Fold(summary, blocks, is_open, style, anchor, heading):
            inner = _element("summary", _block(heading) + _line(summary)) + _blocks(blocks)
            return _element("details", inner, style, id=anchor, open="open" if is_open else None)
        case doc.Details(label, blocks, style):
            inner = _blocks(blocks)
            return inner and _element("details", _element("summary", _line(label)) + inner, style)
        case doc.Nav(blocks):
            return _element("nav", "\n".join(map(_line, _links_to(blocks))))


def _links_to(blocks: Iterable[doc.Block]) -> Iterator[doc.Hyperlink]:
    for block in blocks:
        match block:
            case doc.Section(title, anchor, count=count):
                number = None if count is None else doc.bold(f"{count:,}")
                yield doc.Hyperlink(doc.spaced(title, number), f"#{anchor}")
            case doc.Box(inner) | doc.Only("page", inner):
                yield from _links_to(inner)


def _text(block: doc.Text) -> str:
    match block:
        case doc.Heading(level, content, style, anchor):
            return _element(f"h{level}", _line(content), style, id=anchor)
        case doc.Paragraph(content, style) | doc.KeyLine(content, style):
            return _element("p", line, style) if (line := _line(content)) else ""
        case doc.Prose(text):
            return _blocks(
                doc.CodeBlock(passage) if is_code else doc.Paragraph(passage, "prose")
                for passage, is_code in passages(text)
            )
        case doc.Quote(speaker, text):
            return _blocks([doc.Paragraph(speaker), doc.Prose(text)])
        case doc.CodeBlock(text, style):
            return _element("pre", _escaped(text), style)
        case doc.CodeExcerpt(lines):
            rows = "".join(
                _element("mark" if is_cited else "span", f"{_escaped(text)}\n", data_line=number)
                for number, text, is_cited in lines
            )
            return rows and _element("pre", _element("code", rows), "excerpt")
        case doc.DiffBlock(lines):
            tags = {"-": "del", "+": "ins"}
            rows = "".join(
                _element(tags.get(line[:1], "span"), f"{_escaped(line)}\n") for line in lines
            )
            return _element("pre", _element("code", rows), "diff")


def _figure(block: doc.Figure) -> str:
    match block:
        case doc.Bullets(items, style):
            listed = "\n".join(_item(item) for item in items if item)
            return listed and _element("ul", listed, style)
        case doc.Fields(pairs):
            listed = "\n".join(_field(label, value) for label, value in pairs)
            return listed and _element("dl", listed)
        case doc.Tiles(tiles):
            cards = [
                doc.Box(
                    [doc.Heading(3, label, "kicker"), *map(doc.Paragraph, facts)], "card padded"
                )
                for label, facts in tiles.items()
            ]
            return _element("div", _blocks(cards), "tiles")
        case doc.Table():
            return _table(block)
        case Graph():
            return _graph(block)


def _item(item: doc.Block) -> str:
    if isinstance(item, doc.Box):
        return _element("li", _blocks(item.blocks), item.style, id=item.anchor)
    return _element("li", _block(item))


def _field(label: str, value: doc.FieldValue) -> str:
    shown = _text(doc.Prose(value)) if isinstance(value, str) else _line(value)
    return _element("dt", _line(label)) + _element("dd", shown)


def _table(table: doc.Table) -> str:
    columns = table.columns

    def cells(row: list[doc.Inline] | str) -> str:
        if isinstance(row, str):
            return _element("th", _line(row), "band", colspan=len(columns))
        pairs = zip(row, columns, strict=True)
        return "".join(_element("td", _line(cell), column.style) for cell, column in pairs)

    head = "".join(_element("th", _line(c.label), c.style, scope="col") for c in columns)
    rows = "\n".join(_element("tr", row) for row in (head, *map(cells, table.rows)))
    return _element("div", _element("table", rows, table.style), "card scroll")


def _graph(graph: Graph) -> str:
    drawing = Drawing(graph)
    shapes = [_GRAPH_SHAPES, *(_element("path", "", d=lane) for lane in drawing.lanes())]
    for path, closes_cycle in drawing.arrows():
        hint, style = (_svg_hint(graph.cycle_hint), "cycle") if closes_cycle else ("", "")
        shapes.append(_element("path", hint, style, marker_end="url(#arrowhead)", d=path))
    shapes += map(_node, drawing.boxes())
    size = {"width": drawing.width, "height": drawing.height}
    svg = _element("svg", "\n".join(shapes), **size, role="group", aria_label=graph.label)
    return _element("div", svg, "card graph", tabindex=0)


def _node(box: PlacedNode) -> str:
    node = box.node
    label = " · ".join(filter(None, (node.name, node.status or node.note)))
    shapes = [
        _svg_hint(node.title),
        _element("rect", "", width=BOX_WIDTH, height=BOX_HEIGHT, rx=8),
        _element("text", _escaped(label), "label", x=12, y=20),
        *(
            _element("text", _escaped(line), clip_path="url(#inside-box)", x=12, y=39 + 17 * index)
            for index, line in enumerate(box.title_lines)
        ),
    ]
    link = _element("a", "".join(shapes), href=node.anchor and f"#{node.anchor}")
    return _element("g", link, node.style, transform=f"translate({box.x} {box.y})")


def _svg_hint(text: str) -> str:
    return _element("title", _escaped(text))


def _bars(row: doc.Bars) -> str:
    """Draw a row of a timeline as SVG, since the page's policy forbids style attributes."""
    shapes = "".join(
        _element("rect", _svg_hint(hint), style, x=f"{left}%", width=f"{width}%", height=16, rx=3)
        for left, width, style, hint in row.bars
    )
    return _element("svg", shapes, "bars", height=16, role="img", aria_label=row.label)


def _line(part: doc.Inline) -> str:
    match part:
        case None:
            return ""
        case str():  # It is escaped first, so the only tags are those of its code spans.
            safe = _escaped(part)
            return _CODE_SPAN.sub(r"<code>\2</code>", safe) if "`" in safe else safe
        case doc.Fixed(text):
            return _escaped(text)
        case doc.Code(lines, style):
            return " ".join(_element("code", _escaped(line), style) for line in lines)
        case doc.Span(content, style, emphasis, hint):
            tag = {"bold": "b", "italic": "i", None: "span"}[emphasis]
            return _element(tag, _line(content), style, title=hint)
        case doc.Mark(symbol, style, meaning):
            return _element("span", _escaped(symbol), f"mark {style}", role="img", title=meaning)
        case doc.Hyperlink(label, address):
            return _element("a", _line(label), href=address) if address else _line(label)
        case doc.Join(parts, separator, page_separator):
            return _escaped(page_separator or separator).join(filter(None, map(_line, parts)))
        case doc.Either(page=page):
            return _line(page)
        case doc.Bars():
            return _bars(part)
