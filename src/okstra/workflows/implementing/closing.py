"""Final verification of a pinned commit, and the handoff of one that has passed it."""

from pathlib import Path

from okstra.contracts.inquiry import ClosingTerms
from okstra.contracts.isolation import Isolation
from okstra.contracts.receipt import (
    BLOCKING_SEVERITIES,
    Evidence,
    FinalVerification,
    PullRequest,
    ReleaseHandoff,
)
from okstra.contracts.report import Finding, Report
from okstra.reports.files import beside
from okstra.reports.receipt.pull_request import pull_request
from okstra.rules.goals import judging
from okstra.rules.text import listed, one_line
from okstra.workflows.cross_verification import converge
from okstra.workflows.implementing.bench import doubts_about
from okstra.workflows.implementing.checking import Checker
from okstra.workflows.steps import Steps
from okstra.workflows.writing import sign_off, stamped_outline, stamped_report
from okstra.workspace import worktrees
from okstra.workspace.repository import Repository


async def verify_finally(steps: Steps, terms: ClosingTerms) -> Report:
    source = terms.source
    evidence, doubts = await _check_again(steps, terms)
    report = await stamped_report(await converge(steps))
    criteria = judging.judge_criteria(source.goal, source.goal.stages, source.head_commit, evidence)
    grave = [finding for finding in report.findings if finding.severity in BLOCKING_SEVERITIES]
    silent = [member.worker_id for member in report.roster if not member.answered]

    failures = [judging.describe_failure(check) for check in evidence if not check.passed]
    failures += [describe(f) for f in grave if f.standing in ("confirmed", "unverified")]
    conditions = [*source.conditions, *doubts]
    conditions += [describe(finding) for finding in grave if finding.standing == "contested"]
    if silent:
        is_unexamined = len(silent) == len(report.roster)
        (failures if is_unexamined else conditions).append(f"no answer from {listed(silent)}")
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
        implementation_run=terms.source_run,
    )
    await sign_off(steps, report)
    return report


async def _check_again(steps: Steps, terms: ClosingTerms) -> tuple[list[Evidence], list[str]]:
    """In a worktree that no agent has touched."""
    where = Isolation(
        folder=f"{terms.place.folder}-verification-{steps.layout.seq}",
        branch=None,
        base=terms.source.head_commit,
        changes="discard",
        setup=terms.setup,
    )
    goal = terms.source.goal
    checker, due = Checker(steps, goal, terms.place.prefix), judging.checks_due(goal, goal.stages)
    runs = [await checker.run(command, where) for command in due]
    await steps.fact(
        "release of the worktree",
        steps.generation,
        bool,
        lambda: worktrees.release(Repository.of(steps.layout.root), Path(where.folder)),
    )
    return [run for _, run in runs], [doubt for job, _ in runs for doubt in doubts_about(job)]


async def hand_off(steps: Steps, terms: ClosingTerms) -> Report:
    source, layout = terms.source, steps.layout
    risks = list(dict.fromkeys([*source.conditions, *terms.risks]))
    request = await steps.fact(
        "pull request",
        None,
        PullRequest,
        lambda: pull_request(source, risks, steps.inquiry.language),
    )
    steps.keep(
        beside(layout.report_data, "pull-request.md"), f"# {request.title}\n\n{request.body}"
    )
    report = await stamped_outline(steps)
    report.release_handoff = ReleaseHandoff(
        **vars(source), verification_run=terms.source_run, open_risks=risks, pull_request=request
    )
    await sign_off(steps, report)
    return report


def describe(finding: Finding) -> str:
    facts = f"{finding.severity}, {finding.standing}"
    return f"{finding.finding_id} ({facts}): {one_line(finding.summary)}"
