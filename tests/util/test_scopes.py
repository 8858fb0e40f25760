import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.util.scopes import covers, overlap


@pytest.mark.parametrize(
    ("entry", "inside", "outside"),
    [
        ("README.md", "README.md", "docs/README.md"),
        ("src", "src/a/b.py", "src2/b.py"),
        ("./src/", "src/b.py", "lib/src/b.py"),
        ("src/*.py", "src/.b.py", "src/a/b.py"),
        ("src/*", "src/b.py", "src/a/b.py"),
        ("src/*/", "src/a/deep/b.py", "lib/a/b.py"),
        ("src/**", "src/a/b.py", "lib/b.py"),
        ("src/**/*.py", "src/b.py", "src/b.pyi"),
        ("*.py", "src/a/b.py", "../b.py"),
        ("./*.py", "b.py", "src/b.py"),
        ("src/*.{ts,tsx}", "src/b.tsx", "src/b.js"),
        ("app/[id].tsx", "app/[id].tsx", "app/id.tsx"),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", "app/id/page.tsx"),
        ("{a,b}.txt", "{a,b}.txt", "c.txt"),
        (".", "a/b", "../sibling/b"),
        ("**", "a/b", "a/../../b"),
        ("../lib", "../lib/b", "lib/b"),
    ],
)
def test_what_an_entry_covers(entry, inside, outside):
    assert covers([entry], inside)
    assert not covers([entry], outside)


def test_an_empty_scope_covers_and_overlaps_nothing():
    assert not any([covers([], "a"), covers([""], "a"), overlap([], ["."])])


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/a/**", "src/b/*.py", False),
        ("src/a.py", "src/b.py", False),
        ("src/*.py", "src/*.md", False),
        ("src/a*.py", "src/b*.py", False),
        ("src/*.py", "src/a/b.py", False),
        ("src", "src/a/b.py", True),
        ("src/a*", "src/*.py", True),
        ("*.py", "docs/", True),
        (".", "x", True),
        ("README.md", "readme.md", True),
        ("app/[id].tsx", "app/*.tsx", True),
    ],
)
def test_overlap(one, other, expected):
    assert overlap([one], [other]) == overlap([other], [one]) == expected


def paths_of(*names):
    return st.lists(st.sampled_from(names), min_size=1, max_size=3).map("/".join)


ENTRIES = paths_of("a", "ab", "*", "**", "a*", "*b", "[ab]", "?")


@given(ENTRIES, ENTRIES, st.lists(paths_of("a", "b", "ab", "[ab]"), min_size=20))
def test_scopes_that_share_a_path_overlap(one, other, paths):
    shared = [path for path in paths if covers([one], path) and covers([other], path)]

    assert overlap([one], [other]) or not shared
