"""Reading a plan from a report's files."""

import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import ConfigDict, Field, field_validator

from okstra.contracts.base import FORMAT_VERSION, FormatVersion
from okstra.contracts.fields import UserModel
from okstra.contracts.plan_gate import PlanHistory, VerifiedPlan
from okstra.contracts.planning import Plan
from okstra.contracts.report import Report
from okstra.errors import BadInput
from okstra.intake.step_files import read_model
from okstra.store.files import real_path
from okstra.store.layout import DATA_SUFFIX, RunLayout, data_path


@dataclass(frozen=True, slots=True)
class StoredPlan:
    data: Path
    report: Report
    plan: VerifiedPlan
    history: PlanHistory | None
    """None for a report that lies in no run, and has no history beside it."""


class _AnyFileWithPlan(UserModel):
    model_config = ConfigDict(extra="ignore")

    schema_version: FormatVersion = FORMAT_VERSION
    implementation_planning: Plan = Field(description="a plan; see okstra plan-items example")

    @field_validator("implementation_planning", mode="before")
    @classmethod
    def _without_votes(cls, plan: object) -> object:
        if isinstance(plan, dict):
            return {key: value for key, value in plan.items() if key != "planBodyVerification"}
        return plan


def read_plan(report_path: Path) -> StoredPlan:
    """The plan of a report, given its Markdown, HTML or data file."""
    data = data_path(report_path)
    report = read_model(data, Report)
    if report.implementation_planning is None:
        raise BadInput(f"{data} holds no plan; okstra run --type implementation-planning makes one")
    return StoredPlan(data, report, report.implementation_planning, _read_history(data))


def read_plan_body(report_path: Path) -> Plan:
    """The plan alone. Its votes and the rest of the report may be missing."""
    return read_model(data_path(report_path), _AnyFileWithPlan).implementation_planning


def _read_history(data: Path) -> PlanHistory | None:
    data = real_path(data)
    suffix = data.name.removeprefix("final-report-").removesuffix(DATA_SUFFIX)
    path = data.parent.parent / f"state/plan-body-verification-{suffix}.json"
    if os.path.exists(path):  # Unlike Path.exists, this takes a name that is too long.
        return read_model(path, PlanHistory)
    # In a run, deleting the history must not be a way around its checks.
    return PlanHistory(round_history=[]) if RunLayout.of_file(data) else None
