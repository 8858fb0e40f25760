"""The workflows that verify a pinned commit a last time, and hand off one that has passed."""

import re
from collections.abc import Iterator
from pathlib import Path

from okstra.contracts.base import Status
from okstra.contracts.receipt import (
    BLOCKING_SEVERITIES,
    FinalVerification,
    PullRequestText,
    ReleaseHandoff,
)
from okstra.contracts.report import Report, Standing
from okstra.contracts.workflow_spec import ReleaseSpec
from okstra.git import worktrees
from okstra.git.repository import Repository
from okstra.implementation.checking import Checker, HeadChecks
from okstra.implementation.report.conclusion import conclude
from okstra.implementation.report.pull_request import as_markdown, pull_request
from okstra.implementation.reviewing import REVIEW_GAP
from okstra.implementation.rules.goals import judging
from okstra.journal.layout import beside
from okstra.review.finish_report import set_conclusion, stamped_outline, stamped_report
from okstra.review.rules.coverage import describe_unexamined
from okstra.review.rules.gate import STOOD_IN, too_few_workers
from okstra.review.workflow import converge
from okstra.util.text import join_limited
from okstra.workflow.context import Context

_IS_A_GAP = re.compile(rf"(stage \d+|the merged stages): {REVIEW_GAP}")


async def verify_finally(kernel: Context, spec: ReleaseSpec) -> Report:
    source = spec.source
    evidence, of_checks = await _check_again(kernel, spec)
    report = await stamped_report(await converge(kernel))
    criteria = judging.judge_criteria(source.goal, source.goal.stages, source.head_commit, evidence)
    failures = [judging.describe_failure(check) for check in evidence if not check.passed]
    failures += _failures_of_examination(report, kernel)
    conditions = [
        *_inherited(source.conditions, report),
        *of_checks,
        *_conditions_of_examination(report, kernel),
    ]
    report.final_verification = FinalVerification(
        **vars(source)
        | {
            "outcome": judging.outcome_of(failures, conditions),
            "criteria": criteria,
            "unmet_criteria": [criterion.id for criterion in criteria if not criterion.met],
            "evidence": evidence,
            "failures": failures,
            "conditions": conditions,
        },
        implementation_run=spec.source_run,
    )
    await set_conclusion(kernel, report, conclude)
    return report


def _inherited(conditions: list[str], report: Report) -> list[str]:
    """Drop the conditions about a reviewer's gaps, once an agent has seen the whole diff."""
    agents = (member for member in report.roster if member.answered and not member.is_analyser)
    is_whole = any(not agent.failed_parts for agent in agents)
    if not (is_whole and report.coverage) or report.coverage.unexamined:
        return conditions
    return [condition for condition in conditions if not _IS_A_GAP.match(condition)]


def _failures_of_examination(report: Report, kernel: Context) -> Iterator[str]:
    yield from _blocking_findings(report, "confirmed", "unverified")
    if report.roster and not any(member.answered for member in report.roster):
        yield f"no answer from {join_limited([member.worker_id for member in report.roster])}"
    yield from too_few_workers(report, kernel.spec)


def _conditions_of_examination(report: Report, kernel: Context) -> Iterator[str]:
    yield from _blocking_findings(report, "contested")
    silent = [member.worker_id for member in report.roster if not member.answered]
    if 0 < len(silent) < len(report.roster):
        yield f"no answer from {join_limited(silent)}"
    if kernel.spec.workflow_version == 1:
        return
    for job in kernel.jobs.values():
        if job.plan.duty_id == "critic" and job.status is not Status.COMPLETED:
            yield f"no answer from {job.id}"
    for gap in report.cross_verification.undecided_gaps:
        if gap.severity in BLOCKING_SEVERITIES:
            yield f"the critic's {gap.candidate_id} ({gap.severity}) was not outvoted"
    if report.coverage and report.coverage.unexamined:
        yield describe_unexamined(report.coverage)
    if kernel.spec.roster_is_fallback:
        yield STOOD_IN


def _blocking_findings(report: Report, *standings: Standing) -> list[str]:
    return [
        judging.describe_finding(finding)
        for finding in report.findings
        if finding.severity in BLOCKING_SEVERITIES and finding.standing in standings
    ]


async def _check_again(kernel: Context, spec: ReleaseSpec) -> HeadChecks:
    goal, folder = spec.source.goal, Path(f"{spec.place.folder}-verification-{kernel.layout.seq}")
    checker = Checker(kernel, goal, spec.place.prefix, spec.setup)
    found = await checker.run_on_head(spec.source.head_commit, goal.stages, folder)
    await kernel.effect(
        "release of the worktree",
        lambda _: worktrees.release(Repository.of(kernel.layout.root), folder),
        returns=bool,
        inputs=kernel.generation,
    )
    return found


async def hand_off(kernel: Context, spec: ReleaseSpec) -> Report:
    source, layout = spec.source, kernel.layout
    risks = list(dict.fromkeys([*source.conditions, *spec.risks]))
    request = await kernel.step(
        "pull request",
        lambda: pull_request(source, risks, kernel.spec.language),
        returns=PullRequestText,
        inputs=None,
    )
    await kernel.write_artifact(beside(layout.report_data, "pull-request.md"), as_markdown(request))
    report = await stamped_outline(kernel)
    report.release_handoff = ReleaseHandoff(
        **vars(source), verification_run=spec.source_run, open_risks=risks, pull_request=request
    )
    await set_conclusion(kernel, report, conclude)
    return report
