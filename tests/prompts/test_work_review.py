import pytest

from okstra.contracts.isolation import OutOfPlanEdit
from okstra.prompts import work_review
from tests.prompts.test_work import FIRST, GOAL


def body_with(text):
    return work_review.review(GOAL, FIRST, text, [text], [OutOfPlanEdit(path=text, reason=text)])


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
