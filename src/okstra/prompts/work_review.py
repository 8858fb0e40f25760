"""The prompt of an implementation's reviewer."""

from collections.abc import Sequence

from okstra.contracts.goal import Goal, Unit
from okstra.contracts.isolation import OutOfPlanEdit
from okstra.prompts.bodies import Brief
from okstra.prompts.work_bodies import with_goal
from okstra.rules.text import printable

MAX_PATCH = 200_000


def review(
    goal: Goal,
    unit: Unit,
    patch: str,
    reasons: Sequence[str],
    declared: Sequence[OutOfPlanEdit],
) -> str:
    return with_goal(
        "work_review",
        goal,
        unit,
        brief=Brief("implementation", goal.objective),
        patch=printable(patch[:MAX_PATCH]),
        patch_is_cut=len(patch) > MAX_PATCH,
        reasons=reasons,
        declared=declared,
    )
