"""Applies a user's change to a goal, for `okstra goal revise`."""

from collections.abc import Sequence
from dataclasses import dataclass

from okstra.contracts.goal import Goal, StageGoal, Waiver
from okstra.implementation.rules.goals.framing import stated_criteria, stated_faults
from okstra.implementation.rules.goals.ordering import name_stages
from okstra.util.errors import BadInput
from okstra.util.text import join_limited


@dataclass(frozen=True, slots=True)
class Revision:
    """A change to a goal. Each field that is given replaces that part of the goal."""

    objective: str | None = None
    accept: Sequence[str] = ()
    drop: Sequence[str] = ()
    stage: int | None = None
    checks: Sequence[str] = ()
    write: Sequence[str] = ()
    waiver: Waiver | None = None


def revised(goal: Goal, revision: Revision) -> Goal:
    """Return the changed goal. Raises `BadInput` if the revision is invalid or changes nothing."""
    if faults := list(stated_faults(revision.checks, revision.write, revision.accept)):
        raise BadInput("the goal is unchanged", faults)
    if revision.objective is not None and not revision.objective.strip():
        raise BadInput("--objective: found nothing, expected some text")
    new = goal.model_copy(deep=True)
    new.objective = (revision.objective or goal.objective).strip()
    if revision.accept:
        with_a_check = [criterion for criterion in new.criteria if criterion.checks]
        new.criteria = [*stated_criteria(revision.accept, goal.stages), *with_a_check]
    if unknown := sorted(set(revision.drop) - {criterion.id for criterion in new.criteria}):
        raise BadInput(f"--drop: the goal has no criterion {join_limited(unknown)}")
    new.criteria = [criterion for criterion in new.criteria if criterion.id not in revision.drop]
    new.criteria = new.criteria or stated_criteria([], goal.stages)
    if revision.checks or revision.write or revision.waiver:
        unit = _selected_stage(new, revision.stage)
        unit.checks = list(dict.fromkeys(revision.checks)) or unit.checks
        unit.write_paths = list(revision.write) or unit.write_paths
        unit.waiver = revision.waiver or unit.waiver
        if unit.waiver and not (unit.conformance_script or unit.exemption):
            raise BadInput(f"stage {unit.stage} has no conformance gate to waive")
    if new == goal:
        raise BadInput("that changes nothing; `okstra goal revise --help` lists what can change")
    return new


def _selected_stage(goal: Goal, stage: int | None) -> StageGoal:
    meant = [unit for unit in goal.units if stage in (None, unit.stage)]
    if len(meant) != 1:
        raise BadInput(f"name one of {name_stages(goal.stages)} with --stage")
    return meant[0]
