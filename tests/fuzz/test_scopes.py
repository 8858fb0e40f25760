"""Two stages run at once if their scopes are disjoint, so that answer must never be wrong."""

from hypothesis import example, given
from hypothesis import strategies as st

from okstra.util.scopes import covers, overlap
from tests.fuzz.properties import fuzzing

# For each piece of a path, some ways to write a glob that covers it.
SPELLINGS = {
    "a": ["a", "?", "*", "[ab]", "[!A]", "[]a]", "[a*]", "{a,b}", "{,a}", "{b,{a,c}}"],
    "A": ["A", "?", "[!a]", "[A-Z]", "[@-[]", "{A,a}"],
    "_": ["_", "[A-z]", "[Z-a]", "[_\n]"],
    "İ": ["İ", "?", "[İ]"],
    "Σ": ["Σ", "*", "?"],
    "\n": ["\n", "?", "[\n]"],
    "[": ["[", "[[]", "?"],
    "]": ["]", "[]]", "*"],
    "[a]": ["[a]", "[[]a]", "*"],
    "{a,b}": ["{a,b}", "*"],
    ".a": [".a", ".*", "*"],
    "/": ["/", "/", "//", "/./", "/**/", "/b/../", "{/,b}"],
}


@st.composite
def path_with_two_globs(draw):
    pieces = draw(st.lists(st.sampled_from(list(SPELLINGS)), min_size=1, max_size=4))

    def glob():
        spelt = (draw(st.just(piece) | st.sampled_from(SPELLINGS[piece])) for piece in pieces)
        start, end = st.sampled_from(["", "/", "./", "**/"]), st.sampled_from(["", "/", "/**", "*"])
        return draw(start) + "".join(spelt) + draw(end)

    return "".join(pieces), glob(), glob()


@fuzzing
@given(path_with_two_globs())
@example(("A", "[!a]", "A"))
def test_scopes_that_cover_one_path_overlap(case):
    path, one, other = case

    assert overlap([one], [other]) == overlap([other], [one])
    assert overlap([one], [other]) or not (covers([one], path) and covers([other], path))
