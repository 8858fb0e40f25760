"""The limits of what a user gives to `run`, `answer`, `lint` and the commands for plans."""

import json

import pytest

from okstra.planning.rules.example import example_report
from tests.limits.capped import capped, refusal
from tests.planning.rules.edited import edited, stage
from tests.supervisor.test_worktrees import git
from tests.support import FIXTURES, job

HANDOFF = FIXTURES / "handoff-cases/01-valid-full/handoff.json"
ASK = ["--workers", "ann"]


def report_with(**changes):
    data = example_report().model_dump(mode="json")
    edited(data["implementationPlanning"], changes)
    return json.dumps(data)


PAST_A_LIMIT = {
    "task": (["run", *ASK, "--brief", "input"], "a" * 1_000_001, "1,000,000 characters"),
    "workers": (
        ["run", "Why?", "--workers", ",".join(f"ann:m{n}" for n in range(33))],
        "",
        "at most 32",
    ),
    "checks": (
        ["run", "Fix it", *ASK, "--type", "implementation", *(f"--check=t{n}" for n in range(101))],
        "",
        "at most 100",
    ),
    "passes": (["fix", "--until-clean", "--max-passes", "21"], "", "20"),
    "reason": (["dismiss", "F-001", "--reason", "a" * 2001], "", "longer than 2,000 characters"),
    "on-finish": (["dispatch", "input", "--on-finish-timeout", "86401"], "", "86400"),
    "directive": (
        ["agent-prompt", "materialize", "Why?", *ASK, "--directive", "Be brief.\n" * 41],
        "",
        "limit of 40",
    ),
    "stages": (
        ["plan-items", "extract", "--data", "input", "--output", "queue.json"],
        report_with(stages=[stage(n) for n in range(1, 202)]),
        "1 to 200 stages",
    ),
    "handoff-list": (["lint", "input"], json.dumps([0] * 10_001), "limit of 10,000 items"),
    "handoff-nesting": (["lint", "input"], "[" * 33 + "]" * 33, "limit of 32 levels"),
    "changed-paths": (
        ["lint", HANDOFF, "--changed-paths-from", "input"],
        "\n".join(map(str, range(10_001))),
        "limit of 10,000",
    ),
    "changed-path": (["lint", HANDOFF, "--changed-path", "a" * 513], "", "limit of 512"),
}


@pytest.fixture(autouse=True)
def ann(project):
    project.define_providers(ann="true")


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(project, name):
    arguments, text, complaint = PAST_A_LIMIT[name]
    project.write("input", text)

    assert complaint in refusal(project, *arguments)


def test_executors(project):
    git(project, "init", "-q")
    git(project, "commit", "-q", "--allow-empty", "-m", "Start")
    nine = ",".join(f"ann:m{n}" for n in range(9))

    said = refusal(project, "implement", "Fix it", *ASK, "--check=true", "--executor", nine)

    assert "expected 1 to 8" in said


def test_an_answer_to_a_question(project):
    report = project.write("plan.data.json", report_with())

    assert "20,000 characters" in refusal(project, "answer", report, "C-001", "a" * 20_001)


def test_the_items_of_a_plan(project):
    steps = [{"action": "Rename the helper."}] * 5_000
    report = project.write("plan.data.json", report_with(stages=[stage(1, steps=steps)]))

    assert "the limit is 5,000" in capped(project, "plan-verify", "--report", report).stdout


@pytest.mark.parametrize("copies", [2, 10_000])
def test_review_rules(project, copies):
    project.write("rules.md", "a" * 100_001)
    project.write(".okstra/project.json", json.dumps({"reviewRules": ["rules.md"] * copies}))

    said = refusal(project, "run", "Plan it", *ASK, "--type", "implementation-planning")

    assert "limit of 200,000 characters" in said


@pytest.mark.parametrize(("count", "code"), [(5_000, 0), (5_001, 2)])
def test_dismissals(project, count, code):
    dismissals = [{"id": f"D-{n}", "reason": "Known.", "summary": "Slow."} for n in range(count)]
    project.write(".okstra/dismissed.json", json.dumps({"dismissals": dismissals}))

    listed = capped(project, "dismiss", "--list")

    assert (listed.code, "at most 5,000" in listed.stderr) == (code, bool(code))


def test_dismissals_that_are_written_without_ids(project):
    """At this many, some of the ids that okstra makes of their content are the same."""
    dismissals = [{"reason": "Known.", "summary": f"Slow in {n} ways."} for n in range(5_000)]
    project.write(".okstra/dismissed.json", json.dumps({"dismissals": dismissals}))

    assert capped(project, "dismiss", "--list").code == 0


def test_okstra_within_its_own_workers(project):
    arguments = project.dispatch_arguments([job("a", "true")])

    assert "limit is 3" in refusal(project, *arguments, env=project.env | {"OKSTRA_DEPTH": "3"})
