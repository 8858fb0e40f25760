"""Checks a final state by replaying its recorded votes through the vote engine."""

from okstra.contracts.comparison import document_differences
from okstra.contracts.convergence import (
    CastVote,
    ConvergedFinding,
    CriticBatch,
    CriticCandidate,
    FinalState,
    Gap,
    GroupedFinding,
    Groups,
    RejectedGap,
    RoundResults,
    Vote,
    WorkState,
)
from okstra.review.rules.convergence import (
    CRITIC_ROUND,
    apply_critic_gaps,
    apply_round,
    fields_of,
    finalize,
    plan_round,
    seed,
)
from okstra.util.errors import BadInput


def validate(final: FinalState) -> list[str]:
    """Describe each claim of `final` that does not follow from its own findings and votes."""
    try:
        recomputed = finalize(replay(final), cut_short=final.cut_short)
    except BadInput as refusal:
        return [str(fault) for fault in refusal.faults] or [str(refusal)]
    return list(document_differences(final, recomputed))


def replay(final: FinalState) -> WorkState:
    """Take every step again, from nothing but the groups and votes that `final` records."""
    groups = [
        GroupedFinding(**fields_of(GroupedFinding, f))
        for f in final.findings
        if f.candidate_id is None
    ]
    state = seed(
        Groups(task_key=final.task_key, config=final.config, workers=final.workers, groups=groups)
    )
    for record in final.round_history:
        votes = {f.finding_id: _as_given(f.votes, record.round) for f in final.findings}
        results = RoundResults(
            round=record.round, dispatches=record.dispatches, votes_by_finding=votes
        )
        state = apply_round(state, plan_round(state), results)
    if final.critic is None:
        return state
    judged: list[ConvergedFinding | RejectedGap] = [*final.findings, *final.rejected_gaps]
    gaps = [
        Gap(**fields_of(CriticCandidate, gap), votes=_as_given(gap.votes, CRITIC_ROUND))
        for gap in judged
        if gap.candidate_id is not None
    ]
    batch = CriticBatch(**vars(final.critic), task_key=final.task_key, gaps=gaps)
    return apply_critic_gaps(state, batch)


def _as_given(votes: list[CastVote], number: int) -> dict[str, Vote]:
    """Rebuild the ballots of one round from the votes that the engine recorded for it."""
    return {
        vote.worker: Vote(
            verdict="unverifiable" if vote.verdict == "verification-error" else vote.verdict,
            disagree_basis=vote.disagree_basis,
            explanation=vote.explanation,
        )
        for vote in votes
        if vote.round == number
    }
