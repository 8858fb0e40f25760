"""What an implementation must achieve. It is frozen before any worker starts."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import Model, Timestamp

Hold = Literal["wait_for_input", "replan"]
NoteKind = Literal["objection", "addition", "doubt", "remark"]
"""The gravest first."""


class Waiver(Model):
    acknowledged_by: str
    reason: str
    at: Timestamp
    scope: str


class StageGoal(Model):
    """A stage of a plan, or the whole of a small task."""

    stage: int
    title: str
    steps: list[str] = Field(default_factory=list)
    design: list[str] = Field(default_factory=list)
    """What the plan has settled for it."""
    depends_on: list[int] = Field(default_factory=list)
    write_paths: list[str]
    """Files, folders or globs from the project root. "." is everything."""
    checks: list[str]
    knowledge_gap: str | None = None
    conformance_script: str | None = None
    exemption: str | None = None
    waiver: Waiver | None = None
    hold: Hold | None = None
    hold_reason: str | None = None


class Criterion(Model):
    id: str
    text: str
    stages: list[int]
    """It is met once these are done, and their checks and its own pass on the task's commit."""
    checks: list[str] = Field(default_factory=list)


class PlanNote(Model):
    """What a verifier said of an item of the plan."""

    stage: int | None = None
    """None if it concerns every stage."""
    subject: str
    kind: NoteKind
    text: str


class Goal(Model):
    objective: str
    criteria: list[Criterion]
    units: list[StageGoal]
    unchecked: list[str] = Field(default_factory=list)
    """The plan's validations that have no command, so that okstra cannot run them."""
    plan_notes: list[PlanNote] = Field(default_factory=list)
    """Advice, and no part of what must be achieved."""

    @property
    def stages(self) -> list[int]:
        return [unit.stage for unit in self.units]

    @property
    def write_scope(self) -> list[str]:
        return list(dict.fromkeys(path for unit in self.units for path in unit.write_paths))

    @property
    def checks(self) -> list[str]:
        owners: list[StageGoal | Criterion] = [*self.units, *self.criteria]
        return list(dict.fromkeys(command for owner in owners for command in owner.checks))

    @property
    def conformance_scripts(self) -> list[str]:
        return [unit.conformance_script for unit in self.units if unit.conformance_script]

    def brief_of(self, unit: StageGoal) -> object:
        """What an agent's work follows from. With only its checks revised, that work stands."""
        stated = [c.text for c in self.criteria if unit.stage in c.stages and not c.checks]
        return [self.objective, stated, unit.steps, unit.write_paths]

    def checks_of(self, criterion: Criterion) -> list[str]:
        units = [unit for unit in self.units if unit.stage in criterion.stages]
        theirs = [command for unit in units for command in unit.checks]
        return list(dict.fromkeys([*theirs, *criterion.checks]))
