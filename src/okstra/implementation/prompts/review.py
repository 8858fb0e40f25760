"""Builds the prompt of the agent that reviews a stage's change."""

from collections.abc import Sequence

from okstra.contracts.goal import Goal, StageGoal
from okstra.contracts.receipt import StageResult
from okstra.implementation.prompts.bodies import with_goal
from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from okstra.review.prompts.bodies import Brief, ChangeView
from okstra.review.rules.diff_parts import PART_CHARACTERS

_AROUND_THE_DIFF = 15_000
"""The room that is kept for the list of other files, the headers, and the note on a retry."""
_SMALLEST_PART = 20_000


def review(
    goal: Goal, unit: StageGoal, result: StageResult, reasons: Sequence[str], change: ChangeView
) -> str:
    before = {run.command: run for run in result.base_evidence}
    current = (run for run in result.evidence if run.commit == result.head_commit)
    return with_goal(
        "work_review",
        goal,
        unit,
        brief=Brief("implementation", goal.objective),
        change=change,
        reasons=reasons,
        result=result,
        checks=[(run, before.get(run.command)) for run in current],
    )


def room_for_diff(goal: Goal, unit: StageGoal, result: StageResult, reasons: Sequence[str]) -> int:
    """How big a part of the diff may be, beside all else that the prompt holds."""
    rest = len(review(goal, unit, result, reasons, ChangeView())) - len(goal.objective)
    room = MAX_PROMPT_CHARACTERS - _AROUND_THE_DIFF - rest
    return max(_SMALLEST_PART, min(PART_CHARACTERS, room))
