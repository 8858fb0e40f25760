"""A plan's report stays truthful when a job fails, the money ends, or a planner dodges."""

import json
from pathlib import Path

import pytest

from tests.panel import DOUBLE, analysis, report_of
from tests.planning.plans import RISKY, SOUND, STORY, VAGUE, plan_of, stage, with_steps
from tests.planning.test_workflow import (
    FIXABLE,
    assert_valid,
    history_of,
    markdown_of,
    plan,
    verification,
)

MENDED = "Make a key"
REPAIR = {
    "plan": with_steps(VAGUE),
    "plan-repair": with_steps(MENDED),
    "plan-verify": {VAGUE: FIXABLE},
}
ROW = SOUND["requirementCoverage"][0]


def test_a_repair_that_nobody_could_verify_resolves_nothing(panel, project):
    done = plan(panel, **REPAIR | {"plan-verify": {VAGUE: FIXABLE, MENDED: "UNVERIFIABLE"}})

    outcome = verification(done)
    [group] = outcome["selfFixGroups"]
    assert (group["resolved"], group["unverified"]) == (0, 1)
    assert outcome["selfFixStopReason"] == "no-progress"
    assert history_of(done)[2]["asked"] == ["P-Step-1.1"]
    refusal = project.okstra("approve", markdown_of(done)).stderr
    for text in (markdown_of(done).read_text(), project.okstra("resume").stdout, refusal):
        assert "replaces a rejected item" in text
        assert "Nothing blocks" not in text
    assert_valid(project, done)


def test_a_repair_that_failed_says_so_and_can_be_tried_again(panel, project):
    done = plan(panel, **REPAIR | {"plan-repair": None})

    assert verification(done)["selfFixNote"] == "the planner failed in repair 1"
    assert f"okstra resume {done.json['runId']} --retry-failed" in markdown_of(done).read_text()
    panel.seat("ann", DOUBLE, **REPAIR)
    assert project.okstra("resume", "--retry-failed", "--json").json["gateResult"] == "passed"


def plan_at_a_dollar_a_job(panel, project, budget, script, vote_cost=0):
    """The planner costs money. It analyses and plans, and its votes cannot be read."""
    answers = script | {"analysis": analysis(DOUBLE), "plan-verify": "Fine."}
    for duty, answer in answers.items():
        result = {"type": "result", "total_cost_usd": vote_cost if duty == "plan-verify" else 1}
        project.write(f"{duty}.stream", json.dumps(result | {"result": json.dumps(answer)}))
    project.install("claude", f'cat "{project.root}/$OKSTRA_DUTY.stream"')
    panel.names.append("claude")
    return plan(panel, "--budget-usd", budget, **script)


def assert_blames_the_budget(project, done):
    assert (done.code, "okstra resume --budget-usd N" in done.json["message"]) == (1, True)
    markdown = markdown_of(done).read_text()
    assert "--budget-usd N" in markdown
    assert "the planner gave" not in markdown.lower()
    assert project.okstra("validate-run", "--json").json["failures"] == []


@pytest.mark.parametrize("budget", [1, 2, 3], ids=["the-plan", "its-votes", "votes-on-its-repair"])
def test_a_spent_budget_raises_no_question(panel, project, budget):
    done = plan_at_a_dollar_a_job(panel, project, budget, REPAIR)

    assert_blames_the_budget(project, done)
    assert report_of(done)["clarificationItems"] == []
    assert project.okstra("resume", "--budget-usd", 9, "--json").json["gateResult"] == "passed"


def test_a_plan_that_lacks_tokens_asks_for_tokens(panel, project):
    plan_at_a_dollar_a_job(panel, project, 2, REPAIR)

    done = project.okstra("resume", "--budget-usd", 9, "--budget-tokens", 0, "--json")

    assert f"okstra resume {done.json['runId']} --budget-tokens N" in markdown_of(done).read_text()
    assert project.okstra("validate-run", "--json").json["failures"] == []


def test_a_repair_that_the_budget_stopped_is_no_attempt(panel, project):
    plan_at_a_dollar_a_job(panel, project, 9, REPAIR | {"plan-repair": "I cannot."})

    done = project.okstra("resume", "--retry-failed", "--budget-usd", 1, "--json")

    assert_blames_the_budget(project, done)
    assert (verification(done)["selfFixRoundsApplied"], done.json["openQuestions"]) == (0, [])
    assert_valid(project, done)


def test_a_repair_after_an_answer_is_not_taken_for_one_that_the_budget_stopped(panel, project):
    asking = with_steps(VAGUE) | {"clarificationItems": [{"id": "C-001", "question": "Refunds?"}]}
    script = REPAIR | {"plan": asking, "replan": with_steps(VAGUE), "plan-repair": "I cannot."}
    done = plan_at_a_dollar_a_job(panel, project, 4, script, vote_cost=1)
    assert done.rows["claude-worker-plan-repair-1"]["reason"] == "budget"
    assert project.okstra("answer", markdown_of(done), "C-001", "No.").code == 0

    done = project.okstra("resume", "--budget-usd", 19, "--json")

    assert done.rows["claude-worker-plan-repair-2"]["reason"] == "result-invalid"
    assert project.okstra("validate-run", "--json").json["failures"] == []


def test_a_replan_that_the_budget_stopped_is_not_the_planners_fault(panel, project):
    done = plan_at_a_dollar_a_job(panel, project, 9, STORY)
    project.okstra("answer", markdown_of(done), "C-001", "No refunds.")

    assert_blames_the_budget(project, project.okstra("resume", "--budget-usd", 1, "--json"))
    assert project.okstra("resume", "--budget-usd", 9, "--json").json["gateResult"] == "passed"


def test_an_answered_deviation_is_valid_and_blocks_until_the_replan(panel, project):
    deviation = ROW | {
        "id": "R-002",
        "status": "documented-deviation",
        "decisionRefs": ["C-001"],
        "approvalDisposition": "blocked C-001",
    }
    waiting = SOUND | {"requirementCoverage": [ROW, deviation]}
    accepted = [ROW, deviation | {"approvalDisposition": "accepted"}]
    first = waiting | {"clarificationItems": [{"id": "C-001", "question": "May we skip it?"}]}
    done = plan(panel, plan=first, replan=[waiting, SOUND | {"requirementCoverage": accepted}])

    project.okstra("answer", markdown_of(done), "C-001", "Yes.")

    assert_valid(project, done)
    assert verification(done)["gateBlockedBy"] == ["coverage-gap"]
    passed = project.okstra("resume", "--json")
    assert (passed.rows["ann-worker-replan-1"]["attempt"], passed.json["gateResult"]) == (
        2,
        "passed",
    )


def test_a_repair_may_not_drop_a_requirement_and_tells_what_else_it_removed(panel):
    rows = [ROW, ROW | {"id": "R-002", "requirement": "Support is told."}]
    derived = ROW | {"id": "R-003", "source": "derived:R-001", "requirement": "It is logged."}
    first = with_steps(MENDED, VAGUE, requirementCoverage=[*rows, derived])
    repairs = [with_steps(MENDED), with_steps(MENDED, requirementCoverage=rows)]

    done = plan(panel, **REPAIR | {"plan": first, "plan-repair": repairs})

    retry = Path(done.rows["ann-worker-plan-repair-1"]["promptPath"]).read_text()
    assert "a repair may not drop R-002" in retry
    assert f"Removed from the plan: {VAGUE}" in markdown_of(done).read_text()
    assert "Removed from the plan: It is logged." in markdown_of(done).read_text()


def test_an_objection_that_cannot_be_read_is_not_outvoted(panel, project):
    panel.seat(
        "dee", DOUBLE, plan=with_steps(MENDED, RISKY), **{"plan-verify": {RISKY: "DISAGREE"}}
    )

    done = plan(panel)

    refused = project.okstra("approve", markdown_of(done))
    assert (refused.code, RISKY in refused.stderr, MENDED in refused.stderr) == (2, True, False)
    assert "I tried an empty cart." in markdown_of(done).read_text()
    assert_valid(project, done)


@pytest.mark.parametrize("still_objects", [True, False])
def test_a_question_follows_its_item_into_an_edited_stage(panel, project, still_objects):
    other, against = "Email every buyer", {RISKY: "DISAGREE(e) needs-user-input"}
    objections = against | {other: against[RISKY]}
    done = plan(panel, plan=with_steps(other, RISKY), **{"plan-verify": objections})
    project.okstra("answer", markdown_of(done), "C-001", "No email.")
    script = {
        "replan": plan_of(stage(1, RISKY, checks=["make lint"])),
        "plan-verify": against if still_objects else {},
    }
    for name in panel.names:
        panel.seat(name, DOUBLE, **script)

    again = project.okstra("resume", "--json")

    assert again.json["openQuestions"] == (["C-002"] if still_objects else [])
    assert report_of(again)["clarificationItems"][1]["planItemIds"] == ["P-Step-1.1"]
    is_told = "The verifiers no longer object" in markdown_of(again).read_text()
    assert is_told is not still_objects
    assert_valid(project, again)


def test_a_korean_report_tells_of_a_repair_once_and_in_korean(panel):
    done = plan(panel, "--lang", "ko", **REPAIR)

    markdown = markdown_of(done).read_text()
    assert ("1차 수정에서 변경됨" in markdown, "repair 1" in markdown) == (True, False)
    assert markdown.count("1건 해결") == 1
