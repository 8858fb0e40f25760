"""From a question to findings that held up: analyse, check citations, group and vote."""

from functools import partial

from okstra.contracts import convergence as c
from okstra.contracts.findings import Analysis, Expectation
from okstra.prompts import bodies
from okstra.rules import convergence as engine
from okstra.rules.grouping import same_defect
from okstra.rules.state import JobState
from okstra.workflows.assembly import Converged, Record, is_verified
from okstra.workflows.cases import Case, check_citations, finding_id, open_cases
from okstra.workflows.examination import Examination
from okstra.workflows.prompting import analysis_expected_of
from okstra.workflows.reproduction import reproduce
from okstra.workflows.steps import JobStep, Steps
from okstra.workflows.voting import Poll


async def converge(steps: Steps) -> Converged:
    exam, record = Examination(steps), Record()
    record.analyses = await _analyse(exam)
    claims = [
        claim
        for worker, analysis in record.analyses.items()
        for claim in await check_citations(exam, worker, analysis)
    ]
    record.cases = await open_cases(exam, claims)

    await steps.checkpoint("phase-5.5-convergence")
    critic = _critic_job(exam, record)
    state = await _vote_in_rounds(exam, record, beside_first=critic)
    if critic:
        state = await _vote_on_gaps(exam, record, state, critic)
        await steps.checkpoint("phase-5.6-critic")
    final = engine.finalize(state)
    steps.keep_document("convergence", final)
    standing = {finding.finding_id for finding in final.findings}
    record.reproductions = await reproduce(
        exam, [case for case in record.cases if case.id in standing]
    )

    await steps.checkpoint("phase-6-synthesis")
    return Converged(exam, record, final)


async def _analyse(exam: Examination) -> dict[str, Analysis]:
    """Each worker's findings, blind to the others. A worker that fails is left out."""
    roster = exam.inquiry.roster
    exam.steps.keep(exam.layout.packet, bodies.packet(exam.brief))
    body = partial(bodies.analysis, exam.brief, exam.packet_path)
    steps = [exam.job(seat, "analysis", analysis_expected_of(seat), body) for seat in roster]
    answers = [await exam.analysis_of(job) for job in await exam.run(steps)]
    return {seat.worker_id: answer for seat, answer in zip(roster, answers, strict=True) if answer}


async def _vote_in_rounds(
    exam: Examination, record: Record, beside_first: JobStep | None
) -> c.WorkState:
    inquiry, cases = exam.inquiry, {case.id: case for case in record.cases}
    groups = c.Groups(
        task_key=exam.layout.task_key,
        config=c.ConvergenceConfig(
            enabled=inquiry.rounds > 0,
            adversarial=inquiry.adversarial,
            max_rounds=inquiry.rounds,
            verification_mode="full-reanalysis" if inquiry.adversarial else "lightweight",
        ),
        workers=[
            c.RosterEntry(worker_id=seat.worker_id, family=seat.family)
            for seat in inquiry.roster
            if seat.worker_id in record.analyses
        ],
        groups=[case.as_group() for case in record.cases],
    )
    exam.steps.keep_document("convergence-groups", groups)
    state, poll = engine.seed(groups), Poll(exam, record.analyses, record.cases)
    while (plan := engine.plan_round(state)).dispatches:
        asked = {
            asking.worker: [
                cases[id_].as_item(engine.votes_so_far(state, id_)) for id_ in asking.finding_ids
            ]
            for asking in plan.dispatches
        }
        beside = [beside_first] if beside_first and plan.round == 1 else []
        ballots = await poll.hold(f"reverify-r{plan.round}", asked, beside)
        record.raw_answers |= {
            (plan.round, *key): path for key, path in ballots.raw_answers.items()
        }
        results = c.RoundResults(
            round=plan.round, dispatches=ballots.dispatches, votes_by_finding=ballots.votes
        )
        state = engine.apply_round(state, plan, results)
    return state


def _critic_job(exam: Examination, record: Record) -> JobStep | None:
    if exam.inquiry.critic is None or not is_verified(exam.inquiry, record):
        return None
    found = [case.as_item() for case in record.cases]
    body = partial(bodies.critic, exam.brief, exam.packet_path, found)
    return exam.job(exam.inquiry.critic, "critic", Expectation(kind="analysis"), body, inputs=found)


async def _vote_on_gaps(
    exam: Examination, record: Record, state: c.WorkState, critic: JobStep
) -> c.WorkState:
    """What the critic says that all have missed gets one vote."""
    [job] = await exam.run([critic])  # Done already, unless no round was due.
    if not (gaps := await _new_gaps(exam, record, job)):
        return state
    # A model that agrees with its own proposal is no second opinion.
    asked = {
        seat.worker_id: [gap.as_item() for gap in gaps]
        for seat in exam.inquiry.roster
        if seat.worker_id in record.analyses
        if (seat.provider, seat.model) != (job.provider, job.plan.model)
    }
    ballots = await Poll(exam, record.analyses, gaps).hold("critic-vote", asked)
    by_candidate = {f"CG-{number:03d}": gap for number, gap in enumerate(gaps, 1)}
    batch = c.CriticBatch(
        task_key=exam.layout.task_key,
        provider=job.provider or job.id,
        model_execution_value=job.plan.model,
        dispatches=ballots.dispatches,
        gaps=[
            c.Gap(
                candidate_id=candidate_id,
                summary=gap.finding.summary,
                category=gap.finding.category,
                origin_evidence=gap.finding.evidence,
                votes=ballots.votes[gap.id],
            )
            for candidate_id, gap in by_candidate.items()
        ],
    )
    state = engine.apply_critic_gaps(state, batch)
    for finding in engine.finalize(state).findings:
        if gap := by_candidate.get(finding.candidate_id or ""):
            record.cases.append(Case(finding.finding_id, gap.claims))
            for (case_id, voter), path in ballots.raw_answers.items():
                if case_id == gap.id:
                    record.raw_answers[engine.CRITIC_ROUND, finding.finding_id, voter] = path
    return state


async def _new_gaps(exam: Examination, record: Record, critic: JobState) -> list[Case]:
    """The critic's findings, less those that a worker has reported."""
    claims = await check_citations(exam, critic.id, await exam.analysis_of(critic) or Analysis())
    known = [case.finding for case in record.cases]

    def new_ones() -> list[int]:
        return [
            index
            for index, claim in enumerate(claims)
            if not any(same_defect(claim.finding, finding) for finding in known)
        ]

    new = await exam.steps.fact("gaps", [claims, known], list[int], new_ones)
    return [Case(finding_id(n), [claims[index]]) for n, index in enumerate(new, len(known) + 1)]
