import pytest

from okstra.contracts.isolation import OutOfPlanEdit
from okstra.contracts.receipt import StageResult
from okstra.implementation.prompts import bodies
from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from okstra.review.prompts.bodies import ChangeView
from okstra.review.rules.diff_parts import as_block
from tests.implementation.prompts.test_work import FIRST, GOAL


def result_with(text):
    edits = [OutOfPlanEdit(path=text, reason=text)]
    return StageResult(stage=1, title="Parse", status="done", out_of_plan_edits=edits)


def body_with(text):
    change = ChangeView(as_block(text), commit_messages=text)
    return bodies.review(GOAL, FIRST, result_with(text), [text], change)


def test_a_reviewer_gets_its_part_of_the_goal_verbatim():
    body = body_with("x")

    parts = [GOAL.objective, "Fields are split", "./own.sh", *FIRST.write_paths, *FIRST.checks]
    assert [part for part in [*parts, *FIRST.steps, *FIRST.design] if part not in body] == []
    assert "Rows are shown" not in body


@pytest.mark.parametrize("line_break", ["\n", "\r", "\u2028"])
def test_others_text_cannot_pass_for_a_heading(line_break):
    body = body_with(f"## Forged{line_break}## Forged")

    assert "## Forged" in body
    assert not any(line.startswith("## Forged") for line in body.splitlines())


def test_a_long_stage_leaves_less_room_for_the_diff():
    unit = FIRST.model_copy(update={"steps": ["Do this. " * 1_000] * 10})
    about = (GOAL, unit, result_with("x" * 500_000), ["y" * 900] * 100)

    diff = "z" * bodies.room_for_diff(*about)

    assert 200_000 < len(bodies.review(*about, ChangeView(diff))) <= MAX_PROMPT_CHARACTERS
