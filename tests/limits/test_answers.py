"""Answers that could take minutes or gigabytes to read, while their run stood still.

None is timed: if its cost comes back, it meets the timeout that every test has.
"""

import json

import pytest

from okstra.contracts.findings import Expectation
from okstra.planning.rules.example import example_plan
from okstra.review.answers.sarif import read_sarif
from okstra.tasks.answer_checkers import accept
from okstra.util.errors import InvalidAnswer
from okstra.util.scopes import covers, overlap
from tests.planning.rules.edited import edited, stage

OPTION = {"name": "Another", "summary": "It differs."}
PLANS = {
    "text": ({"stages[0].title": "the TODO " * 400_000}, "1,000,000 characters"),
    "options": ({"optionCandidates": [OPTION] * 101}, "the limit is 100"),
    "option-name": ({"optionCandidates[0].name": "a" * 501}, "limit of 500 characters"),
    "path": ({"stages[0].writePaths": ["a/" * 2049]}, "limit of 4,096 characters"),
    "braces": ({"stages[0].writePaths": ["{a,b}" * 40]}, "limit of 1,000"),
    "faults": ({"requirementCoverage": [{}] * 49_000}, "the limit is 100,000"),
    "stage-in-each-step": (
        {"stages": [stage(1, title="a" * 900_000, steps=[{"action": "Do it"}] * 4_000)]},
        "limit of 32,000,000 characters",
    ),
    "key": ({"k" * 2_000_000: ["a"] * 40_000}, "unknown key"),
    "tickets": ({"stages[0].ticketIds": [f"T-{n}" for n in range(20_000)]}, "20,000 faults"),
}


@pytest.mark.parametrize("name", PLANS)
def test_a_plan(name):
    changes, complaint = PLANS[name]
    answer = json.dumps(edited(example_plan().model_dump(), changes))

    with pytest.raises(InvalidAnswer, match=complaint):
        accept(Expectation(kind="plan", task="word " * 200_000), answer)


@pytest.mark.parametrize(
    "kind", ["analysis", "votes", "conclusion", "plan", "plan-votes", "answer", "translation"]
)
def test_any_answer_past_4_mib(kind):
    with pytest.raises(InvalidAnswer, match="4,194,304 characters"):
        accept(Expectation(kind=kind), "a" * (4 * 2**20 + 1))


def test_the_claims_of_an_answer():
    def with_claims(count):
        return json.dumps({"answer": "Yes.", "claims": [f"It is {n}." for n in range(count)]})

    assert accept(Expectation(kind="answer"), with_claims(200))
    with pytest.raises(InvalidAnswer, match="at most 200"):
        accept(Expectation(kind="answer"), with_claims(201))


@pytest.mark.parametrize("kind", ["analysis", "plan"])
@pytest.mark.parametrize(
    ("piece", "complaint"),
    [
        pytest.param("[", "1,000,000 brackets and strings", id="brackets"),
        pytest.param('"",', "1,000,000 brackets and strings", id="strings"),
        pytest.param('oops, [{"a": 1}', "thousands of JSON objects", id="debris"),
    ],
)
def test_megabytes_of_broken_json_are_not_read_to_their_end(kind, piece, complaint):
    answer = '{"findings": [' + piece * (4_000_000 // len(piece))

    with pytest.raises(InvalidAnswer, match=complaint):
        accept(Expectation(kind=kind), answer)


def test_an_answer_with_every_citation_that_fits():
    finding = {"summary": "Bad", "citations": [{"path": "a", "line": 1}] * 50}
    answer = json.dumps({"findings": [finding] * 3_500}, separators=(",", ":"))

    assert accept(Expectation(kind="analysis"), answer).endswith("F-3500\n")


def test_findings_with_unusual_ids():
    findings = [{"id": f"#{n}", "summary": "Bad", "evidence": "word " * 150} for n in range(5000)]
    answer = json.dumps({"findings": findings})

    assert accept(Expectation(kind="analysis"), answer) == answer


def sarif(**run):
    return json.dumps({"runs": [run]}, separators=(",", ":"))


def test_sarif_that_names_its_files_by_index():
    places = [{"physicalLocation": {"artifactLocation": {"index": 99_999}}}]
    artifacts = [{}] * 99_999 + [{"location": {"uri": "last.py"}}]

    analysis = read_sarif(sarif(artifacts=artifacts, results=[{"locations": places}] * 20_000), "/")

    assert {found.citations[0].path for found in analysis.findings} == {"last.py"}


def test_sarif_that_repeats_an_argument():
    message = {"text": "{0}" * 30_000, "arguments": ["a" * 30_000]}

    analysis = read_sarif(sarif(results=[{"message": message}] * 200), "/")

    assert {found.summary for found in analysis.findings} == {"a" * 999 + "…"}


SARIF_RUNS = {
    "values": (lambda: {"artifacts": [0] * 3_000_000}, "limit of 3,000,000"),
    "results": (lambda: {"results": [{}] * 200_001}, "the limit is 200,000"),
    "once-escaped": (lambda: {"language": "é" * 11 * 2**20, "results": []}, "limit of 64 MiB"),
}


@pytest.mark.parametrize(("run", "complaint"), SARIF_RUNS.values(), ids=SARIF_RUNS)
def test_sarif_past_a_limit(run, complaint):
    answer = json.dumps({"runs": [run()]}, ensure_ascii=False)

    with pytest.raises(InvalidAnswer, match=complaint):
        accept(Expectation(kind="sarif"), answer)


def test_sarif_grows_only_by_its_ids():
    answer = sarif(results=[{"locations": [{"physicalLocation": {"region": {"startLine": 1}}}]}])

    assert len(accept(Expectation(kind="sarif"), answer)) < len(answer) + 50


@pytest.mark.parametrize("entry", ["{a,b}" * 40, "a/" * 1100, "**/" * 1100], ids=len)
def test_a_huge_write_scope(entry):
    assert covers([entry], entry)
    assert overlap([entry], ["."])
