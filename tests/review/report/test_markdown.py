"""Checked by a real Markdown parser, the one that `rich` brings."""

from collections import Counter
from functools import cache

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from okstra.render import markdown_text
from okstra.render.document import Column, Table
from okstra.render.markdown import fragment
from tests.review.report.samples import RENDERERS, eventful, saying

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
SYNTAX = [
    *"`|\\\n*_#>-=![]()<&: x",
    *("```", "\n```\n", "~~~", "\n\n", "\n# ", "\n---\n", "\n1. ", "    ", "\t", "&lt;", "`x`"),
    *("<script>", "<!--", "[a](https://evil.example)", "![a](b)", "<https://evil.example>"),
    *("``", "``x``"),
    *("\n[a]: https://evil.example\n", "\n| a |\n| - |\n"),
]
hostile = st.lists(st.sampled_from(SYNTAX), max_size=12).map("".join)


def structure(markdown):
    """Every element but those that a worker may make: text, paragraphs and code."""
    tokens = [t for block in PARSER.parse(markdown) for t in (block, *(block.children or ()))]
    allowed = ("text", "inline", "paragraph", "softbreak", "hardbreak", "code_inline", "fence")
    return Counter(
        token.type
        for token in tokens
        if not token.type.startswith(allowed)
        # A path is linked or not by whether it is inside the project.
        and token.type != "link_close"
        and not token.attrs.get("href", "").startswith("../")
    )


@cache
def structure_after_saying(start):
    # Always two lines, since a task of more than one gets a section of its own.
    return structure(RENDERERS["md"](saying(f"{start}x\nx")))


@given(hostile)
@example("".join(SYNTAX))
@example("`\n<script>`")
def test_a_worker_cannot_change_the_structure(text):
    assert structure_after_saying(text) == structure_after_saying("")


@given(hostile)
def test_a_table_cell_shows_all_that_was_said(text):
    table = fragment([Table([Column("a"), Column("b")], [[text, "end"]])])

    *_, cell, last = (token for token in PARSER.parse(table) if token.type == "inline")

    shown = "".join(child.content for child in cell.children)
    assert "".join(shown.replace("`", "").split()) == "".join(text.replace("`", "").split())
    assert last.content == "end"


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("`shell=True` in run_job() is bad!", "`shell=True` in run_job() is bad!"),
        ("see https://a.example, www.b.example", r"see https\://a.example, www\.b.example"),
        ("``Markup`` of `<b>`", r"``Markup`` of \`\<b>\`"),
        ("mail a@b.example", "mail a@&NoBreak;b.example"),
    ],
)
def test_text_stays_readable_and_bare_addresses_stay_text(said, written):
    assert markdown_text.text(said) == written


def test_the_cited_line_is_marked():
    assert "  40 |     try:\n> 41 |         return charge(" in RENDERERS["md"](eventful())
