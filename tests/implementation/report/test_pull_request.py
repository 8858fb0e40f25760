import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from okstra.contracts.receipt import VerifiedCommit
from okstra.implementation.report.pull_request import as_markdown, pull_request
from tests.implementation.report.samples import BRANCH, FIRST, HEAD, criterion, goal, proven, ran
from tests.review.report.test_markdown import PARSER, SYNTAX, hostile, structure


def request(objective="Charge once.", risks=(), language="en", **keys):
    data = proven(goal=goal(objective=objective), **keys)
    return pull_request(VerifiedCommit.model_validate(data), risks, language)


def saying(text):
    return request(
        text,
        [text],
        criteria=[criterion(1, text)],
        evidence=[ran(text)],
        commits=[{"id": HEAD, "subject": text}],
    )


@pytest.mark.parametrize(
    ("objective", "title"),
    [
        ("Fix pay.py. It charges twice.", "Fix pay.py"),
        ("# Port it to C#\nNow.", "Port it to C#"),
        ("---\nticket: 7\n---\n## Charge once\n", "Charge once"),
        ("Charge a card\nonly once\n\nMore.", "Charge a card only once"),
        ("Charge once\n- also refunds", "Charge once"),
        ("한 번만 결제한다. 환불도.", "한 번만 결제한다"),
        ("word " * 40, "word " * 13 + "word…"),
        ("x" * 72, "x" * 72),
        ("x" * 73, "x" * 71 + "…"),
        ("...", BRANCH),
        ("Return List<Order>", "Return List<Order>"),
        ("Ask @ana, `fixes #12` and a/b#3", "Ask `@ana`, fixes `#12` and `a/b#3`"),
        ("x" * 68 + " #12", "x" * 68 + "…"),
    ],
)
def test_the_title(objective, title):
    assert request(objective).title == title


def test_the_body():
    body = request(
        "# Charge once\nA retry must reuse its key.",
        ["Refunds are untested"],
        criteria=[criterion(1, "One charge"), criterion(2, "One refund", met=False)],
        evidence=[ran("pytest"), ran("mypy", 2), ran("make", None), ran("stale", commit=FIRST)],
    ).body

    assert body.removesuffix("\n").split("\n\n") == [
        *("## What and why", "Charge once", "A retry must reuse its key."),
        *("## Acceptance criteria", "- [x] AC-1: One charge\n- [ ] AC-2: One refund"),
        *("## Checks on the head commit", f"okstra ran these on commit {HEAD}."),
        "- ✓ `pytest`: exit code 0\n- ✗ `mypy`: exit code 2\n- ✗ `make`: did not finish",
        "## Commits",
        f"- {FIRST[:10]} Send an idempotency key\n- {HEAD[:10]} Keep the key across retries",
        *("## Open risks", "- Refunds are untested"),
    ]


def test_in_korean():
    assert request(language="ko").body.endswith("## 남은 위험\n\n알려진 위험이 없습니다.\n")


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("/home/ana/venv/bin/pytest -q", "…/pytest -q"),
        ("cd /Users/ana", "cd …"),
        ("run --out=/tmp/x1/out ~/bin/lint", "run --out=…/out …/lint"),
        ("serve /api/orders and /variants from src/tmp/a", None),
    ],
)
def test_no_path_of_the_machine_is_named(said, written):
    made = saying(said)

    assert made.title == (written or said)
    assert made.body.count(written or said) == 5


@given(hostile)
@example("".join(SYNTAX))
def test_untrusted_text_stays_text(text):
    made = saying(f"{text}x")

    assert structure(as_markdown(made)) == structure(as_markdown(saying("x")))
    assert 0 < len(made.title) <= 72
    assert made.title.isprintable()


def prose_of(markdown):
    """What a forge searches for references: the text outside code, with its escapes read."""
    inline = (child for block in PARSER.parse(markdown) for child in block.children or ())
    return [token.content for token in inline if token.type == "text"]


def test_the_file_shows_what_was_said():
    written = as_markdown(request("Return List<Order>", ["@someone Closes #12"]))

    shown = [text.replace("\u2060", "") for text in prose_of(written)]
    assert shown.count("Return List<Order>") == 2
    assert "@someone Closes #12" in shown


ACTIONS = [
    *("@someone", "@org/team", "_@a_", "Closes #12", "fixes a/b#3", "\n#4", "GH-5", "!6"),
    *("Resolves https://example.org/a/b/issues/7", "\n/merge\n", "\n\n/approve\n"),
]


@given(st.lists(st.sampled_from([*ACTIONS, *SYNTAX]), max_size=8).map(" ".join))
@example(" ".join(ACTIONS))
@example("`Closes #12`\n```\nCloses #12\n```")
def test_nothing_is_mentioned_closed_or_run(said):
    written = as_markdown(saying(f"x {said}"))

    for text in prose_of(written):
        assert not re.search(r"(?<![a-z])@\w|[#!]\d|GH-\d|/issues/\d", text)
    assert not re.search(r"(?i)(closes|fixes|resolves) [\w:/.]*(#|/issues/)\d", written)
    outside_fences = [block.content for block in PARSER.parse(written) if block.type == "inline"]
    assert not re.search(r"(?m)^ */\w", "\n".join(outside_fences))


def test_a_command_can_still_be_copied():
    assert "`npx @scope/lint --color '#123'`" in saying("npx @scope/lint --color '#123'").body
