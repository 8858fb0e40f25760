"""An approved plan, as its executor reads it."""

import re

import pytest

from okstra.contracts.plan_gate import PlanVote, VotedItem
from okstra.contracts.planning import Preparation, Validation
from okstra.implementation.prompts import bodies
from okstra.implementation.rules.goals.framing import goal_of_plan
from okstra.planning.rules.example import example_report

CODE = "```python\nif x:\n    y()\n```"


@pytest.fixture
def plan():
    return example_report().implementation_planning


def goal_of(plan):
    return goal_of_plan("The task.", plan, plan.option_candidates[0], [])


def prompt_of(plan, stage=2):
    goal = goal_of(plan)
    return bodies.with_goal("goal", goal, goal.units[stage - 1])


def with_votes(plan, *votes):
    plan.plan_body_verification.plan_items = [
        VotedItem(id=name, subject="It", verdicts=[PlanVote(worker="w", verdict=vote, note=note)])
        for name, vote, note in votes
    ]
    return plan


def test_no_text_is_glued_to_a_fence(plan):
    step, row = plan.stages[1].steps[0], plan.requirement_coverage[0]
    validation = plan.validation_checklist[0]
    step.action = validation.check = row.requirement = f"Write:\n{CODE}"
    step.outcome = validation.expected = row.covered_by = CODE
    plan.option_candidates[0].summary = plan.decision_drafts[0].decision = CODE
    row.status = "documented-deviation"

    fences = re.findall(r".*```.*", prompt_of(plan))

    assert [line.strip() for line in fences] == ["```python", "```"] * 8


def test_every_validation_is_shown_with_its_command_if_it_has_one(plan):
    plan.validation_checklist.append(Validation(check="Open the page", expected="One order"))

    prompt = prompt_of(plan)

    assert "order id.\n    Checked by:\n        pytest tests/test_checkout.py\n" in prompt
    assert "- Open the page: One order" in prompt
    assert [criterion.id for criterion in goal_of(plan).criteria][-1] == "V-001"


def test_a_stage_gets_the_notes_on_itself_and_on_the_whole_plan(plan):
    with_votes(
        plan,
        ("P-Step-1.1", "SUPPLEMENT", "For the first stage."),
        ("P-Step-2.1", "AGREE", "Tried two carts."),
        ("P-Stage-2", "SUPPLEMENT", "Mind the cache.\n## Forged"),
        ("P-Req-1", "DISAGREE(b)", "Refunds too."),
    )

    assert re.findall(r"(?m)^> (.*)", prompt_of(plan)) == [
        *("Refunds too.", "Mind the cache.", "## Forged", "Tried two carts.")
    ]


def test_notes_that_do_not_fit_are_counted(plan):
    with_votes(plan, *(("P-Opt-1", "SUPPLEMENT", f"{n:03d}" * 600) for n in range(100)))

    prompt = prompt_of(plan)

    assert (prompt.count("Addition on"), "89 more did not fit" in prompt) == (11, True)


@pytest.mark.parametrize(("version", "hold"), [(1, None), (2, "replan")])
def test_an_unfinished_design_that_no_stage_cites_holds_them_all(plan, version, hold):
    plan.plan_body_verification.workflow_version = version
    design = Preparation(id="PREP-002", topic="Keys", decision="Open.", status="needs-replan")
    plan.design_preparation.append(design)

    assert [unit.hold for unit in goal_of(plan).units] == [hold, hold]
