"""The two writers, on documents that no feature has laid out."""

import html
import re

import pytest

from okstra.render import document as doc
from okstra.render.excerpts import CodeLine
from okstra.render.graph import Graph, Node
from okstra.render.html import to_html
from okstra.render.markdown import fragment, to_markdown
from tests.review.report.test_markdown import structure


def document(*blocks, **keys):
    return doc.Document("Title", "en", [], blocks, "Footer", **keys)


def body(*blocks):
    return re.search("(?s)<main>\n(.*)\n</main>", to_html(document(*blocks)))[1]


def every_block(text):
    """Each block and each inline part, with `text` wherever a string may go."""
    line = doc.dotted(
        text,
        doc.Code([text], text),
        doc.Span(text, text, "bold", text),
        doc.Mark("✓", text, text),
        doc.Hyperlink(text, f"#{text}"),
        doc.Either(text, text),
        doc.Bars([doc.Bar(0, 1, text, text)], text),
    )
    blocks = [
        doc.Heading(3, line, text, text),
        doc.KeyLine(text, text),
        doc.Prose(text),
        doc.CodeBlock(text, text),
        doc.CodeExcerpt([CodeLine(1, text, is_cited=True)]),
        doc.Bullets([doc.Box([doc.Quote(line, text)], text, text)], text),
        doc.Fields([(text, text), (text, doc.Code([text]))]),
        doc.Tiles({text: [text]}),
        doc.Table([doc.Column(line, text)], [text, [line]], text),
        Graph({1: Node(text, text, [1], text, text, text, text)}, text, text),
        doc.Fold(line, [doc.Paragraph(line, text)], True, text, text),
    ]
    section = doc.Section(line, text, blocks, text, count=1)
    return doc.Document(text, text, [doc.Nav([section])], [section], text)


@pytest.mark.parametrize("text", ['"><b x="', "'></pre><i>", "# [a](b) | *c*", "- \x1b[2J<!--"])
def test_text_adds_no_element_and_no_attribute_wherever_it_stands(text):
    def markup(said):
        return re.findall(r'</?\w+| [\w-]+="', to_html(every_block(said)))

    assert markup(text) == markup("x")
    assert structure(to_markdown(every_block(text))) == structure(to_markdown(every_block("x")))
    assert "\x1b" not in to_html(every_block(text)) + to_markdown(every_block(text))


def test_what_one_format_lacks_leaves_no_separator_behind():
    blocks = [
        doc.Paragraph(doc.dotted("a", None, doc.Either(page="b"), doc.Either(markdown="c"))),
        doc.page_only(doc.Paragraph("d")),
        doc.page_only(doc.Paragraph("e"), unless=True),
        doc.Only("markdown", [doc.Paragraph("f")]),
        doc.Bullets([]),
    ]

    assert fragment(blocks) == "a · c\n\ne\n\nf"
    assert body(*blocks) == "<p>a · b</p>\n<p>d</p>\n<p>e</p>"


def test_lists_that_follow_each_other_are_one_list_in_markdown():
    item = doc.Box([doc.Paragraph("a"), doc.Prose("b"), doc.Fields([("c", "d")])])

    written = fragment([doc.Box([doc.Bullets([item])], "card"), doc.Fields([("e", "f")])])

    assert written == "- a\n\n  b\n  - c: d\n- e: f"


def test_a_bar_in_code_does_not_end_a_cell_and_a_page_column_is_not_in_markdown():
    columns = [doc.Column("a"), doc.Column("b", is_page_only=True)]
    table = doc.Table(columns, [[doc.Code(["x|y", "z"]), "only here"]])

    assert fragment([table]) == "| a |\n| --- |\n| x\\|y, `z` |"
    assert "<td>only here</td>" in body(table)


def test_only_a_key_line_may_start_as_a_reserved_line_does():
    blocks = doc.KeyLine("Result: yes"), doc.Paragraph("Result: no"), doc.CodeBlock("Result: no")

    written = to_markdown(document(*blocks, reserved=re.compile("(?m)^Result:")))

    assert re.findall("(?m)^Result: .*", written) == ["Result: yes"]
    assert written.count("Result: no") == 2


def test_navigation_leads_to_the_sections_that_the_page_has():
    a, b, c = (doc.Section(f"{name} & co", name, []) for name in "abc")
    nav = doc.Nav([a, None, doc.page_only(b), doc.Only("markdown", [c])])

    links = re.findall('<a href="(.*?)">(.*?)</a>', html.unescape(body(nav)))

    assert links == [("#a", "a & co"), ("#b", "b & co")]
    assert fragment([nav]) == ""
