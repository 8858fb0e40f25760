"""Judges a goal by the checks that ran. Only a check on the exact commit counts as evidence."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from okstra.contracts.goal import Criterion, Goal
from okstra.contracts.receipt import CriterionResult, Evidence, Outcome
from okstra.contracts.report import Finding
from okstra.util.text import one_line

Comparison = Literal["fixed", "kept", "broken", "unfixed"]
"""A check failed before and passes now, passes both times, fails only now, or fails both times."""


def checks_due(goal: Goal, done: Collection[int]) -> list[str]:
    """List the commands that must pass once the stages in `done` are merged."""
    units = [unit for unit in goal.units if unit.stage in done]
    criteria = [criterion for criterion in goal.criteria if set(criterion.stages) <= set(done)]
    commands = [
        *(command for unit in units for command in unit.checks),
        *(command for criterion in criteria for command in criterion.checks),
        *(unit.conformance_script for unit in units if unit.conformance_script and not unit.waiver),
    ]
    return list(dict.fromkeys(commands))


def judge_criteria(
    goal: Goal, done: Collection[int], head: str, evidence: Sequence[Evidence]
) -> list[CriterionResult]:
    """Decide which criteria are met on `head`.

    A check that never ran on `head` is shown with its latest run, which is stale and meets nothing.
    """
    latest = {run.command: run for run in sorted(evidence, key=lambda run: run.commit == head)}
    proven = {command for command, run in latest.items() if run.passed and run.commit == head}

    def judge(criterion: Criterion) -> CriterionResult:
        checks = goal.checks_of(criterion)
        return CriterionResult(
            id=criterion.id,
            text=criterion.text,
            met=set(criterion.stages) <= set(done) and set(checks) <= proven,
            evidence=[latest[command] for command in checks if command in latest],
        )

    return list(map(judge, goal.criteria))


def unproven(goal: Goal, done: Collection[int]) -> Iterator[str]:
    """Describe each stage that has no check, and each criterion that can never be met."""
    for unit in goal.units:
        has_own = any(one.checks and unit.stage in one.stages for one in goal.criteria)
        has_script = unit.conformance_script and not unit.waiver
        if unit.stage in done and not (unit.checks or has_own or has_script or goal.findings):
            yield f"stage {unit.stage} has no check"
    for criterion in goal.criteria:
        if unknown := sorted(set(criterion.stages) - set(goal.stages)):
            yield f"{criterion.id} cannot be met: it needs stage {unknown[0]}, which the goal lacks"


def comparison(before: Evidence, now: Evidence) -> Comparison:
    if now.passed:
        return "kept" if before.passed else "fixed"
    return "broken" if before.passed else "unfixed"


def outcome_of(failures: Sequence[str], conditions: Sequence[str]) -> Outcome:
    return "failed" if failures else "conditional" if conditions else "passed"


def describe_failure(check: Evidence) -> str:
    how = check.message or f"exit {check.exit_code}"
    return f"`{one_line(check.command, 120)}` failed ({how})"


def describe_finding(finding: Finding) -> str:
    facts = f"{finding.severity}, {finding.standing}"
    return f"{finding.finding_id} ({facts}): {one_line(finding.summary)}"
