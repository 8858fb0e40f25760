"""`plan-items` and `plan-verify`, driven as a lead drives them."""

import json
from unittest.mock import ANY

import pytest

from okstra.planning.rules.example import example_plan, example_report

EXAMPLE = example_report().model_dump_json()
EXTRACT = ("plan-items", "extract", "--data", "plan.data.json", "--output", "out/items.json")
VALIDATE = ("plan-items", "validate", "--data", "plan.data.json", "--items", "out/items.json")
RUN, NAME = ".okstra/tasks/shop/runs/implementation-planning", "implementation-planning-001"


def test_the_example_extracts_validates_and_passes(project):
    project.write("plan.data.json", project.okstra("plan-items", "example").stdout)

    assert project.okstra(*EXTRACT).json["items"] == 14
    assert project.okstra(*VALIDATE, "--json").json["ok"]
    outcome = project.okstra("plan-verify", "--report", "plan.md", "--json")
    lists = {"blockedBy": [], "blockingItems": [], "unverifiedItems": []}
    gate = {"declared": "passed", "recomputed": "passed", **lists}
    unapproved = {"approved": False, "notApprovedBecause": ANY}
    assert (outcome.code, outcome.json) == (
        0,
        {"ok": True, "gate": gate, "failures": [], **unapproved},
    )


def test_a_bare_plan_extracts_and_a_stale_queue_is_refused(project):
    bare = json.dumps({"implementationPlanning": example_plan().model_dump()})
    project.write("plan.data.json", bare)
    assert project.okstra(*EXTRACT).code == 0

    project.write("plan.data.json", bare.replace("More checkouts", "Fewer checkouts"))
    outcome = project.okstra(*VALIDATE)
    assert outcome.code == 2
    assert "P-Rb-1 is changed" in outcome.stderr


def test_extract_never_writes_over_the_plan(project):
    project.write("plan.data.json", EXAMPLE)
    assert project.okstra(*EXTRACT[:-1], "./plan.data.json").code == 2
    assert project.read("plan.data.json") == EXAMPLE


def test_a_gate_that_hides_a_refusal_fails(project):
    project.write("plan.json", EXAMPLE.replace('"AGREE"', '"DISAGREE(a)"', 1))
    outcome = project.okstra("plan-verify", "--report", "plan.json")
    assert outcome.code == 2
    assert outcome.json["gate"]["recomputed"] == "blocked-by-disagreement"
    assert outcome.json["gate"]["blockingItems"] == ["P-Opt-1"]


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        pytest.param(None, "No such file", id="absent"),
        pytest.param("{", "not valid JSON", id="cut"),
        pytest.param(EXAMPLE.replace('"AGREE"', '"YES"', 2), "verdicts[1].verdict", id="invalid"),
        pytest.param(
            example_report().model_dump_json(exclude={"implementation_planning"}),
            "holds no plan",
            id="no-plan",
        ),
    ],
)
def test_bad_input_is_reported_as_json_too(project, text, failure):
    if text:
        project.write("plan.data.json", text)
    outcome = project.okstra("plan-verify", "--report", "plan.html")
    assert (outcome.code, outcome.json["gate"]["recomputed"]) == (2, None)
    assert failure in outcome.json["failures"][-1]
    assert all("plan.data.json" in each for each in outcome.json["failures"])
    assert "nothing was started" not in outcome.stdout


def test_a_plan_in_the_users_own_words_is_pointed_to_okstra_plan(project):
    project.write("PLAN.md", "Make it faster.\n")

    done = project.okstra("approve", "PLAN.md")

    assert (done.code, "okstra plan --brief" in done.stderr) == (2, True)


def test_in_a_run_the_history_must_be_there(project):
    report = project.write(f"{RUN}/reports/final-report-{NAME}.data.json", EXAMPLE)
    (failure,) = project.okstra("plan-verify", "--report", report).json["failures"]
    assert "round 1 is missing" in failure

    history = '{"roundHistory": [{"round": 1}]}'
    project.write(f"{RUN}/state/plan-body-verification-{NAME}.json", history)
    assert project.okstra("plan-verify", "--report", report.name, cwd=report.parent).code == 0


@pytest.mark.parametrize("arguments", [EXTRACT, ("plan-verify", "--report", "plan.md")])
def test_no_renderer_is_imported(project, arguments):
    project.write("plan.data.json", EXAMPLE)
    outcome = project.okstra(*arguments, env=project.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in outcome.stderr.splitlines()}
    assert imported & {"pydantic", "jinja2", "rich"} == {"pydantic"}
