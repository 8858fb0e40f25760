"""Builds the handoff file of a stage. It passes `okstra lint`, however the stage ended."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import accumulate
from typing import Any, TypeVar

from okstra.contracts import handoff as limits
from okstra.contracts.base import format_time
from okstra.contracts.goal import Goal, StageGoal
from okstra.contracts.receipt import Evidence, StageResult, StageStatus
from okstra.handoff.values import is_under, normalised, trimmed
from okstra.util.text import printable, shortened

T = TypeVar("T")

_BYTES_PER_LIST = limits.MAX_HANDOFF_BYTES // 8
"""The room for each of a handoff's six lists, so that the file stays within its limit."""
_INDENTATION_PER_ITEM = 128

_NEEDED: dict[StageStatus, str] = {
    "failed": "Remove the cause of the failure, then run the stage again",
    "conflict": "Resolve the conflict with the task branch, then run the stage again",
    "not-run": "Run the stage once those that it depends on are done",
    "wait_for_input": "Answer the plan's open question, then run the stage",
    "replan": "Plan the stage anew, and approve the new plan",
}


def unit_handoff(
    goal: Goal, unit: StageGoal, result: StageResult, run_id: str, created_at: datetime
) -> dict[str, Any]:
    """Build a stage's handoff. Its profile is `full` if it committed a change, else `minimal`."""
    scope = _scope(unit, result)
    sources = _sources(result, set(scope))
    verification = _fitting(_verification(unit, result))
    return {
        "version": limits.VERSION,
        "profile": "full" if sources else "minimal",
        "id": _id(run_id, unit.stage),
        "created_at": format_time(created_at),
        "task": {
            "title": _text(unit.title, f"Stage {unit.stage}", limits.LONGEST_TITLE),
            "objective": _text(goal.objective, "None was given", limits.LONGEST_OBJECTIVE),
        },
        **({"scope": {"paths": scope}} if scope else {}),
        **({"sources": sources} if sources else {}),
        "state": _state(unit, result, verification),
        "risks": _fitting(_risks(result)),
        "verification": verification,
        "ext": {"okstra": {"stage": unit.stage, "status": result.status}},
    }


def _id(run_id: str, stage: int) -> str:
    # With no capital, "_" or "/", it cannot look like a random key.
    name = re.sub(r"[^a-z0-9.]+", "-", f"{run_id}-s{stage}".lower())
    return name[-limits.LONGEST_ID :].lstrip(".-")


def _scope(unit: StageGoal, result: StageResult) -> list[str]:
    """List the stage's paths. The format has no globs, so the files that matched one are named."""
    declared = _paths(unit.write_paths)
    folders = set(declared)
    beyond = [path for path in _paths(result.changed) if not is_under(path, folders)]
    return _fitting([*declared, *beyond])


def _sources(result: StageResult, scope: set[str]) -> list[dict[str, str]]:
    if not result.head_commit:
        return []
    revision = _text(result.head_commit, "HEAD", limits.LONGEST_REVISION)
    paths = [path for path in _paths(result.changed) if is_under(path, scope)]
    return _fitting({"path": path, "rev": revision} for path in paths)


def _paths(paths: Iterable[str]) -> list[str]:
    """Keep the paths that the format can hold. Normalising may expose a fault, as in "./C:x"."""
    return [
        path
        for path in dict.fromkeys(map(normalised, paths))
        if path and normalised(path) and len(path) <= limits.LONGEST_PATH and path.isprintable()
    ]


def _verification(unit: StageGoal, result: StageResult) -> Iterator[dict[str, Any]]:
    on_head = {run.command: run for run in result.evidence if run.commit == result.head_commit}
    for command in dict.fromkeys([*unit.checks, *on_head]):
        status, exit_code, summary = _outcome(on_head.get(command))
        check = _text(command, "An empty command")
        yield {"check": check, "status": status, "exit_code": exit_code, "summary": summary}


def _outcome(run: Evidence | None) -> tuple[str, int | None, str]:
    if run is None:
        return "not_run", None, "okstra has not run it on the unit's last commit"
    # The format's `fail` needs an exit code other than 0, and these two have none to give.
    if run.exit_code is None:
        return "not_run", None, _text(f"It did not run to its end. {run.message or ''}")
    if run.exit_code == 0 and not run.passed:
        return "not_run", None, _text(f"It has failed, although it exited 0: {run.message}")
    summary = _text(f"okstra ran it on {run.commit}, and it exited {run.exit_code}")
    return "pass" if run.passed else "fail", run.exit_code, summary


def _state(
    unit: StageGoal, result: StageResult, verification: list[dict[str, Any]]
) -> dict[str, Any]:
    done = [_text(f"The executor says: {result.summary}")] if trimmed(result.summary) else []
    if result.status != "done":
        reason = _text(result.message or unit.hold_reason or "", f"Its status is {result.status}")
        needed = _NEEDED[result.status]
        return {"done": done, "next": [needed], "blocked": [{"reason": reason, "needed": needed}]}
    is_proven = {check["status"] for check in verification} == {"pass"}
    return {
        "done": [_text(f"Stage {unit.stage} is done. {unit.title}"), *done],
        "next": [] if is_proven else ["Run checks on the unit's last commit, until they pass"],
        "blocked": [],
    }


def _risks(result: StageResult) -> Iterator[dict[str, str]]:
    reviews = [review for review in result.reviews if review.commit == result.head_commit]
    risks = [
        *(("high", f"Write violation: {violation}") for violation in result.violations),
        *(
            ("high" if found.severity == "critical" else found.severity, f"Review: {found.summary}")
            for review in reviews
            for found in review.findings
        ),
        *(("medium", f"Condition: {condition}") for condition in result.conditions),
        *(
            ("medium", f"Edited outside the plan: {edit.path}: {edit.reason}")
            for edit in result.out_of_plan_edits
        ),
    ]
    if result.conformance and not result.conformance.ok:
        risks.insert(0, ("high", f"Conformance: {result.conformance.message}"))
    return ({"severity": severity, "description": _text(text)} for severity, text in risks)


def _text(text: str, if_blank: str = "", limit: int = limits.LONGEST_TEXT) -> str:
    return shortened(trimmed(printable(text)) or if_blank, limit)


def _fitting(items: Iterable[T]) -> list[T]:
    """Keep as many of the first items as there is room for. The receipt has them all."""
    items = list(items)
    sizes = accumulate(len(json.dumps(item)) + _INDENTATION_PER_ITEM for item in items)
    return [item for item, size in zip(items, sizes, strict=True) if size <= _BYTES_PER_LIST]
