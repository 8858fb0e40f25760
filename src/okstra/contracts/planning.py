"""An implementation plan, as its planner writes it.

The planner's prompt includes the JSON Schema of `Draft`, and stored runs hold that prompt's digest.
Rewording a field's description, or the docstring of `Draft` or `Conformance`, therefore breaks the
replay of those runs.
"""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from okstra.contracts import fields as f
from okstra.contracts.base import DOCSTRING_NOT_IN_SCHEMA
from okstra.contracts.clarification import Clarification, ClarificationId
from okstra.contracts.fields import Text

MAX_STAGES = 200

Texts = Annotated[
    list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
RequirementId = Annotated[str, StringConstraints(pattern=r"^R-[0-9]{3,6}$")]
PreparationId = Annotated[str, StringConstraints(pattern=r"^PREP-[0-9]{3,6}$")]
DecisionId = Annotated[str, StringConstraints(pattern=r"^D-[0-9]{4}$")]
_BLOCKED = r"blocked (C-[0-9]{3,6})"

SurfaceKind = Literal[
    "external-interface", "stored-data", "concurrency", "security", "configuration"
]
"""The kinds of design surface: things that must be designed before a stage may touch them."""


class _PlanPart(f.UserModel):
    """A part of a plan whose docstring is kept out of its schema, and so out of the prompt."""

    model_config = DOCSTRING_NOT_IN_SCHEMA


class _Ticketed(_PlanPart):
    ticket_ids: Texts = Field(
        default_factory=list, description="a list with each [TICKETID: …] of its source"
    )


class Option(_Ticketed):
    """One way to carry out the task, among those that the planner considered."""

    name: Text = Field(description="a short name, unlike that of any other option")
    summary: Text = Field(description="a few sentences on how it would work")
    files: Texts = Field(default_factory=list, description="a list of the paths it touches")


class TradeOff(_PlanPart):
    """The gains and costs of one option."""

    option: Text = Field(description="the name of an option")
    gains: Text = Field(description="a sentence on what it gains")
    costs: Text = Field(description="a sentence on what it costs")


class Recommendation(_PlanPart):
    """The option that the planner recommends, and why."""

    name: Text = Field(description="the name of an option")
    rationale: Text = Field(description="a few sentences on why")


class Step(_Ticketed):
    """One concrete change within a stage."""

    action: Text = Field(description="one concrete change")
    files: Texts = Field(default_factory=list, description="a list of the paths it edits")
    outcome: Text | None = Field(default=None, description="what can be seen once it is done")


class Conformance(f.UserModel):
    """A test of the real thing, or why the stage needs none."""

    script: Text | None = Field(
        default=None, description="a shell command that prints QA-RESULT: PASS or QA-RESULT: FAIL"
    )
    exemption: Text | None = Field(default=None, description="the reason that it needs no script")


class Stage(_Ticketed):
    """A part of a plan that is implemented and checked by itself, within its own write paths."""

    stage: f.PositiveCount = Field(description="its number: 1 for the first, and so on")
    title: Text = Field(description="a few words")
    depends_on: list[f.PositiveCount] = Field(
        default_factory=list, description="a list of the numbers of the stages that it needs"
    )
    write_paths: Texts = Field(
        min_length=1, description="a list of the files, folders or globs that it may write"
    )
    steps: list[Step] = Field(min_length=1, description="a list of at least one step")
    checks: Texts = Field(
        min_length=1, description="a list of at least one shell command that must exit 0"
    )
    conformance: Conformance | None = Field(
        default=None, description='an object with "script" or "exemption"'
    )


class Dependency(_Ticketed):
    """Something that the plan relies on, and the risk if it is missing."""

    item: Text = Field(description="what the plan relies on")
    risk: Text = Field(description="what goes wrong without it")
    mitigation: Text | None = Field(default=None, description="what is done about that")


class Validation(_Ticketed):
    """A check that shows whether the finished work is right."""

    check: Text = Field(description="what is checked")
    command: Text | None = Field(default=None, description="a shell command")
    expected: Text = Field(description="the result that can be observed")


class Rollback(_Ticketed):
    """A way to undo the work, and the sign that it is needed."""

    trigger: Text = Field(description="the sign that it is needed")
    action: Text = Field(description="what is undone, and how")


class Requirement(_Ticketed):
    """One requirement of the task, and how the plan covers it."""

    id: RequirementId = Field(description='an id such as "R-001"')
    source: Text = Field(description='"brief:<heading>", "derived:<R-id>" or "contract:<rule>"')
    requirement: Text = Field(description="one thing that must hold")
    covered_by: str = Field(default="", description='the option, stage or step, as in "Stage 2"')
    status: Annotated[
        str, StringConstraints(pattern=rf"^(covered|gap|documented-deviation|{_BLOCKED})$")
    ] = Field(description='"covered", "gap", "blocked C-NNN" or "documented-deviation"')
    decision_refs: Texts = Field(
        default_factory=list, description="for a deviation, a list of D-NNNN and C-NNN ids"
    )
    approval_disposition: (
        Annotated[str, StringConstraints(pattern=rf"^(accepted|{_BLOCKED})$")] | None
    ) = Field(default=None, description='for a deviation, "accepted" or "blocked C-NNN"')

    @property
    def blocked_by(self) -> str | None:
        """The id of the clarification that it waits for."""
        is_deviation = self.status == "documented-deviation"
        state = (self.approval_disposition or "") if is_deviation else self.status
        return match[1] if (match := re.fullmatch(_BLOCKED, state)) else None


class VariationPoint(_Ticketed):
    """A behaviour with several variants, and whether the plan gives it an extension point."""

    behavior: Text = Field(description="a behaviour that has, or will have, several variants")
    variants: Texts = Field(default_factory=list, description="a list of those variants")
    decision: Text = Field(description="whether it gets a seam of its own, and why")


class Preparation(_PlanPart):
    """A design decision that must be made before any code is written."""

    id: PreparationId = Field(description='an id such as "PREP-001"')
    topic: Text = Field(description="what had to be designed")
    decision: Text = Field(description="the design, or what is still missing")
    status: Literal["ready", "needs-input", "needs-replan"] = Field(
        default="ready", description='"ready", "needs-input" or "needs-replan"'
    )
    clarification_id: ClarificationId | None = Field(
        default=None, description='for "needs-input", the id of the question, such as "C-001"'
    )


class SurfaceCoverage(_PlanPart):
    """The design decisions that cover one design surface of one stage."""

    stage: f.PositiveCount = Field(description="the number of a stage")
    kind: SurfaceKind = Field(description="the kind of design surface")
    preparation_ids: Texts = Field(
        min_length=1, description="a list of at least one id from designPreparation"
    )


class CrossProjectDependency(_PlanPart):
    """Something that another project must provide or change for this plan."""

    project: Text = Field(description="the other project")
    need: Text = Field(description="what it must provide or change")


class DecisionDraft(_PlanPart):
    """A draft record of a decision that is hard to reverse."""

    id: DecisionId = Field(description='an id such as "D-0001"')
    title: Text = Field(description="a few words")
    decision: Text = Field(description="what was decided")
    hard_to_reverse: Text = Field(description="why it is hard to reverse")
    alternatives: Texts = Field(min_length=1, description="a list of at least one real alternative")


class Plan(_PlanPart):
    """An implementation plan: the options, the recommended one's stages, and how to check them."""

    option_candidates: list[Option] = Field(min_length=1, description="a list of options")
    tradeoff_matrix: list[TradeOff] = Field(
        default_factory=list, description="a row for each option, if there are several"
    )
    recommended_option: Recommendation = Field(description='an object with "name" and "rationale"')
    stages: list[Stage] = Field(
        min_length=1, max_length=MAX_STAGES, description=f"a list of 1 to {MAX_STAGES} stages"
    )
    dependencies: list[Dependency] = Field(default_factory=list, description="a list of objects")
    validation_checklist: list[Validation] = Field(
        default_factory=list, description="a list of checks"
    )
    rollback: list[Rollback] = Field(default_factory=list, description="a list of rollback steps")
    requirement_coverage: list[Requirement] = Field(
        min_length=1, description="a row for each requirement"
    )
    variation_points: list[VariationPoint] = Field(
        default_factory=list, description="a list of objects"
    )
    design_preparation: list[Preparation] = Field(
        default_factory=list, description="a list of objects"
    )
    design_surface_coverage: list[SurfaceCoverage] = Field(
        default_factory=list, description="a row for each design surface of each stage"
    )
    cross_project_dependencies: list[CrossProjectDependency] = Field(
        default_factory=list, description="a list of objects"
    )
    decision_drafts: list[DecisionDraft] = Field(
        default_factory=list, description="a list of objects"
    )


class Draft(f.UserModel):
    """A planner's answer, once it has been read. Its questions are all open."""

    implementation_planning: Plan = Field(description="the plan")
    clarification_items: list[Clarification] = Field(
        default_factory=list, description="a list of questions for the user"
    )
