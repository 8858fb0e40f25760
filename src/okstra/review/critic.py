"""The critic, who looks for what all the workers missed. Each such gap gets one round of votes."""

from collections.abc import Sequence

from okstra.contracts import convergence as c
from okstra.contracts.findings import SEVERITIES, Analysis, ReportedFinding, numbered_id
from okstra.contracts.report import UndecidedGap
from okstra.contracts.workflow_spec import RosterMember
from okstra.journal.state import JobState
from okstra.review.analysing import analysis_of, joined
from okstra.review.build_report import Record, is_verified
from okstra.review.context import Job, ReviewContext
from okstra.review.duties import analysis_expected_of, part_suffix
from okstra.review.finding_groups import FindingGroup, check_citations, next_number
from okstra.review.prompts import bodies
from okstra.review.rules import convergence as engine
from okstra.review.rules.grouping import same_defect
from okstra.review.voting import VoteRound
from okstra.util.threads import in_thread


def critic_jobs(ctx: ReviewContext, record: Record) -> list[Job]:
    """Make the critic's jobs, one for each part. There are none if nobody could vote on a gap."""
    member, found = ctx.spec.critic, [group.as_item() for group in record.groups]
    if member is None or not is_verified(ctx.spec, record):
        return []

    def job(member: RosterMember, part: int) -> Job:
        def body() -> str:
            return bodies.critic(ctx.brief_of_part(part), ctx.packet_path, found)

        expects = analysis_expected_of(member, ctx.spec.task_type)
        suffix = part_suffix(part, len(ctx.parts))
        return ctx.job(member, "critic", expects, body, inputs=found, suffix=suffix)

    return [job(member, part) for part in ctx.parts]


async def vote_on_gaps(
    ctx: ReviewContext, record: Record, state: c.WorkState, critic: list[Job]
) -> c.WorkState:
    """Put the critic's new findings to the workers, and add those that they accept."""
    jobs = await ctx.run(critic)  # Done already, unless no round was due.
    if not (gaps := await _new_gaps(ctx, record, jobs)):
        return state
    job = jobs[0]
    # A model that agrees with its own proposal is no second opinion.
    asked = {
        member.worker_id: [gap.as_item() for gap in gaps]
        for member in ctx.spec.roster
        if member.worker_id in record.analyses
        if (member.provider, member.model) != (job.provider, job.plan.model)
    }
    ballots = await VoteRound(ctx, record.analyses, gaps).run("critic-vote", asked)
    by_candidate = {f"CG-{number:03d}": gap for number, gap in enumerate(gaps, 1)}
    batch = c.CriticBatch(
        task_key=ctx.layout.task_key,
        provider=job.provider or job.id,
        model_execution_value=job.plan.model,
        dispatches=list(ballots.dispatches.values()),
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
    state = await in_thread(engine.apply_critic_gaps, state, batch)
    for finding in (await in_thread(engine.finalize, state)).findings:
        if gap := by_candidate.get(finding.candidate_id or ""):
            record.groups.append(FindingGroup(finding.finding_id, gap.claims))
            for (group_id, voter), path in ballots.raw_answers.items():
                if group_id == gap.id:
                    record.raw_answers[engine.CRITIC_ROUND, finding.finding_id, voter] = path
    if ctx.spec.workflow_version > 1:
        record.undecided_gaps = [
            UndecidedGap(candidate_id=id_, severity=by_candidate[id_].severity)
            for id_ in _not_outvoted(state.rejected_gaps)
        ]
    return state


def _not_outvoted(rejected: Sequence[c.RejectedGap]) -> list[str]:
    """List the gaps that got no majority either way. A tie, or no vote, does not clear one."""

    def count(gap: c.RejectedGap, *verdicts: str) -> int:
        return sum(vote.verdict in verdicts for vote in gap.votes)

    return [
        gap.candidate_id
        for gap in rejected
        if count(gap, "disagree") <= count(gap, "agree", "supplement")
    ]


async def _new_gaps(ctx: ReviewContext, record: Record, jobs: list[JobState]) -> list[FindingGroup]:
    """The critic's findings, less those that a worker has reported."""
    answers = {part: await analysis_of(ctx, job) for part, job in enumerate(jobs, 1)}
    by_part = {part: answer or Analysis() for part, answer in answers.items()}
    worker = jobs[0].id if len(jobs) == 1 else jobs[0].plan.role
    claims = await check_citations(ctx, worker, joined(by_part, len(jobs)))
    known = [group.finding for group in record.groups]

    def new_ones() -> list[int]:
        return [
            index
            for index, claim in enumerate(claims)
            if not any(_repeats(claim.finding, group) for group in record.groups)
        ]

    new = await ctx.kernel.step("gaps", new_ones, returns=list[int], inputs=[claims, known])
    first = next_number(record.groups)
    return [FindingGroup(numbered_id(n), [claims[index]]) for n, index in enumerate(new, first)]


def _repeats(finding: ReportedFinding, group: FindingGroup) -> bool:
    """Whether a finding repeats a group. One that is rated worse says something new."""
    is_worse = SEVERITIES.index(finding.severity) < SEVERITIES.index(group.severity)
    return not is_worse and same_defect(finding, group.finding)
