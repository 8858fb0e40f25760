"""An answer is refused in words for its model, or else can be stored and rendered."""

import json
from contextlib import suppress

from hypothesis import example, given
from hypothesis import strategies as st

from okstra.ask.answers import read_answer
from okstra.contracts.findings import Expectation
from okstra.implementation.answers import read_work
from okstra.journal.layout import REPORT_FORMATS
from okstra.planning.answers.draft import read_draft
from okstra.planning.answers.votes import read_plan_votes
from okstra.planning.rules.example import example_plan
from okstra.planning.rules.items import extract, item_digest
from okstra.review.answers.analysis import read_analysis
from okstra.review.answers.conclusions import read_conclusion
from okstra.review.answers.plan_analysis import read_plan_analysis
from okstra.review.answers.sarif import read_sarif
from okstra.review.answers.votes import read_votes
from okstra.review.rules.regrouping import read_remarks
from okstra.tasks.answer_checkers import accept
from okstra.tasks.render import renderings
from okstra.translation.answers import read_translations
from okstra.translation.rules import fault_of, tidied
from okstra.util.errors import InvalidAnswer
from okstra.workflow.returns import read_value
from okstra.workflow.values import to_stored
from tests.fuzz import samples
from tests.fuzz.mutation import damaged, garbled, stored
from tests.fuzz.properties import can_be_shown, fuzzing, survives_storage
from tests.planning.report.samples import planned
from tests.review.report import samples as reports

TASK = "Stop the duplicate orders."
DRAFT = {
    "implementationPlanning": example_plan().model_dump(),
    "clarificationItems": [{"id": "C-001", "question": "Which key?", "blocks": "none"}],
}
CITED = [{"path": "pay.py", "line": 4, "quote": "charge()"}]
ANSWER = {"answer": "See pay.py:4.", "claims": [{"statement": "It retries.", "citations": CITED}]}
FACTS = {
    "summary": "Orders are retried.",
    "facts": [{"statement": "It retries.", "citations": CITED}, "It has no key."],
    "risks": [{"statement": "It may pay twice.", "severity": "high", "evidence": "Seen."}],
    "options": [{"statement": "Add a key.", "cost": "A day"}],
}
SUGGESTION = {"path": "pay.py", "line": 4, "original": "charge()", "replacement": ["once()"]}
FINDING = {"title": "Pays twice", "summary": "It pays twice.", "severity": "high"}
SUGGESTING = {"findings": [FINDING | {"citations": CITED, "suggestion": SUGGESTION}]}
TESTED = {"implementation": {"blocked": "No key", "tests": [{"finding": "F-1", "command": "make"}]}}
PASSAGE = "F-001: `charge()` in src/pay.py:41 runs 2 times with --retry, for {seconds}s."


def accepted(answer, kind, **keys):
    """The answer as it is kept, or None."""
    try:
        return accept(Expectation(kind=kind, **keys), answer).encode().decode()
    except InvalidAnswer as refusal:
        assert can_be_shown(refusal)  # noqa: PT017
        return None


def renders(report):
    return all(text.encode() for text in renderings(report, REPORT_FORMATS).values())


def can_be_reported(analysis):
    """A NUL would pass storage, and then fail where a cited path is opened."""
    findings = [
        reports.finding(
            number,
            found.summary,
            source_items=[reports.source("claude", found.summary, found.evidence)],
            citations=[
                cited.model_dump(exclude={"end_line"}) | {"verified": False, "fault": "no-quote"}
                for cited in found.citations
            ],
        )
        for number, found in enumerate(analysis.findings, 1)
    ]
    paths = [cited.path for found in analysis.findings for cited in found.citations]
    return (
        survives_storage(analysis)
        and "\0" not in "".join([*paths, *analysis.unparsed_files])
        and renders(reports.report(findings))
    )


def sarif_with(old, new):
    text = json.dumps(samples.SARIF)
    assert old in text
    return text.replace(old, new)


def test_the_samples_are_sound():
    assert accepted(json.dumps(samples.ANALYSIS), "analysis")
    assert accepted(json.dumps(samples.SARIF), "sarif")
    assert accepted(json.dumps(samples.CONCLUSION), "conclusion")
    assert accepted(json.dumps(DRAFT), "plan", task=TASK)
    assert accepted(samples.VOTES, "votes", items=["F-001", "F-002"])
    assert accepted(samples.PLAN_VOTES, "plan-votes", items=["P-Step-1.1", "P-Opt-1"])
    assert accepted(json.dumps(ANSWER), "answer")
    assert accepted(json.dumps(FACTS), "plan-analysis")
    assert accepted(json.dumps(SUGGESTING), "analysis")
    assert read_work(json.dumps(TESTED)).tests
    assert read_work(json.dumps(samples.WORK)).out_of_plan_edits


@fuzzing
@given(damaged(samples.ANALYSIS, SUGGESTING) | garbled(*stored("???-worker-error-analysis-001.md")))
def test_analysis(answer):
    kept = accepted(answer, "analysis")

    assert kept is None or can_be_reported(read_analysis(kept))


@fuzzing
@given(damaged(samples.SARIF))
@example(sarif_with("8.8", "9" * 400))
@example(sarif_with("%20", "%00"))
def test_sarif(answer):
    kept = accepted(answer, "sarif")

    assert kept is None or can_be_reported(read_sarif(kept, "/code"))


@fuzzing
@given(damaged(samples.CONCLUSION) | garbled(samples.CONCLUSION["finalConclusion"]))
def test_conclusion(answer):
    assert not accepted(answer, "conclusion") or survives_storage(read_conclusion(answer))


@fuzzing
@given(damaged(DRAFT), st.sampled_from([None, TASK, "# Goal\n[TICKETID: SHOP-1]"]))
def test_plan(answer, task):
    if accepted(answer, "plan", task=task, requirements=["R-001"]):
        draft = read_draft(answer, task, [])
        plan = draft.implementation_planning

        assert survives_storage(draft)
        assert all(map(item_digest, extract(plan)))
        assert renders(planned(questions=draft.clarification_items, **plan.model_dump()))


@fuzzing
@given(garbled(samples.VOTES, *stored("bob-worker-reverify-r1-error-analysis-001.md")))
def test_votes(answer):
    reading = read_votes(answer, ["F-001", "F-002"])

    assert all(map(survives_storage, reading.votes.values()))
    assert all(map(can_be_shown, reading.faults))


@fuzzing
@given(garbled(samples.PLAN_VOTES, *stored("*-plan-verify-r?-implementation-planning-001.md")))
def test_plan_votes(answer):
    reading = read_plan_votes(answer, ["P-Step-1.1", "P-Opt-1"], "ann")

    assert all(map(survives_storage, reading.votes.values()))
    assert all(map(can_be_shown, reading.faults))


@fuzzing
@given(damaged(TESTED, samples.WORK))
def test_work(answer):
    work = read_work(answer)

    assert survives_storage(work)
    assert all("\0" not in edit.path for edit in work.out_of_plan_edits)


@fuzzing
@given(damaged(ANSWER) | garbled("It retries, in pay.py:4.\n```json\n{}\n```"))
def test_an_answer_to_a_question(answer):
    kept = accepted(answer, "answer")

    assert kept is None or can_be_reported(read_answer(kept))


@fuzzing
@given(damaged(FACTS))
def test_an_analysis_for_a_plan(answer):
    kept = accepted(answer, "plan-analysis")

    assert kept is None or can_be_reported(read_plan_analysis(kept))


@fuzzing
@given(garbled("SPLIT F-001 wording 2\n- **REPEATS** F-002: F-001"))
def test_remarks_on_groups(answer):
    assert survives_storage(read_remarks(answer))


@fuzzing
@given(answer=damaged({"translations": {"1": PASSAGE, "2": "Oui"}}), original=garbled(PASSAGE))
def test_translations(answer, original):
    for text in read_translations(answer).values() if accepted(answer, "translation") else ():
        assert f"{fault_of(original, tidied(original, text))}{text}".encode()


@fuzzing
@given(
    answer=damaged({"a": [1.5]}, ["a"]) | garbled('Here:\n```json\n["a"]\n```\n3'),
    kind=st.sampled_from([dict[str, list[float]], list[str], list, str, int, bool]),
)
@example(answer='{"a": [1e999]}', kind=dict[str, list[float]])
@example(answer=json.dumps({"a": [10**400]}), kind=dict[str, list[float]])
def test_a_typed_answer_that_is_accepted_can_be_journaled(answer, kind):
    with suppress(InvalidAnswer):
        assert json.dumps(to_stored(read_value(answer, kind), kind), allow_nan=False)
