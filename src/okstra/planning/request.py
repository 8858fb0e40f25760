"""The request for a plan. It is a question whose findings a planner then turns into the plan."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from okstra.contracts.conventions import Conventions
from okstra.contracts.workflow_spec import PlanningSpec, RosterMember
from okstra.intake.config import MergedConfig
from okstra.intake.review_rules import read_review_rules
from okstra.review.request import AgentsByDuty, QuestionRequest
from okstra.util.errors import Fault


@dataclass(frozen=True, slots=True, kw_only=True)
class PlanningRequest(QuestionRequest):
    """A plan for a task, as `okstra plan` makes it."""

    task_type: str = "implementation-planning"
    planner: str | None = None
    """By default, the first worker that answered."""
    max_repairs: Annotated[int, Field(ge=1, le=10)] = 2

    def _duties(self) -> dict[str, str | None]:
        return QuestionRequest._duties(self) | {"planner": self.planner}

    def _own_spec_fields(
        self, settings: MergedConfig, agents: AgentsByDuty, conventions: Conventions | None
    ) -> dict[str, Any]:
        rules = read_review_rules(settings.root, settings.review_rules) if conventions else []
        hidden = conventions.hidden if conventions else []
        planning = PlanningSpec(
            planner=agents["planner"] or agents["report-writer"],
            max_repairs=self.max_repairs,
            review_rules=[rule for rule in rules if posixpath.normpath(rule.path) not in hidden],
        )
        return {"planning": planning}

    def _faults(self, roster: Sequence[RosterMember], *, has_workers: bool) -> Iterator[Fault]:
        yield from QuestionRequest._faults(self, roster, has_workers=has_workers)
        if roster and all(member.is_analyser for member in roster):
            yield Fault("analysers cannot write or verify a plan; name an agent", key="--workers")
