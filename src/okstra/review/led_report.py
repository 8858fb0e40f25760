"""Builds the report of a run whose steps a lead has taken itself, from the run's own records."""

from dataclasses import replace
from typing import get_args

from okstra.contracts.base import Status
from okstra.contracts.convergence import ConvergedFinding, FinalState
from okstra.contracts.findings import Analysis, Language, QuestionKind, ReportedFinding
from okstra.contracts.report import Report
from okstra.contracts.rows import AttemptSpan
from okstra.contracts.workflow_spec import WORKFLOW_VERSION, RosterMember, WorkflowSpec
from okstra.intake.config import MergedConfig, load_settings
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState, RunState
from okstra.observe.results import result_of
from okstra.providers.families import UNKNOWN
from okstra.review.answers.analysis import read_analysis
from okstra.review.answers.plan_analysis import read_plan_analysis
from okstra.review.answers.sarif import read_sarif
from okstra.review.build_report import Record, caveats_of, fill_in, outline_of
from okstra.review.citations import CitationChecker
from okstra.review.finding_groups import CheckedClaim, FindingGroup
from okstra.review.report.conclusion import conclude
from okstra.supervisor.attempt_files import read_answer
from okstra.util import clock
from okstra.util.errors import BadInput, Fault, InvalidAnswer
from okstra.util.text import join_limited, quoted
from okstra.util.version import VERSION
from okstra.workflow.roster import RosterBuilder

_TASK_TYPES = (*get_args(QuestionKind), "final-verification")


def build_led_report(
    layout: RunLayout, state: RunState, final: FinalState, language: Language
) -> tuple[Report, list[str]]:
    """Return the report, and notes for the lead. Raises `BadInput` if the records do not agree."""
    spec, jobs = _spec(layout, state, final, language), list(map(_with_span, state.jobs.values()))
    analysts = [member.worker_id for member in spec.roster]
    critics = [job.id for job in jobs if job.plan.duty_id == "critic"]
    completed = (name for name in (*analysts, *critics) if _has_completed(state, name))
    answers = {name: _answer(layout, state.jobs[name]) for name in completed}
    record = Record({name: answers[name] for name in analysts if name in answers})
    record.groups = _groups(layout, final, answers, critics)

    now = clock.now()
    began_at = state.created_at or now
    report = outline_of(spec, layout, jobs, began_at=began_at, ended_at=now, version=VERSION)
    fill_in(report, spec, spec.roster, record, final)
    report.verdict_card.caveats = caveats_of(spec, spec.roster, jobs, record)
    notes = _left_out(record)
    report.verdict_card.final_conclusion = " ".join([conclude(report), *notes])
    return report, notes


def _spec(layout: RunLayout, state: RunState, final: FinalState, lang: Language) -> WorkflowSpec:
    if state.workflow or layout.task_type not in _TASK_TYPES or not layout.packet.is_file():
        raise BadInput(
            f"{layout.run_id} was not begun with `okstra agent-prompt materialize`; "
            "name the run that the votes are of"
        )
    if state.needs_supervisor or state.counts[Status.IN_PROGRESS]:
        raise BadInput(f"{layout.run_id} still has open jobs; wait for them, or cancel them")
    voters = [entry.worker_id for entry in final.workers if entry.audience == "analysis"]
    if strangers := [name for name in voters if name not in state.jobs]:
        raise BadInput(
            f"the final state names {join_limited(strangers)}, unknown in {layout.run_id}"
        )
    # A worker that failed is on the roster too, even if the lead has left it out of the vote.
    asked = (job.id for job in state.jobs.values() if job.plan.duty_id == "analysis")
    settings = load_settings(layout.root)
    packet = layout.packet.read_text("utf-8", errors="replace")
    return WorkflowSpec(
        workflow_version=WORKFLOW_VERSION,
        task_type=layout.task_type,
        task=packet.partition("\n")[2].strip(),
        roster=[_member(state.jobs[name], settings) for name in dict.fromkeys([*asked, *voters])],
        rounds=final.config.max_rounds if final.config.enabled else 0,
        adversarial=final.config.adversarial,
        language=lang,
        prices={name: price for b in state.batches for name, price in b.plan.prices.items()},
        project_name=layout.root.name,
    )


def _member(job: JobState, settings: MergedConfig) -> RosterMember:
    if job.route and (known := RosterBuilder(settings).roster([str(job.route)])):
        return known[0].model_copy(update={"worker_id": job.id})
    provider = job.provider or "in-lead"
    return RosterMember(worker_id=job.id, provider=provider, model=job.plan.model, family=UNKNOWN)


def _with_span(job: JobState) -> JobState:
    """Give a job its last attempt as its timeline. Only a workflow's jobs keep them all."""
    if job.started_at is None:
        return job
    last = AttemptSpan(
        attempt=job.attempt,
        started_at=job.started_at,
        ended_at=job.ended_at,
        status=job.status,
        reason=job.reason,
    )
    return replace(job, spans=[last])


def _has_completed(state: RunState, worker_id: str) -> bool:
    return state.jobs[worker_id].status is Status.COMPLETED


def _answer(layout: RunLayout, job: JobState) -> Analysis:
    text = read_answer(path := result_of(layout, job.plan))
    try:
        match job.plan.expects.kind if job.plan.expects else None:
            case "sarif":
                return read_sarif(text, str(layout.root))
            case "plan-analysis":
                return read_plan_analysis(text)
        return read_analysis(text)
    except InvalidAnswer as fault:
        raise BadInput(f"{path} is not an answer that okstra can read: {fault}") from None


def _groups(
    layout: RunLayout, final: FinalState, answers: dict[str, Analysis], critics: list[str]
) -> list[FindingGroup]:
    """Give each finding the workers' own words, with their citations checked by code."""
    checker, groups, faults = CitationChecker(layout.root), [], []
    items = {(name, found.id): found for name, said in answers.items() for found in said.findings}
    for finding in final.findings:
        claims = []
        for worker, item_id in _sources(finding):
            authors = [worker, *(critics if finding.candidate_id else ())]
            found = next(filter(None, (items.get((name, item_id)) for name in authors)), None)
            if found is None:
                message = f"the answer of {worker} has no finding with the id {quoted(item_id)}"
                faults.append(Fault(message, key=finding.finding_id))
            else:
                claims.append(_checked(checker, worker, found))
        groups.append(FindingGroup(finding.finding_id, claims))
    if faults:
        raise BadInput(f"the final state does not match the answers of {layout.run_id}", faults)
    return groups


def _sources(finding: ConvergedFinding) -> list[tuple[str, str]]:
    """Each worker and item that a finding was made from, with its origin first."""
    discovered = ((worker, found.item_id) for worker, found in finding.discovered_by.items())
    listed = ((item.worker, item.item_id) for item in finding.source_items)
    sources = dict.fromkeys([*discovered, *listed])
    return sorted(sources, key=lambda source: source[0] != finding.origin_worker)


def _checked(checker: CitationChecker, worker: str, finding: ReportedFinding) -> CheckedClaim:
    citations = list(map(checker.check, finding.citations))
    return CheckedClaim(worker=worker, finding=finding, citations=citations)


def _left_out(record: Record) -> list[str]:
    grouped = {
        (claim.worker, claim.finding.id) for group in record.groups for claim in group.claims
    }
    lost = [
        f"{found.id} of {worker}"
        for worker, analysis in record.analyses.items()
        for found in analysis.findings
        if (worker, found.id) not in grouped
    ]
    return [f"In no group, and so not in this report: {join_limited(lost)}."] if lost else []
