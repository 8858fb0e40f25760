"""The body of each prompt of an implementation. Every one carries the frozen goal."""

from collections.abc import Sequence

from okstra.contracts.findings import ReportedFinding
from okstra.contracts.goal import Goal, Unit
from okstra.contracts.receipt import Evidence
from okstra.prompts.bodies import render

MAX_OUTPUT, MAX_SCOUTING = 8_000, 16_000
MAX_LISTED = 50


def implement(goal: Goal, unit: Unit, scouting: str | None, may_ask: bool) -> str:
    found = scouting and scouting[:MAX_SCOUTING]
    return with_goal("implement", goal, unit, scouting=found, may_ask=may_ask)


def fix(
    goal: Goal,
    unit: Unit,
    failed: Sequence[tuple[Evidence, str]],
    blocking: Sequence[ReportedFinding],
    earlier: Sequence[str],
) -> str:
    tails = [(evidence, output[-MAX_OUTPUT:]) for evidence, output in failed]
    return with_goal(
        "fix",
        goal,
        unit,
        failed=tails,
        blocking=blocking[:MAX_LISTED],
        earlier=earlier,
        may_ask=False,
    )


def scout(goal: Goal, unit: Unit, gap: str) -> str:
    return with_goal("scout", goal, unit, gap=gap)


def with_goal(name: str, goal: Goal, unit: Unit, **values: object) -> str:
    # The work on the merged stages is no stage of the goal, and answers for all of it.
    is_planned = any(planned.stage == unit.stage for planned in goal.units)
    criteria = [one for one in goal.criteria if unit.stage in one.stages or not is_planned]
    others = [other for other in goal.units if is_planned and other.stage != unit.stage]
    return render(name, goal=goal, unit=unit, criteria=criteria, others=others, **values)
