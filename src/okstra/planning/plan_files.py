"""Reads a plan and its history of votes from the files of a report."""

import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import AliasPath, ConfigDict, Field, field_validator

from okstra.contracts.base import FORMAT_VERSION, FormatVersion
from okstra.contracts.comparison import content_digest
from okstra.contracts.fields import PositiveCount, UserModel
from okstra.contracts.plan_gate import Approval, PlanHistory, PlanItem, VerifiedPlan
from okstra.contracts.planning import Plan
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.journal.layout import DATA_SUFFIX, RunLayout, data_path
from okstra.planning.rules.bundles import items_of
from okstra.util import log
from okstra.util.errors import BadInput
from okstra.util.files import real_path


@dataclass(frozen=True, slots=True)
class StoredPlan:
    """A plan as it was read from disk, with its report and the history of its votes."""

    data: Path
    report: Report
    plan: VerifiedPlan
    history: PlanHistory | None
    """None for a report that lies in no run, or was approved before its history was pruned."""
    is_pruned: bool
    """It lies in the folder of a run whose journal is gone."""


class _AnyFileWithPlan(UserModel):
    """Any JSON file that holds a plan, with or without the rest of a report."""

    model_config = ConfigDict(extra="ignore")

    schema_version: FormatVersion = FORMAT_VERSION
    implementation_planning: Plan = Field(description="a plan; see okstra plan-items example")
    workflow_version: PositiveCount = Field(
        default=1,
        validation_alias=AliasPath(
            "implementationPlanning", "planBodyVerification", "workflowVersion"
        ),
    )

    @field_validator("implementation_planning", mode="before")
    @classmethod
    def _without_votes(cls, plan: object) -> object:
        if isinstance(plan, dict):
            return {key: value for key, value in plan.items() if key != "planBodyVerification"}
        return plan


def read_plan(report_path: Path) -> StoredPlan:
    """The plan of a report, given its Markdown, HTML or data file."""
    data = data_path(report_path)
    if os.path.exists(report_path) and not os.path.lexists(data):
        raise BadInput(
            f"{report_path} is no report of okstra's, since {data.name} is not beside it. "
            "To make a plan of a text of your own, run `okstra plan --brief FILE`"
        )
    report = read_model(data, Report)
    if report.implementation_planning is None:
        raise BadInput(f"{data} holds no plan; `okstra plan` makes one")
    layout, history = RunLayout.of_file(data), _read_history(data)
    is_pruned = layout is not None and not os.path.exists(layout.journal)
    # In a run, deleting the history must not be a way around its checks. Earlier releases pruned
    # it, but a pin of this very plan was only written once those checks had passed.
    if history is None and layout and not (is_pruned and is_pinned(data, report)):
        history = PlanHistory(round_history=[])
    return StoredPlan(data, report, report.implementation_planning, history, is_pruned)


def is_pinned(data: Path, report: Report) -> bool:
    """Whether the approval beside `data` is of exactly this plan, with these votes and answers."""
    try:
        approval = read_model(pin_path(data), Approval)
    except BadInput as error:
        log.swallowed(error)
        return False
    return approval.plan_digest == plan_digest(report)


def pin_path(data: Path) -> Path:
    stem = data.name.removesuffix(DATA_SUFFIX).removesuffix(".json")
    return data.with_name(f"{stem}.approval.json")


def read_plan_items(report_path: Path) -> list[PlanItem]:
    """The items of a plan, whose votes and report may be missing."""
    found = read_model(data_path(report_path), _AnyFileWithPlan)
    return items_of(found.implementation_planning, found.workflow_version)


def _read_history(data: Path) -> PlanHistory | None:
    data = real_path(data)
    suffix = data.name.removeprefix("final-report-").removesuffix(DATA_SUFFIX)
    path = data.parent.parent / f"state/plan-body-verification-{suffix}.json"
    # Unlike Path.exists, this takes a name that is too long.
    return read_model(path, PlanHistory) if os.path.exists(path) else None


def plan_digest(report: Report) -> str:
    """Digest the task, the plan with its votes, and the questions with their answers."""
    pinned = {"meta": {"task"}, "implementation_planning": True, "clarification_items": True}
    return content_digest(report, pinned)
