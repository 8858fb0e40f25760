"""Builds the prompts of executors, fix runs, scouts and reviewers. Each has the frozen goal."""

from collections.abc import Sequence
from typing import NamedTuple

from okstra.contracts.findings import ReportedFinding
from okstra.contracts.goal import Goal, StageGoal
from okstra.contracts.receipt import Evidence, StageResult
from okstra.providers.frame import MAX_PROMPT_CHARACTERS
from okstra.review.prompts.bodies import Brief, ChangeView, ShellAccess, render
from okstra.review.rules.diff_parts import PART_CHARACTERS
from okstra.util.errors import BadInput, Fault

MAX_OUTPUT, MAX_SCOUTING = 8_000, 16_000
MAX_LISTED = 100
_MAX_BODY = MAX_PROMPT_CHARACTERS - 10_000
"""The limit of a prompt, less room for its headers and for the note on a retry."""
_MAX_GOAL = 150_000
_SHORTEST_USEFUL = 500
_AROUND_THE_DIFF = 15_000
"""The room that is kept for the list of other files, the headers, and the note on a retry."""
_SMALLEST_PART = 20_000
_AROUND_A_CANDIDATE = 2_500

CheckOutput = tuple[Evidence, str]
"""A check that ran, and the end of what it printed."""


class _Limits(NamedTuple):
    """How much a prompt shows of what checks and other agents have said."""

    characters: int
    """The most characters of any one text."""
    items: int
    """The most items of any one list."""

    def start_of(self, text: str) -> str:
        is_cut = len(text) > self.characters
        return f"{text[: self.characters]}\n[The rest is left out.]" if is_cut else text

    def end_of(self, output: str) -> str:
        kept = min(self.characters, MAX_OUTPUT)
        return f"[The start is left out.]\n{output[-kept:]}" if len(output) > kept else output


def implement(
    goal: Goal,
    unit: StageGoal,
    scouting: str | None,
    may_ask: bool,
    before: Sequence[CheckOutput] = (),
    *,
    may_block: bool = True,
    shell: ShellAccess | None = None,
    reserved: int = 0,
) -> str:
    """Build an executor's prompt. `before` are the checks on the commit that it starts from."""
    failing_first = sorted(before, key=lambda check: check[0].passed)
    return _fitted(
        "implement",
        goal,
        unit,
        reserved,
        scouting=scouting,
        before=failing_first,
        may_ask=may_ask,
        shell=shell,
        may_block=may_block,
    )


def fix(
    goal: Goal,
    unit: StageGoal,
    failed: Sequence[CheckOutput],
    blocking: Sequence[ReportedFinding],
    earlier: Sequence[str],
    *,
    before: Sequence[Evidence] = (),
    may_block: bool = True,
    shell: ShellAccess | None = None,
    reserved: int = 0,
) -> str:
    return _fitted(
        "fix",
        goal,
        unit,
        reserved,
        failed=failed,
        passed_before={check.command: check.passed for check in before},
        blocking=blocking,
        earlier=earlier,
        may_ask=False,
        shell=shell,
        may_block=may_block,
    )


def scout(goal: Goal, unit: StageGoal, gap: str) -> str:
    return _fitted("scout", goal, unit, gap=gap)


def with_goal(name: str, goal: Goal, unit: StageGoal, **values: object) -> str:
    """Render a template with the goal, and with the criteria that this stage answers for."""
    # The work on the merged stages is no stage of the goal, and answers for all of it.
    is_planned = any(planned.stage == unit.stage for planned in goal.units)
    criteria = [one for one in goal.criteria if unit.stage in one.stages or not is_planned]
    others = [other for other in goal.units if is_planned and other.stage != unit.stage]
    return render(name, goal=goal, unit=unit, criteria=criteria, others=others, **values)


def refuse_long_goal(goal: Goal, task: str) -> None:
    """Raise `BadInput` if a stage would not fit in its executor's prompt, `task` aside."""
    sizes = {unit.stage: len(with_goal("goal", goal, unit)) - len(task) for unit in goal.units}
    faults = [
        Fault(f"found {size:,} characters, expected at most {_MAX_GOAL:,}", key=f"stage {stage}")
        for stage, size in sizes.items()
        if size > _MAX_GOAL
    ]
    if faults:
        raise BadInput(
            "the goal is too long for an executor's prompt, so nothing was started. Plan the work "
            "in smaller stages, or put long text in a committed file and name that file",
            faults,
        )


def review(
    goal: Goal,
    unit: StageGoal,
    result: StageResult,
    reasons: Sequence[str],
    change: ChangeView,
    shell: ShellAccess | None = None,
) -> str:
    before = {run.command: run for run in result.base_evidence}
    current = (run for run in result.evidence if run.commit == result.head_commit)
    return with_goal(
        "work_review",
        goal,
        unit,
        brief=Brief("implementation", goal.objective, shell=shell),
        change=change,
        reasons=reasons,
        result=result,
        checks=[(run, before.get(run.command)) for run in current],
    )


def room_for_diff(
    goal: Goal, unit: StageGoal, result: StageResult, reasons: Sequence[str], reserved: int = 0
) -> int:
    """How big a part of the diff may be, beside all else that the prompt holds."""
    rest = len(review(goal, unit, result, reasons, ChangeView())) - len(goal.objective)
    room = MAX_PROMPT_CHARACTERS - _AROUND_THE_DIFF - rest - reserved
    return max(_SMALLEST_PART, min(PART_CHARACTERS, room))


def room_for_each_candidate(goal: Goal, unit: StageGoal, count: int, reserved: int = 0) -> int:
    """How big each of `count` diffs may be, in the prompt of a vote on them."""
    rest = len(with_goal("vote", goal, unit, changes={})) - len(goal.objective)
    room = (_MAX_BODY - rest - reserved) // count - _AROUND_A_CANDIDATE
    return max(_SHORTEST_USEFUL, room)


def _fitted(name: str, goal: Goal, unit: StageGoal, reserved: int = 0, **values: object) -> str:
    """Shorten each text, and then each list, until the prompt fits. It says what is left out."""
    own = len(goal.objective)  # The user's own text does not count.
    stated = _Limits(own + _MAX_GOAL, 0).start_of(with_goal("goal", goal, unit).rstrip())
    limits = _Limits(MAX_SCOUTING, MAX_LISTED)
    while True:
        body = render(name, stated_goal=stated, goal=goal, limits=limits, **values)
        if len(body) <= own + _MAX_BODY - reserved or not limits.items:
            return body
        if limits.characters > _SHORTEST_USEFUL:
            limits = limits._replace(characters=limits.characters // 2)
        else:
            limits = limits._replace(items=limits.items // 2)
