"""Finding a cited line again, and telling it from a copy."""

import pytest

from okstra.contracts.dismissals import Anchor
from okstra.review.rules.anchors import as_lines, blocks_around, has_copies, line_of

KEY = "def key(text):\n    return md5(text)\n"
OTHER = "def other(text):\n    return md5(text)\n"
GAP = "\n\n"


def anchor_at(text, line):
    lines = as_lines(text)
    anchor = Anchor(
        line=line,
        code=lines[line - 1].strip(),
        before=lines[max(0, line - 3) : line - 1],
        after=lines[line : line + 2],
        within=blocks_around(lines, line),
    )
    anchor.has_copies = has_copies(anchor, lines)
    return anchor


@pytest.mark.parametrize(
    ("before", "line", "after", "found"),
    [
        pytest.param(KEY, 2, "import os\n" + KEY, 3, id="moved-down"),
        pytest.param(KEY, 2, OTHER + GAP + KEY, 6, id="a-copy-takes-its-line"),
        pytest.param(KEY, 2, KEY.replace("\n", "\r\n").replace("    ", "\t"), 2, id="reformatted"),
        pytest.param(KEY, 2, OTHER, 2, id="function-renamed"),
        pytest.param(KEY, 2, KEY.replace("\n", "\n" + "    x()\n" * 9, 1), 11, id="lines-put-in"),
        pytest.param(KEY, 2, KEY.replace("md5", "sha256"), None, id="edited"),
        pytest.param(KEY, 2, KEY.replace("md5", "sha256") + GAP + OTHER, None, id="only-a-copy"),
        pytest.param(KEY + GAP + OTHER, 2, OTHER, None, id="an-older-copy-is-left"),
        pytest.param("a = 1\nKEY = 7\nb = 2\n", 2, "KEY = 7\nc = 3\n", 1, id="top-level"),
    ],
)
def test_a_line_is_found_where_it_has_gone(before, line, after, found):
    assert line_of(anchor_at(before, line), as_lines(after)) == found
