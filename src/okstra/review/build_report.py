"""Assembles the report data from what a review has recorded. It reads no file and no clock."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from okstra.contracts import report as r
from okstra.contracts.base import Reason, Status
from okstra.contracts.convergence import ConvergedFinding, FinalState
from okstra.contracts.coverage import Coverage
from okstra.contracts.findings import SEVERITIES, Analysis
from okstra.contracts.rows import Usage
from okstra.contracts.translation import TRANSLATOR_DUTY
from okstra.contracts.workflow_spec import RosterMember, WorkflowSpec
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState
from okstra.providers.families import count_families
from okstra.review.context import ReviewContext
from okstra.review.finding_groups import FindingGroup
from okstra.review.rules.baseline import Reach, compare_with_baseline, give_fingerprints
from okstra.review.rules.carrying import FindingHistory, apply_history
from okstra.workflow.context import Context
from okstra.workflow.costs import cost_of
from okstra.workflow.moving import as_moved


@dataclass(slots=True)
class Record:
    """What the steps of a review have gathered, apart from the state of the vote engine."""

    analyses: dict[str, Analysis] = field(default_factory=dict)
    """The analysis of each worker that answered."""
    failed_parts: dict[str, list[int]] = field(default_factory=dict)
    coverage: Coverage | None = None
    groups: list[FindingGroup] = field(default_factory=list)
    undecided_gaps: list[r.UndecidedGap] = field(default_factory=list)
    baseline_reach: Reach = field(default_factory=Reach)
    history: FindingHistory = field(default_factory=FindingHistory)
    raw_answers: dict[tuple[int, str, str], str] = field(default_factory=dict)
    """The path of each answer in which no vote could be read, by round, group and voter."""
    reproductions: dict[str, r.ReproductionResult] = field(default_factory=dict)


class Converged(NamedTuple):
    """A review whose voting is over, with all that is needed to assemble its report."""

    ctx: ReviewContext
    record: Record
    final: FinalState


def assemble(analysis: Converged, report: r.Report) -> r.Report:
    """Put what the workers found into the outline of a report. It has no conclusion yet."""
    ctx, record, final = analysis
    roster = [as_moved(ctx.kernel.state, member) for member in ctx.spec.roster]
    fill_in(report, ctx.spec, roster, record, final)
    report.verdict_card.caveats = (
        ["nothing-to-examine"]
        if ctx.has_nothing_to_examine
        else caveats_of(ctx.spec, roster, ctx.kernel.jobs.values(), record)
    )
    return report


def fill_in(
    report: r.Report,
    spec: WorkflowSpec,
    roster: list[RosterMember],
    record: Record,
    final: FinalState,
) -> None:
    """Add the findings, the roster and the votes to the outline of a report."""
    groups = {group.id: group for group in record.groups}
    findings = [
        _finding(converged, groups[converged.finding_id], record, spec.workflow_version)
        for converged in final.findings
    ]
    give_fingerprints(findings)
    if spec.baseline:
        gone = compare_with_baseline(
            findings,
            spec.baseline,
            record.baseline_reach,
            worse_is_new=spec.workflow_version > 1,
        )
        # A worker that failed may be the one that had found them.
        is_whole = len(record.analyses) == len(spec.roster)
        report.gone_findings = gone if is_whole and not any(record.failed_parts.values()) else []
    report.coverage = record.coverage
    report.findings = findings
    last_number = spec.since_last.last_number if spec.since_last else 0
    apply_history(report, record.history, spec.dismissals, last_number=last_number)
    report.findings.sort(key=_rank)
    report.roster = [_member(member, record) for member in roster]
    report.cross_verification = r.CrossVerification(
        enabled=is_verified(spec, record),
        adversarial=spec.adversarial,
        max_rounds=spec.rounds,
        round_history=final.round_history,
        round2_skipped_reason=final.round2_skipped_reason,
        critic=spec.critic.provider if spec.critic else None,
        rejected_gaps=final.rejected_gaps,
        undecided_gaps=record.undecided_gaps,
    )
    report.debrief.proof = _proof(findings)


def outline(kernel: Context, *, ended_at: datetime, version: str) -> r.Report:
    """Build the part of a report that every task type has: the run, its jobs, and their cost."""
    jobs, began_at = jobs_before_translation(kernel), kernel.began_at
    return outline_of(
        kernel.spec, kernel.layout, jobs, began_at=began_at, ended_at=ended_at, version=version
    )


def outline_of(
    spec: WorkflowSpec,
    layout: RunLayout,
    jobs: list[JobState],
    *,
    began_at: datetime,
    ended_at: datetime,
    version: str,
) -> r.Report:
    """`outline`, for a run that has no workflow."""
    change, executions = spec.change, [_execution(layout, job) for job in jobs]
    frozen = change.frozen if change and spec.workflow_version > 1 else None
    return r.Report(
        meta=r.Meta(
            run_id=layout.run_id,
            task_key=layout.task_key,
            task_type=spec.task_type,
            task=spec.task,
            report_language=spec.language,
            project_name=spec.project_name,
            change=change.label if change else None,
            base_commit=frozen and frozen.base,
            tree=frozen and frozen.tree,
            is_of_commit=bool(change and change.is_of_commit),
            since_last=spec.since_last,
            branch=change.branch if change else None,
            head_commit=change.head_commit if change else None,
            has_uncommitted_work=bool(change and change.has_uncommitted_work),
            pull_request=change.pull_request if change else None,
            changed_files=change.paths if change else [],
            baseline=spec.baseline.path if spec.baseline else None,
            created_at=began_at,
            okstra_version=version,
        ),
        verdict_card=r.VerdictCard(final_conclusion=""),
        roster=[],
        findings=[],
        cross_verification=r.CrossVerification(
            enabled=False,
            adversarial=False,
            max_rounds=0,
            round_history=[],
            round2_skipped_reason="auto-disabled",
        ),
        execution_status=executions,
        debrief=r.Debrief(
            speed=_speed(executions, ended_at - began_at),
            cost=cost_of(executions, spec),
            proof=_proof([]),
        ),
    )


def jobs_before_translation(kernel: Context) -> list[JobState]:
    """List the workflow's jobs, without the translator's, which a resumed run may have already."""
    jobs = kernel.state.jobs.values()
    return [job for job in jobs if job.plan.step and job.plan.duty_id != TRANSLATOR_DUTY]


def count_in_translators(kernel: Context, report: r.Report, ended_at: datetime) -> None:
    """Add the translator's jobs to a finished report, with their time and their cost."""
    jobs = (job for job in kernel.state.jobs.values() if job.plan.duty_id == TRANSLATOR_DUTY)
    report.execution_status += [_execution(kernel.layout, job) for job in jobs if job.plan.step]
    report.debrief.speed = _speed(report.execution_status, ended_at - kernel.began_at)
    report.debrief.cost = cost_of(report.execution_status, kernel.spec)


def _speed(executions: list[r.Execution], took: timedelta) -> r.Speed:
    return r.Speed(
        wall_ms=round(took.total_seconds() * 1000),
        worker_ms=sum(execution.usage.duration_ms or 0 for execution in executions),
    )


def _finding(
    converged: ConvergedFinding, group: FindingGroup, record: Record, version: int
) -> r.Finding:
    citations, reproduction = group.citations, record.reproductions.get(group.id)
    from_rules = next(
        (claim.finding for claim in group.claims if claim.finding.rule), group.finding
    )
    # A report of workflow version 1 is replayed as it was made, with no worker's own rating.
    says_ratings = version > 1 and len({claim.finding.severity for claim in group.claims}) > 1
    return r.Finding(
        finding_id=group.id,
        title=group.title,
        summary=converged.summary,
        category=converged.category,
        severity=group.severity,
        classification=converged.classification,
        standing=_standing(converged, reproduction),
        independent_support=converged.independent_support,
        supporters=converged.supporters,
        opponents=converged.opponents,
        source_items=[
            r.Source(
                worker=c.worker,
                item_id=c.finding.id,
                summary=c.finding.summary,
                evidence=c.finding.evidence,
                severity=c.finding.severity if says_ratings else None,
            )
            for c in group.claims
        ],
        from_critic=converged.candidate_id is not None,
        citations=citations,
        citations_flagged=bool(citations) and not any(cited.verified for cited in citations),
        votes=[
            r.ReportedVote(
                **vars(vote),
                raw_answer_path=record.raw_answers.get((vote.round, group.id, vote.worker)),
            )
            for vote in converged.votes
        ],
        reproduction=reproduction,
        suggestion=group.suggestion,
        dropped_suggestions=group.dropped_suggestions,
        basis=group.basis,
        rule=from_rules.rule,
        help_url=from_rules.help_url,
        ticket_ids=converged.ticket_ids,
        fingerprint="",
    )


def _standing(finding: ConvergedFinding, reproduction: r.ReproductionResult | None) -> r.Standing:
    if reproduction and reproduction.outcome == "reproduced":
        return "confirmed"
    match finding.classification:
        case "full-consensus" | "partial-consensus":
            return "confirmed"
        case "worker-unique":
            return "refuted" if finding.refuted else "unsupported"
    return "contested" if finding.classification == "contested" else "unverified"


def _rank(finding: r.Finding) -> tuple[int, ...]:
    """The sort key of a finding. The sort is stable, so ties stay in the order of their ids."""
    return (
        not finding.is_reproduced,
        r.STANDINGS.index(finding.standing),
        -finding.independent_support,
        finding.citations_flagged,
        SEVERITIES.index(finding.severity),
    )


def is_verified(spec: WorkflowSpec, record: Record) -> bool:
    return len(record.analyses) >= 2 and spec.rounds > 0


def caveats_of(
    spec: WorkflowSpec, roster: list[RosterMember], jobs: Collection[JobState], record: Record
) -> list[r.Caveat]:
    answered = [member for member in roster if member.worker_id in record.analyses]
    reasons = {job.reason for job in jobs if job.status is not Status.COMPLETED and job.provider}
    applies: dict[r.Caveat, bool] = {
        "no-answers": not answered,
        "verification-off": bool(answered) and not is_verified(spec, record),
        "one-family": len(answered) > 1 and count_families(answered) == 1,
        "analysers": any(member.is_analyser for member in answered),
        "workers-failed": bool(reasons - {Reason.BUDGET}),
        "budget-spent": any(job.reason is Reason.BUDGET for job in jobs),
    }
    return [caveat for caveat, holds in applies.items() if holds]


def _member(member: RosterMember, record: Record) -> r.Member:
    analysis = record.analyses.get(member.worker_id)
    facts = analysis or Analysis()
    return r.Member(
        **vars(member),
        answered=analysis is not None,
        failed_parts=record.failed_parts.get(member.worker_id, []),
        summary=facts.summary,
        finding_count=len(facts.findings),
        unparsed_files=facts.unparsed_files,
        set_aside=facts.set_aside,
    )


def _execution(layout: RunLayout, job: JobState) -> r.Execution:
    paths = layout.worker(job.id)
    return r.Execution(
        worker_id=job.id,
        role=job.plan.role,
        duty=job.plan.duty_id or "",
        provider=job.provider,
        model=job.plan.model,
        status=job.status,
        reason=job.reason,
        message=job.message,
        attempts=job.spans,
        usage=job.usage or Usage(),
        result_path=paths.result,
        log_path=paths.log,
    )


def _proof(findings: list[r.Finding]) -> r.Proof:
    citations = [citation for finding in findings for citation in finding.citations]
    votes = [(finding.finding_id, vote) for finding in findings for vote in finding.votes]
    counted = [(id_, vote.worker) for id_, vote in votes if vote.verdict != "verification-error"]
    outcomes = [finding.reproduction.outcome for finding in findings if finding.reproduction]
    return r.Proof(
        citations_checked=len(citations),
        citations_held=sum(citation.verified for citation in citations),
        findings_without_citations=sum(not finding.citations for finding in findings),
        votes_counted=len(counted),
        # A voter that is asked again and fails again has withheld one vote, not two.
        vote_errors=len({(id_, vote.worker) for id_, vote in votes} - set(counted)),
        reproductions_run=len(outcomes) - outcomes.count("not-run"),
        reproduced=outcomes.count("reproduced"),
        reproductions_not_run=outcomes.count("not-run"),
    )
