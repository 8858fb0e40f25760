"""A review is short outside its folded parts, and loses nothing for that."""

import re

import pytest

from okstra.render.quoting import opening_of
from okstra.review.report.conclusion import conclude
from tests.review.report.samples import (
    RENDERERS,
    assert_in_order,
    eventful,
    finding,
    noisy,
    report,
    wordy,
)
from tests.review.report.test_markdown import PARSER

markdown = RENDERERS["md"]
every_kind = pytest.mark.parametrize(
    "made",
    [wordy(language=code, has_titles=given) for code in ("en", "ko") for given in (True, False)],
    ids=["titles", "no-titles", "ko-titles", "ko-no-titles"],
)


def unfolded(text):
    return re.sub(r"(?s)(?<=</summary>).*?(?=</details>)", "", text)


@every_kind
def test_twelve_findings_take_8_kb_outside_the_folds_and_each_keeps_evidence(made):
    text = markdown(made)

    assert len(unfolded(text).encode()) <= 8000 < 40_000 < len(text.encode())
    for found in made.findings[:-1] if made.meta.report_language == "en" else ():
        assert found.source_items[0].evidence[:45] in unfolded(text)


@every_kind
def test_all_that_the_workers_said_is_still_there(made):
    tokens = PARSER.parse(markdown(made))
    shown = "".join(part.content for token in tokens for part in token.children or [token])

    def bare(text):
        return re.sub(r"```py|[`\s]", "", text)

    for found in made.findings:
        said = [text for item in found.source_items for text in (item.summary, item.evidence)]
        said += [cast.explanation for cast in found.votes]
        said += [f"{cited.path}:{cited.line}" for cited in found.citations]
        said += found.suggestion.replacement if found.suggestion else []
        assert [text for text in said if bare(text) not in bare(shown)] == []


def test_what_a_reader_must_see_is_not_folded():
    text = unfolded(markdown(wordy()))

    assert_in_order(
        text,
        "# Review of retry-payments against main\n",
        *(f"\n| F-{number:03d} | " for number in range(1, 13)),
        "`src/huge.py`",
        "gemini-worker (vote): timeout (deadline)",
        "1 examined, 1 excluded, 1 unexamined",
        "```diff\n- return charge(card, total)\n+ return charge(card, total, key=order.id)\n```",
        "Rated differently: high (claude-worker, gemini-worker), medium (codex-worker).",
        "A suggested fix was dropped: its lines do not match the code.",
        "codex-worker disagrees: The gateway drops repeat 12",
    )
    assert text.count("Place order 2 ") == 1
    assert "src/shop/codex/" not in text


def test_a_few_findings_have_room_for_their_code_and_their_summary():
    made = wordy(3)

    assert_in_order(unfolded(markdown(made)), "### F-002", made.findings[1].summary, "> 42 |")


def test_no_fold_is_inside_another():
    for made in (eventful(), noisy(60)):
        tags = re.findall("</?details>", markdown(made))

        assert tags == ["<details>", "</details>"] * (len(tags) // 2) != []


@pytest.mark.parametrize(("count", "rows"), [(12, 12), (300, 7)])
def test_the_table_has_a_line_for_each_finding_until_there_are_very_many(count, rows):
    assert len(re.findall(r"(?m)^\| F-\d+ \|", markdown(noisy(count)))) == rows


@pytest.mark.parametrize(
    ("meta", "title"),
    [
        ({}, "Error analysis: shop"),
        ({"change": "uncommitted", "branch": "main"}, "Review of the uncommitted work on main"),
        ({"change": "staged"}, "Review of the staged work"),
        ({"change": "commit", "head_commit": "ab12" * 10}, "Review of commit ab12ab12ab12"),
        ({"change": "main"}, "Review of the changes since main"),
    ],
)
def test_a_review_is_titled_by_what_was_reviewed(meta, title):
    assert markdown(report(meta=meta)).startswith(f"# {title}\n")
    assert f"<title>{title}</title>" in RENDERERS["html"](report(meta=meta))


@pytest.mark.parametrize(
    ("keys", "ending"),
    [({}, "(high, src/pay.py:41)."), ({"title": "Double charge"}, ":41): Double charge.")],
)
def test_a_verdict_never_trails_off(keys, ending):
    assert conclude(report([finding(summary="charged again " * 30, **keys)])).endswith(ending)


@pytest.mark.parametrize(
    ("text", "opening"),
    [
        ("Short.\nTwo lines.", "Short.\nTwo lines."),
        ("The first is long enough. The second is cut", "The first is long enough."),
        ("No. The second one goes on and on", "No. The second one goes on…"),
        ("It fails for any input, e.g. for None", "It fails for any input, e.g…"),
        ("It goes wrong in the `call(a, b, c)`", "It goes wrong in the…"),
        ("```\ncode that is not its prose\n```\nProse.", "Prose."),
    ],
)
def test_an_opening_ends_with_a_sentence_or_else_a_word(text, opening):
    assert opening_of(text, 30) == opening
