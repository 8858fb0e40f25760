import json

import pytest

from okstra.reports.render import RENDERERS
from tests.reports.samples import citation, eventful, finding, report


def run_of(made):
    log = json.loads(RENDERERS["sarif"](made))
    assert log["version"] == "2.1.0"
    return log["runs"][0]


def test_results_carry_level_baseline_and_suppression():
    run = run_of(eventful())

    assert [
        (result["level"], result.get("baselineState"), bool(result["suppressions"]))
        for result in run["results"]
    ] == [
        ("error", "new", False),
        ("warning", "unchanged", False),
        ("error", None, False),
        ("note", None, True),
        ("error", None, True),
        ("none", "absent", False),
    ]
    first = run["results"][0]
    assert first["partialFingerprints"] == {"okstra/v1": "0000000000000001"}
    assert first["properties"]["independentSupport"] == 2


def test_each_rule_is_declared_once():
    run = run_of(eventful())

    rules = {rule["id"]: rule.get("helpUri") for rule in run["tool"]["driver"]["rules"]}
    assert len(rules) == len(run["tool"]["driver"]["rules"])
    assert set(rules) == {result["ruleId"] for result in run["results"]}
    assert rules["bandit/B999"] == "https://example.org/b999"


@pytest.mark.parametrize(
    ("citations", "places"),
    [
        ([], []),
        ([citation("src/결 제#.py")], [("src/%EA%B2%B0%20%EC%A0%9C%23.py", {"startLine": 41})]),
        ([citation(verified=False, fault="no-such-line")], [("src/pay.py", None)]),
        ([citation("/etc/passwd", verified=False, fault="outside-project")], []),
        (
            [citation("a.py", verified=False, fault="no-quote"), citation("b.py", 7)],
            [("b.py", {"startLine": 7})],
        ),
    ],
)
def test_a_result_is_placed_only_where_there_is_a_place(citations, places):
    (result,) = run_of(report([finding(citations=citations)]))["results"]

    found = [location["physicalLocation"] for location in result.get("locations", [])]
    assert [(at["artifactLocation"]["uri"], at.get("region")) for at in found] == places


def test_there_are_no_nulls_and_a_summary_makes_no_link():
    text = RENDERERS["sarif"](report([finding(summary="[click](https://evil.example)")]))

    assert ": null" not in text
    assert '"text": "[click] (https://evil.example)"' in text
