import json

import pytest

from tests.review.report.samples import RENDERERS, citation, eventful, finding, report


def run_of(made):
    log = json.loads(RENDERERS["sarif"](made))
    assert log["version"] == "2.1.0"
    return log["runs"][0]


def test_only_standing_findings_are_results():
    run = run_of(eventful())

    assert [(result["level"], result.get("baselineState")) for result in run["results"]] == [
        ("error", "new"),
        ("warning", "unchanged"),
        ("error", None),
    ]
    outvoted, gone = (run["properties"][key] for key in ("outvotedFindings", "goneFindings"))
    assert ([each["standing"] for each in outvoted], len(gone)) == (["unsupported", "refuted"], 1)
    first = run["results"][0]
    assert first["partialFingerprints"] == {"okstra/v1": "0000000000000001"}
    assert first["properties"]["independentSupport"] == 2


def test_each_rule_is_declared_once():
    by_rule = {"rule": "bandit/B999", "help_url": "https://example.org/b999"}
    outvoted = finding(4, "Weak hash", "refuted", rule="bandit/B324")

    run = run_of(report([finding(1), finding(2, **by_rule), finding(3, **by_rule), outvoted]))

    rules = {rule["id"]: rule.get("helpUri") for rule in run["tool"]["driver"]["rules"]}
    assert len(rules) == len(run["tool"]["driver"]["rules"])
    assert set(rules) == {result["ruleId"] for result in run["results"]}
    assert rules["bandit/B999"] == "https://example.org/b999"


def place_of(result):
    [at] = (location["physicalLocation"] for location in result["locations"])
    return at["artifactLocation"]["uri"], at["region"]["startLine"]


@pytest.mark.parametrize(
    ("citations", "place"),
    [
        ([citation("src/결 제#.py")], ("src/%EA%B2%B0%20%EC%A0%9C%23.py", 41)),
        ([citation(verified=False, fault="no-such-line")], ("src/pay.py", 1)),
        ([citation("a.py", verified=False, fault="no-quote"), citation("b.py", 7)], ("b.py", 7)),
        ([], ("first.py", 1)),
        ([citation("/etc/passwd", verified=False, fault="outside-project")], ("first.py", 1)),
        ([citation("pay.py", verified=False, fault="no-such-file")], ("src/pay.py", 1)),
    ],
)
def test_every_result_has_a_file_and_a_line(citations, place):
    made = report([finding(citations=citations)])
    made.meta.changed_files = ["first.py", "src/pay.py"]

    (result,) = run_of(made)["results"]

    assert place_of(result) == place


def test_with_no_file_to_name_a_result_points_at_the_report_and_says_so():
    made = report([finding(citations=[])])
    made.meta.changed_files, made.meta.task_key = [], "shop"
    made.meta.run_id = "shop/error-analysis-001"

    (result,) = run_of(made)["results"]

    reports = ".okstra/tasks/shop/runs/error-analysis/reports"
    assert place_of(result) == (f"{reports}/final-report-error-analysis-001.md", 1)
    assert result["message"]["text"].endswith("(no place cited)")


def test_there_are_no_nulls_and_a_summary_makes_no_link():
    text = RENDERERS["sarif"](report([finding(summary="[click](https://evil.example)")]))

    assert ": null" not in text
    assert '"text": "[click] (https://evil.example)"' in text
