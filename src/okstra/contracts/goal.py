"""The goal of an implementation, frozen before any worker starts, and its choices on the way."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import Model, Timestamp, is_empty

Hold = Literal["wait_for_input", "replan"]
"""What a stage needs before it can start: an answer from the user, or a new plan."""
NoteKind = Literal["objection", "addition", "doubt", "remark"]
"""The kinds of note on a plan, the most serious first."""


class Waiver(Model):
    """A person's permission for a stage to skip its conformance script."""

    acknowledged_by: str
    reason: str
    at: Timestamp
    scope: str


class StageGoal(Model):
    """The goal of one stage of a plan, or of the whole of a small task."""

    stage: int
    title: str
    steps: list[str] = Field(default_factory=list)
    design: list[str] = Field(default_factory=list)
    """The design decisions that the plan made for this stage."""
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
    """An acceptance criterion of a goal."""

    id: str
    text: str
    stages: list[int]
    """The criterion is met when these stages are done, and when their checks and its own pass on
    the task's commit."""
    checks: list[str] = Field(default_factory=list)


class PlanNote(Model):
    """A verifier's remark on an item of the plan."""

    stage: int | None = None
    """None means that the note concerns every stage."""
    subject: str
    kind: NoteKind
    text: str


class CitedLine(Model):
    """A place in the reviewed code that a finding cites."""

    path: str
    line: int | None = None


class FindingToFix(Model):
    """A finding of a review that a goal is to fix. The goal's objective has its full text."""

    finding_id: str
    headline: str
    places: list[CitedLine] = Field(default_factory=list)


class Goal(Model):
    """The goal of an implementation: its objective, its acceptance criteria and its stages."""

    objective: str
    criteria: list[Criterion]
    units: list[StageGoal]
    unchecked: list[str] = Field(default_factory=list)
    """The plan's validations that okstra cannot run, because they have no command."""
    plan_notes: list[PlanNote] = Field(default_factory=list)
    """Advice for the workers. It is not part of what must be achieved."""
    findings: list[FindingToFix] = Field(default_factory=list, exclude_if=is_empty)
    """For `okstra fix`, the findings that it is to fix and to prove by a test."""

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
        """Return the parts of the goal that an agent's work on a stage depends on.

        Checks are left out, so that work already done is kept when only they are revised.
        """
        stated = [c.text for c in self.criteria if unit.stage in c.stages and not c.checks]
        return [self.objective, stated, unit.steps, unit.write_paths]

    def checks_of(self, criterion: Criterion) -> list[str]:
        """Return the commands that must pass for a criterion: those of its stages, then its own."""
        units = [unit for unit in self.units if unit.stage in criterion.stages]
        theirs = [command for unit in units for command in unit.checks]
        return list(dict.fromkeys([*theirs, *criterion.checks]))


class Choice(Model):
    """A decision on whether to pay for more than one worker and its checks, with the reason."""

    choice: Literal["model", "scout", "parallel", "review", "fix", "winner"]
    taken: bool
    reason: str
    stage: int | None = None
