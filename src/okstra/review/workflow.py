"""The workflow of a review: analyse, check the citations, group the findings, and vote."""

from collections.abc import Sequence
from contextlib import closing

from okstra.contracts import convergence as c
from okstra.review.analysing import analyse
from okstra.review.baseline_reach import reach_of
from okstra.review.build_report import Converged, Record
from okstra.review.context import Job, ReviewContext
from okstra.review.critic import critic_jobs, vote_on_gaps
from okstra.review.finding_groups import FindingGroup, check_citations, group_findings, regrouped
from okstra.review.known_defects import consult_history, recall_earlier
from okstra.review.prompts.bodies import Item
from okstra.review.reproduction import reproduce
from okstra.review.rules import convergence as engine
from okstra.review.voting import Ballots, VoteRound
from okstra.util.threads import in_thread
from okstra.workflow.context import Context
from okstra.workflow.moving import as_moved


async def converge(kernel: Context) -> Converged:
    """Take a review through all its rounds of votes, up to where its report can be made."""
    with closing(ReviewContext(kernel)) as ctx:
        earlier = await recall_earlier(ctx)
        found = await analyse(ctx)
        record = Record(found.by_worker, found.failed_parts, found.coverage)
        claims = [
            claim
            for worker, analysis in record.analyses.items()
            for claim in await check_citations(ctx, worker, analysis)
        ]
        record.groups = await group_findings(ctx, claims)

        await kernel.checkpoint("phase-5.5-convergence")
        critic = critic_jobs(ctx, record)
        state = await vote_in_rounds(ctx, record, critic, may_regroup=ctx.spec.workflow_version > 1)
        if critic:
            state = await vote_on_gaps(ctx, record, state, critic)
            await kernel.checkpoint("phase-5.6-critic")
        final = await in_thread(engine.finalize, state)
        await ctx.write_state_file("convergence", final)
        standing = {finding.finding_id for finding in final.findings}
        record.reproductions = await reproduce(
            ctx, [group for group in record.groups if group.id in standing]
        )
        record.baseline_reach = await reach_of(ctx, record.coverage)
        record.history = await consult_history(ctx, record, final, earlier)

        await kernel.checkpoint("phase-6-synthesis")
        return Converged(ctx, record, final)


async def vote_in_rounds(
    ctx: ReviewContext, record: Record, beside_first: Sequence[Job] = (), *, may_regroup: bool
) -> c.WorkState:
    """Put the record's groups to the vote. With `may_regroup`, voters may correct the grouping."""
    state = await _seed(ctx, record)
    while (plan := await in_thread(engine.plan_round, state)).dispatches:
        is_first, voting = plan.round == 1, VoteRound(ctx, record.analyses, record.groups)
        ballots = await voting.run(
            f"reverify-r{plan.round}",
            await in_thread(_items_by_voter, state, plan, record.groups),
            beside_first if is_first else [],
            may_regroup=is_first and may_regroup,
        )
        groups = await regrouped(ctx, record.groups, list(ballots.remarks.values()))
        before = {group.id: group for group in record.groups}
        if changed := {group.id for group in groups if group != before.get(group.id)}:
            record.groups = groups
            state = await _seed(ctx, record)
            plan = await in_thread(engine.plan_round, state)
            asked = await in_thread(_items_by_voter, state, plan, groups)
            await _vote_again(ctx, record, asked, changed, ballots)
        if plan.dispatches:
            results = ballots.results_of(plan)
            state = await in_thread(engine.apply_round, state, plan, results)
        record.raw_answers |= {
            (plan.round, *key): path for key, path in ballots.raw_answers.items()
        }
    return state


async def _vote_again(
    ctx: ReviewContext,
    record: Record,
    asked: dict[str, list[Item]],
    changed: set[str],
    ballots: Ballots,
) -> None:
    """Vote on the groups that were split or joined, since votes on the old ones do not count."""
    asked = {
        voter: [item for item in items if item.id in changed] for voter, items in asked.items()
    }
    again = await VoteRound(ctx, record.analyses, record.groups).run(
        "reverify-r1-regrouped", {voter: items for voter, items in asked.items() if items}
    )
    ballots.replace_votes(changed, again)


async def _seed(ctx: ReviewContext, record: Record) -> c.WorkState:
    spec = ctx.spec
    document = c.Groups(
        task_key=ctx.layout.task_key,
        config=c.ConvergenceConfig(
            enabled=spec.rounds > 0,
            adversarial=spec.adversarial,
            max_rounds=spec.rounds,
            verification_mode="full-reanalysis" if spec.adversarial else "lightweight",
        ),
        workers=[
            c.RosterEntry(
                worker_id=member.worker_id,
                family=as_moved(ctx.kernel.state, member).family,
                # The key would change the digest of a version 1 run's groups.
                is_analyser=member.is_analyser and spec.workflow_version > 1,
            )
            for member in spec.roster
            if member.worker_id in record.analyses
        ],
        groups=await in_thread(lambda: [group.as_group() for group in record.groups]),
    )
    await ctx.write_state_file("convergence-groups", document)
    return await in_thread(engine.seed, document)


def _items_by_voter(
    state: c.WorkState, plan: c.RoundPlan, groups: list[FindingGroup]
) -> dict[str, list[Item]]:
    by_id = {group.id: group for group in groups}
    return {
        asking.worker: [
            by_id[id_].as_item(engine.votes_so_far(state, id_)) for id_ in asking.finding_ids
        ]
        for asking in plan.dispatches
    }
