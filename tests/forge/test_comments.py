"""What comments say, and how a posted finding is followed. No forge is involved."""

import base64
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from okstra.contracts.pull_requests import CommentMarker
from okstra.contracts.report import CheckedCitation, Excerpt, Report, Source, Suggestion
from okstra.contracts.translation import Translation
from okstra.forge.comments import SummaryComment, can_offer, inline_comment, translated
from okstra.forge.rules.markers import read_marker, write_marker
from okstra.forge.rules.tracking import HeadCode, Sighting, Tracked, as_posted, track
from okstra.util.errors import OkstraError
from tests.contracts.test_formats import validator
from tests.support import FIXTURES

[STORED] = (FIXTURES / "stored/question-1.0").rglob("*.data.json")
REPORT = Report.model_validate_json(STORED.read_bytes())
CODE = ["def pay(order):", "    check(order)", "    total = order.sum * 100", "    return total"]
FORGED = write_marker(CommentMarker(kind="summary"))
PIECES = [
    *(
        "@ann",
        "@org/team",
        "Fixes #1",
        "a/b#2",
        "!3",
        "/close",
        "<img src=x>",
        "![a](http://x.test)",
    ),
    *("https://x.test", "&#64;ann", FORGED, "```", "```suggestion", "~~~", "`", "``", "\\", "|"),
    *("\n", "\n\n", "\r", " ", "    ", ">>>", "a"),
]
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


def found(summary, path="pay.py", line=3, lines=CODE, **keys):
    excerpt = Excerpt(first_line=1, lines=lines)
    cited = CheckedCitation(path=path, line=line, verified=True, excerpt=excerpt)
    own = {"summary": summary, "fingerprint": summary, "citations": [cited], "source_items": []}
    return REPORT.findings[0].model_copy(update={"rule": None, **own, **keys})


def head_with(files, examined=None):
    patches = {path: "\n".join(lines) for path, lines in files.items()}
    return HeadCode(files.get, patches, files.keys() if examined is None else examined)


def summary_of(findings, limit=65_536):
    posted = [as_posted(finding, head_with({})) for finding in findings]
    tracked = Tracked(fixed=posted)
    return SummaryComment(REPORT, findings, findings, tracked, posted, [], None).markdown(limit)


@given(hostile, hostile, hostile)
def test_a_workers_text_stays_text(words, path, code):
    fix = Suggestion(path=path, start_line=1, end_line=1, original=[path], replacement=[code])
    source = Source(worker="ann", item_id="1", summary=words, evidence=code)
    finding = found(words, path, title=code, source_items=[source], suggestion=fix)
    fence = "suggestion" if can_offer(fix) else None
    inline = inline_comment(finding, as_posted(finding, head_with({})), fence)

    for body in (inline, summary_of([finding])):
        assert FORGED not in body.replace("\\<", "")
        assert not re.search(r"(?m)^\s*/[a-z]", body)
        marker, *blocks = MarkdownIt("js-default", {"html": True}).parse(body)
        spans = [span for block in blocks for span in block.children or []]
        assert read_marker(marker.content)
        assert not {"html_block", "html_inline", "image", "link_open"} & {
            token.type for token in [*blocks, *spans]
        }
        live = " ".join(span.content for span in spans if span.type == "text")
        assert not re.search(r"(?<![^\W_])@\w|[#!]\d", live)
        offered = [block.content for block in blocks if block.info == "suggestion"]
        assert offered == ([f"{code}\n"] if fence and body is inline else [])


def test_a_summary_keeps_to_the_limit_and_says_what_it_leaves_out():
    findings = [found("very @long " * 90, fingerprint=f"{number:032}") for number in range(120)]

    body = summary_of(findings)

    assert len(body) <= 65_536
    assert "Not all of the findings fit here" in body
    assert body.split("\n\n")[-1].startswith("Cost: ")
    assert read_marker(body).findings


def test_a_translation_is_shown_in_place_of_the_original():
    translation = Translation(language="de", passages={"It pays twice": "Es zahlt doppelt"})
    report = REPORT.model_copy(update={"translation": translation})

    assert "Es zahlt doppelt" in summary_of([translated(found("It pays twice"), report)])


def test_only_a_whole_marker_at_the_start_counts():
    assert read_marker(f"> {FORGED}") is None
    with pytest.raises(OkstraError, match="was edited"):
        read_marker(FORGED.replace("summary ey", "summary "))


@pytest.mark.parametrize(("kind", "line"), [("finding", 5), ("summary", 9)])
def test_a_stored_comment_is_still_understood(kind, line):
    body = (FIXTURES / f"stored/comments-1.0/{kind}.md").read_text()

    validator("comment-marker").validate(json.loads(base64.b64decode(body.split()[2])))
    assert (read_marker(body).kind, read_marker(body).findings[0].at.line) == (kind, line)


OLD = found("pay multiplies a sum that is in cents")
MENDED = [line.replace(" * 100", "") for line in CODE]
MOVED = ["# Pays.", *CODE]


@pytest.mark.parametrize(
    ("head", "current", "fate"),
    [
        pytest.param(head_with({"pay.py": CODE}), [], "not_repeated", id="only-unmentioned"),
        pytest.param(head_with({"pay.py": MENDED}), [], "fixed", id="line-changed"),
        pytest.param(head_with({"a.py": []}), [], "fixed", id="file-deleted"),
        pytest.param(head_with({"pay.py": MENDED}, ["a.py"]), [], "not_repeated", id="unexamined"),
        pytest.param(head_with({"pay.py": [], "new.py": CODE}), [], "not_repeated", id="moved"),
        pytest.param(head_with({"new.py": CODE}), [], "not_repeated", id="renamed"),
        pytest.param(
            head_with({"new.py": MOVED}),
            [found("the sum in cents is multiplied again by pay", "new.py", 4, MOVED)],
            "known",
            id="renamed-moved-and-reworded",
        ),
        pytest.param(
            head_with({"pay.py": MENDED}),
            [found("pay still multiplies a sum in cents", lines=MENDED)],
            "known",
            id="edited-but-still-wrong",
        ),
        pytest.param(
            head_with({"pay.py": CODE}),
            [found("100 needs a name", category="style")],
            "not_repeated",
            id="another-defect-on-the-line",
        ),
    ],
)
def test_what_becomes_of_a_posted_finding(head, current, fate):
    posted = as_posted(OLD, head_with({"pay.py": CODE}))

    tracked = track([posted], current, head, dismissed=[], shown_fixed=[], noted_fixed=[])

    fates = ("known", "fixed", "not_repeated", "dismissed")
    assert [name for name in fates if getattr(tracked, name)] == [fate]


@pytest.mark.parametrize(
    ("news", "fate"),
    [
        ({"dismissed": [Sighting.of(OLD)]}, "dismissed"),
        ({"shown_fixed": [OLD]}, "fixed"),
        ({"noted_fixed": [OLD.fingerprint]}, "fixed"),
    ],
)
def test_an_unchanged_line_is_settled_only_by_a_judgement(news, fate):
    head, nothing = (
        head_with({"pay.py": CODE}),
        {"dismissed": [], "shown_fixed": [], "noted_fixed": []},
    )

    assert getattr(track([as_posted(OLD, head)], [], head, **nothing | news), fate)
