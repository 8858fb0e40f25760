import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.planning.rules.front_matter import (
    FrontMatter,
    body_of,
    read_front_matter,
    with_front_matter,
)
from okstra.util.errors import BadInput

BODY = "# Plan\n\napproved: true\n\n---\nThe end.\n"


def page(*lines):
    return "\n".join(["---", *lines, "---", BODY])


@pytest.mark.parametrize(
    ("line", "approved"),
    [
        *((f"approved: {word}", True) for word in ("true", "True", "YES", "on", "1")),
        *((f"approved: {word}", False) for word in ("false", "No", "off", "", "~", "# true")),
        *((f"approved: {a}true{b}", True) for a, b in ('""', "''", "``", "“”", "\u2018\u2019")),
        ("approved: true # by Kim", True),
        ("approved: 'false' # was 'true'", False),
        ("  Approved :\t\xa0true  ", True),
        ("approved:true", True),
        ('"approved": true', True),
        ("approved: yes\napproved: true", True),
        ("# approved: true", False),
        ("review:\n  approved: true", False),
        ("notes: |\n  approved: maybe\n  free text\napproved: true", True),
        ("tags:\n- a\n- b\napprover: Kim\napproved-by-qa: no\napproved: true", True),
        ("implementation-notes: none\n approved: true", True),
    ],
)
def test_approved_reads_as_it_was_meant(line, approved):
    assert read_front_matter(page(line), "p.md") == FrontMatter(approved, None)


@pytest.mark.parametrize(
    ("typed", "option"),
    [
        *((name, name) for name in ("1", "no", "A: cache", "C#", "캐시", '"Fast" path', "Kim's")),
        ("", None),
        ('""', None),
        ("  Time window   # cheaper", "Time window"),
        ('"Option #2" # cheaper', "Option #2"),
        ("'Kim''s'", "Kim's"),
        ("“Time window”", "Time window"),
        (r'"C:\dir"', r"C:\dir"),
    ],
)
@pytest.mark.parametrize("key", ["implementation-option", "implementation_option"])
def test_an_option_is_text(key, typed, option):
    assert read_front_matter(page(f"{key}: {typed}"), "p.md").option == option


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "blank-lines-first": lambda text: "\n \n" + text,
    "spaces-at-line-ends": lambda text: text.replace("---\n", "--- \n"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_only_the_two_values_are_rewritten(save):
    before = save(page("owner: Kim", "Approved : no  # ask Lee", "implementation_option:"))
    after = save(page("owner: Kim", "Approved : true  # ask Lee", "implementation_option: A b"))

    assert with_front_matter(before, "p.md", FrontMatter(True, "A b")) == after
    assert read_front_matter(after, "p.md") == FrontMatter(True, "A b")
    assert body_of(after, "p.md").split() == BODY.split()


@pytest.mark.parametrize("text", [BODY, page()], ids=["no-block", "no-keys"])
def test_what_is_absent_approves_nothing_and_is_added(text):
    assert read_front_matter(text, "p.md") == FrontMatter(False, None)
    assert with_front_matter(text, "p.md", FrontMatter(True, "no")) == page(
        "approved: true", 'implementation-option: "no"'
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (page("approved: maybe"), 'line 2: approved is "maybe", expected true or false'),
        ("\r\n" + page("a: b", 'approved: "true'), "line 4: approved is"),
        (page("approved: false", "approved: true"), 'line 3: .* "false" on line 2'),
        (page("implementation-option: A", "implementation_option: B"), "line 3: .* on line 2"),
        ("---\napproved: true\n", "line 1: this front matter never ends"),
        ("---\napproved: true\n# Plan\nProse.\n---\n", "line 4: .* closes the front matter"),
        (page("approved = true"), 'line 2: .* expected "key: value"'),
        (page("implementation-option:", "  Time window"), 'line 3: found "Time window"'),
        (page("aproved: true"), 'line 2: .* Did you mean "approved"'),
        (page("approved: false", "approval: yes"), 'line 3: .* Did you mean "approved"'),
        (page("implementation-optoin: A"), 'line 2: .* Did you mean "implementation-option"'),
        (page("option: A"), 'line 2: .* Did you mean "implementation-option"'),
    ],
)
def test_a_doubt_is_refused_by_its_line(text, message):
    with pytest.raises(BadInput, match=f"p.md, {message}"):
        read_front_matter(text, "p.md")


@given(st.booleans(), st.text(min_size=1) | st.text("a '\"#:\\-\n", min_size=1))
def test_what_is_written_is_read_back(approved, option):
    values = FrontMatter(approved, option)

    text = with_front_matter(page("approved: no", "implementation-option: # pick"), "p.md", values)

    assert (read_front_matter(text, "p.md"), body_of(text, "p.md")) == (values, BODY)
