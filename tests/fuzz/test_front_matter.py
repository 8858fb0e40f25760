"""Front matter that was edited by hand is refused by its line, or can be read and rewritten."""

from hypothesis import example, given

from okstra.planning.rules.front_matter import body_of, read_front_matter, with_front_matter
from okstra.util.errors import BadInput
from tests.fuzz.mutation import garbled
from tests.fuzz.properties import can_be_shown, fuzzing

PAGES = [
    '---\napproved: true  # by Kim\nimplementation-option: "A: \\u0063ache"\n---\n# Plan\n',
    "---\r\ntags:\r\n  - a\r\nnote: |\r\n  approved: no\r\n'approved': 'yes'\r\n...\r\nText",
    "\ufeff---\nimplementation-option: 'Kim''s'\napproved:\n---\n",
]


@fuzzing
@given(garbled(*PAGES))
@example('---\nimplementation-option: "\\ud800"\n---\n')
def test_front_matter(text):
    try:
        values = read_front_matter(text, "plan.md")
    except BadInput as refusal:
        assert can_be_shown(refusal)  # noqa: PT017
        return

    rewritten = with_front_matter(text, "plan.md", values).encode().decode()

    assert read_front_matter(rewritten, "plan.md") == values
    before, after = (body_of(page, "plan.md").lstrip("\ufeff") for page in (text, rewritten))
    assert after == before
