"""Best of N: several executors try one stage at once, and the best try goes on as the stage."""

from okstra.contracts.base import Model
from okstra.contracts.goal import Choice
from okstra.contracts.receipt import Candidate, CandidateFlaw, Contest, DiffSize, Winner
from okstra.contracts.rows import Usage
from okstra.git import revisions
from okstra.implementation.base_checks import check_base
from okstra.implementation.blind_vote import hold_vote
from okstra.implementation.ledger import Ledger
from okstra.implementation.reviewing import assess_risk
from okstra.implementation.rules import ranking
from okstra.implementation.stage import StageRun
from okstra.implementation.stage_state import StageState
from okstra.util.text import join_limited


class _Measured(Model):
    """The tree of a candidate's commit, and the size of its diff."""

    tree: str
    size: DiffSize


async def run_best_of(stage: StageState) -> StageState:
    """Run the stage with every executor. Return the winner's state, with the stage's outcome."""
    ctx, kernel = stage.ctx, stage.ctx.kernel
    # Checks may use what earlier ones build, so they run in one worktree, before the rivals ask.
    await check_base(
        ctx, stage.base, stage.unit.checks, f"{stage.name}-base", looks_for_missing=False
    )
    states = [
        StageState(ctx.with_cast(cast), stage.unit, stage.base, candidate=number)
        for number, cast in enumerate(ctx.spec.casts, 1)
    ]
    runs = [StageRun(state) for state in states]
    tries = map(_try, runs, states, range(1, len(states) + 1))
    contest = Contest(candidates=await kernel.gather(tries, concurrency=len(states)))
    stage.budget_message = next(filter(None, (state.budget_message for state in states)), None)
    await hold_vote(stage, contest)
    winner = await _decide(stage, contest.candidates)

    best = states[winner.number - 1]
    best.result.contest = contest
    for state in states:
        # What changed outside a worktree while a loser ran concerns the user all the same.
        best.add_condition(*stage.result.conditions, *state.result.conditions)
        if state is not best:
            best.notes += state.notes
            await ctx.release(state.folder, state.commit)
    if best.result.status == "done" and stage.budget_message and not await _was_merged(stage):
        # A merge would be final, and a higher budget would then pay for rivals that cannot win.
        best.result.status = "failed"
        best.result.message = f"the contest is not decided, as {stage.budget_message}"
    if best.result.status == "done":
        await runs[winner.number - 1].run(is_implemented=True)
    return best


async def _try(run: StageRun, state: StageState, number: int) -> Candidate:
    """Have one executor do the work, and find out all that ranks it but the votes."""
    await run.try_once()
    kernel, result = state.ctx.kernel, state.result
    measured = await kernel.step(
        f"size of {state.name}",
        lambda: _measure(state),
        returns=_Measured,
        inputs=[state.base, state.commit],
    )
    flaw, message = await _flaw(state, measured.size)
    jobs = [job for step, job in kernel.jobs.items() if step.startswith(f"{state.name}-")]
    to_fix = [finding.finding_id for finding in state.ctx.goal.findings]
    tested = {test.finding for test in result.tests if test.command}
    return Candidate(
        number=number,
        executor=str(jobs[-1].route) if jobs else state.ctx.spec.cast["implement"].routes[0],
        branch=result.branch or "",
        commit=state.commit,
        tree=measured.tree,
        flaw=flaw,
        message=message,
        evidence=list(result.evidence),
        untested=[name for name in to_fix if name not in tested],
        size=measured.size,
        usage=Usage.total(job.usage for job in jobs if job.usage),
    )


def _measure(state: StageState) -> _Measured:
    repository = state.ctx.repository
    diffs = repository.diff(state.base, state.commit)
    size = DiffSize(
        files=len(diffs),
        added=sum(len(diff.added) for diff in diffs),
        removed=sum(len(diff.removed) for diff in diffs),
        unread_files=sum(diff.is_unread for diff in diffs),
    )
    return _Measured(tree=revisions.tree_of(repository.top, state.commit), size=size)


async def _flaw(state: StageState, size: DiffSize) -> tuple[CandidateFlaw | None, str | None]:
    """Return what rules a candidate out or ranks it lower, with the message for that."""
    result = state.result
    if result.violations:
        return "write-violation", join_limited(result.violations)
    if result.status != "done":
        return "blocked" if result.blocked else "failed", result.message
    if not size.files:
        return "changes-nothing", None
    if weakening := (await assess_risk(state, 0)).weakening:
        return "weakens-tests", join_limited(weakening, separator="; ")
    return None, None


async def _was_merged(stage: StageState) -> bool:
    """Whether the stage was done before the run was reopened."""
    return await stage.ctx.kernel.step(
        f"earlier merge of {stage.name}",
        lambda: stage.unit.stage in Ledger(stage.ctx).finished(),
        returns=bool,
        inputs=[stage.base, stage.ctx.kernel.generation],
    )


async def _decide(stage: StageState, candidates: list[Candidate]) -> Candidate:
    """Name the winner, and give each candidate its reason."""
    ctx, kernel, step = stage.ctx, stage.ctx.kernel, f"winner of {stage.name}"
    best = Winner(base=stage.base, number=ranking.ranked(candidates)[0].number)

    def decide() -> Winner:
        # A reopened run tries failed jobs again, but they must not unseat work that is merged.
        fact = kernel.workflow_state.facts.get(step)
        earlier = Winner.model_validate(fact.value) if fact else best
        is_done = stage.unit.stage in Ledger(ctx).finished()
        return earlier if is_done and earlier.base == stage.base else best

    decision = await kernel.step(step, decide, returns=Winner, inputs=[best, kernel.generation])
    winner = candidates[decision.number - 1]
    losers = [one for one in candidates if one is not winner]
    winner.won, winner.reason = True, ranking.why_it_won(winner, losers)
    for loser in losers:
        loser.reason = ranking.why_it_lost(loser, winner)
    reason = f"candidate {winner.number} ({winner.executor}): {winner.reason}"
    await ctx.choose(
        step, Choice(choice="winner", taken=True, reason=reason, stage=stage.unit.stage)
    )
    return winner
