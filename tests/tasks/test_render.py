"""What holds for every format."""

import re
import unicodedata
from datetime import timedelta, timezone

import pytest

from okstra.contracts.report import Report
from okstra.tasks.render import terminal_summary
from tests.review.report.samples import (
    RENDERERS,
    START,
    assert_in_order,
    attempt,
    eventful,
    finding,
    job,
    noisy,
    report,
    saying,
)

every_format = pytest.mark.parametrize(
    "render", [*RENDERERS.values(), terminal_summary], ids=[*RENDERERS, "terminal"]
)
documents = pytest.mark.parametrize("render", [RENDERERS["md"], RENDERERS["html"]])


@every_format
@pytest.mark.parametrize("language", ["en", "ko"])
def test_a_stored_report_renders_as_it_did_before_it_was_stored(render, language):
    made = eventful(language)
    made.meta.created_at = START.astimezone(timezone(timedelta(hours=9)))
    made.execution_status = report(
        execution_status=[job("a", "analysis", attempt(0.0009, 0.0031), attempt(0.0049, 0.0101))]
    ).execution_status

    assert render(Report.model_validate_json(made.model_dump_json())) == render(made)


@every_format
@pytest.mark.parametrize(("language", "word"), [("en", "refuted"), ("ko", "반박")])
def test_refuted_is_said_only_of_what_was_refuted(render, language, word):
    def rendered(standing):
        return render(report([finding(standing=standing)], language=language)).lower()

    assert word in rendered("refuted")
    assert word not in rendered("unsupported")


@every_format
def test_no_control_character_gets_through(render):
    text = render(saying("a\x1b[2Jb\x00\x07\r\x9b\u202ec"))

    assert {char for char in text if unicodedata.category(char) in ("Cc", "Cf")} == {"\n"}


@every_format
def test_a_run_without_answers_says_so(render):
    assert "No worker answered" in render(report(caveats=["no-answers"], execution_status=[]))


@pytest.mark.parametrize("render", RENDERERS.values())
def test_folding_loses_no_id_and_no_summary(render):
    large = noisy(300)
    text = re.sub("</?code>|`", "", render(large))

    for found in large.findings:
        assert found.finding_id in text
        assert found.summary.replace("`", "") in text


@documents
def test_the_code_of_a_rule_is_shown_once(render):
    assert render(noisy(300)).count("except TimeoutError") == 7


@documents
def test_a_report_tells_its_story_in_order(render):
    story = [
        "The card number is logged",
        "error (auth): Log in first",
        "The budget ran out",
        "does not read the task text",
        "old.py",
        "1 of 5 findings was confirmed",
        "1 new, 1 known, 1 gone",
        "A timeout is taken for a failure.",
        "Is a timeout final?",
        "return charge(card, total)",
        "../evidence/F-001.txt",
        "is a Decimal until line 60.",
        "../worker-results/codex-r1-001.md",
        "there is no such file",
        "It is masked in",
        "SQL by hand",
        "Nobody looked at currencies",
        "75% of the reported tokens priced",
    ]

    assert_in_order(render(eventful()), *story)
    assert_in_order(render(eventful()), "F-001: ", "../../../../../../../src/pay.py#L41", "F-002: ")


@documents
def test_a_long_task_is_given_in_full(render):
    text = render(report(meta={"task": "# Double charges\n\nSince Tuesday, in Seoul only."}))

    assert text.index("Double charges") < text.index("Verdict") < text.index("in Seoul only")
