"""The vote engine: it takes grouped findings through rounds of votes, and classifies each.

Every function returns a new state in one canonical order, so equal inputs give equal bytes.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from okstra.contracts.base import Model, Status
from okstra.contracts.convergence import (
    CastVote,
    ConvergedFinding,
    ConvergenceConfig,
    CriticBatch,
    CriticCandidate,
    CriticRecord,
    Discovery,
    DispatchResult,
    FinalState,
    Gap,
    GroupedFinding,
    Groups,
    PlannedDispatch,
    RejectedGap,
    RoundPlan,
    RoundRecord,
    RoundResults,
    SkipReason,
    SourceItem,
    Vote,
    VotedFinding,
    WorkState,
)
from okstra.contracts.findings import id_number, numbered_id
from okstra.providers.families import count_families
from okstra.review.rules import convergence_faults as faults
from okstra.review.rules.tally import tally
from okstra.util.errors import BadInput, Fault
from okstra.util.text import digest_of

CRITIC_ROUND = 0


def seed(groups: Groups) -> WorkState:
    """Check the groups, and return the state before the first round."""
    _refuse("groups", faults.in_groups(groups))
    groups = _canonical(groups)
    text = json.dumps(groups.model_dump(mode="json"), sort_keys=True)
    return WorkState(
        task_key=groups.task_key,
        groups_digest=digest_of(text),
        config=groups.config,
        workers=groups.workers,
        findings_by_id={
            g.finding_id: VotedFinding(**fields_of(GroupedFinding, g), votes=[])
            for g in groups.groups
        },
    )


def plan_round(state: WorkState) -> RoundPlan:
    """Decide who votes on what in the next round. A plan with no dispatches means none is due."""
    asked: dict[str, list[str]] = defaultdict(list)
    if _stop_reason(state) is None:
        for finding in _queue(state):
            for worker in _voters(state, finding):
                asked[worker].append(finding.finding_id)
    return RoundPlan(
        round=len(state.round_history) + 1,
        dispatches=[PlannedDispatch(worker=w, finding_ids=asked[w]) for w in sorted(asked)],
        groups_digest=state.groups_digest,
    )


def apply_round(state: WorkState, plan: RoundPlan, results: RoundResults) -> WorkState:
    """Check one round's votes against its plan, and return the state after that round."""
    due = plan_round(state)
    _refuse(
        f"round {plan.round}", faults.in_plan(plan, due), faults.in_results(results, plan, state)
    )
    given = results.votes_by_finding
    dispatches = _outcomes(
        [job.worker for job in due.dispatches], results.dispatches, given.values()
    )
    cast: dict[str, list[CastVote]] = defaultdict(list)
    for job, dispatch in zip(due.dispatches, dispatches, strict=True):
        for finding_id in job.finding_ids:
            cast[finding_id].append(_cast(due.round, dispatch, given.get(finding_id, {})))
    voted = {
        finding_id: finding.model_copy(update={"votes": finding.votes + cast[finding_id]})
        for finding_id, finding in state.findings_by_id.items()
        if finding_id in cast
    }
    undecided = sum(_is_undecided(state, finding) for finding in voted.values())
    record = RoundRecord(
        round=due.round,
        input_queue_size=len(voted),
        resolved_count=len(voted) - undecided,
        carried_forward_count=undecided,
        dispatches=dispatches,
    )
    return state.model_copy(
        update={
            "findings_by_id": state.findings_by_id | voted,
            "round_history": [*state.round_history, record],
        }
    )


def apply_critic_gaps(state: WorkState, batch: CriticBatch) -> WorkState:
    """Add the gaps that more voters support than oppose. They get no further vote."""
    _refuse("critic batch", faults.in_critic_batch(batch, state))
    ballots = [gap.votes for gap in batch.gaps]
    voters = sorted({dispatch.worker for dispatch in batch.dispatches}.union(*ballots))
    dispatches = _outcomes(voters, batch.dispatches, ballots)
    findings, rejected = dict(state.findings_by_id), []
    number = max(map(id_number, findings), default=0)
    for gap in sorted(batch.gaps, key=lambda gap: _id_order(gap.candidate_id)):
        votes = [_cast(CRITIC_ROUND, dispatch, gap.votes) for dispatch in dispatches]
        verdicts = [vote.verdict for vote in votes]
        if verdicts.count("agree") + verdicts.count("supplement") > verdicts.count("disagree"):
            number += 1
            finding = _adopted(gap, numbered_id(number), batch.provider, votes)
            findings[finding.finding_id] = finding
        else:
            rejected.append(RejectedGap(**fields_of(CriticCandidate, gap), votes=votes))
    critic = CriticRecord(
        provider=batch.provider,
        model_execution_value=batch.model_execution_value,
        dispatches=dispatches,
    )
    return state.model_copy(
        update={"findings_by_id": findings, "rejected_gaps": rejected, "critic": critic}
    )


def finalize(state: WorkState, *, cut_short: bool = False) -> FinalState:
    """Classify every finding. With `cut_short`, a round that is still due is left out."""
    rounds, reason = len(state.round_history), _stop_reason(state)
    if reason is None and not cut_short:
        raise BadInput(f"round {rounds + 1} is still due; run plan-round and apply-round first")
    # A run that was cut short reads as if its limit had been the rounds that it had.
    as_if_limited: SkipReason = "max-rounds-1" if rounds else "auto-disabled"
    return FinalState(
        task_key=state.task_key,
        groups_digest=state.groups_digest,
        config=state.config,
        workers=state.workers,
        findings=[_converged(state, finding) for finding in state.findings_by_id.values()],
        rejected_gaps=state.rejected_gaps,
        round_history=state.round_history,
        round2_skipped_reason="not-skipped" if rounds >= 2 else reason or as_if_limited,
        critic=state.critic,
        cut_short=reason is None,
    )


def votes_so_far(state: WorkState, finding_id: str) -> list[CastVote]:
    return list(state.findings_by_id[finding_id].votes)


def fields_of(model: type[Model], record: Model) -> dict[str, Any]:
    """The fields of `record` that `model` has."""
    return {name: getattr(record, name) for name in model.model_fields}


def _refuse(source: str, *checks: Iterable[Fault]) -> None:
    if found := [fault for check in checks for fault in check]:
        raise BadInput.listing(source, found)


def _id_order(name: str) -> tuple[int, str]:
    return len(name), name  # F-999 comes before F-1000.


def _canonical(groups: Groups) -> Groups:
    """Return the groups with their defaults spelled out, and sorted where order means nothing."""
    return Groups(
        task_key=groups.task_key,
        config=_effective(groups.config),
        workers=[
            w.model_copy(update={"family": w.family or w.worker_id})
            for w in sorted(groups.workers, key=lambda entry: entry.worker_id)
        ],
        groups=[
            _with_sorted_sources(group)
            for group in sorted(groups.groups, key=lambda group: _id_order(group.finding_id))
        ],
    )


def _effective(config: ConvergenceConfig) -> ConvergenceConfig:
    limits = (config.max_rounds, config.effective_max_rounds)
    mode = "full-reanalysis" if config.adversarial else config.verification_mode
    rounds = min(limit for limit in limits if limit is not None)
    return config.model_copy(update={"effective_max_rounds": rounds, "verification_mode": mode})


def _with_sorted_sources(group: GroupedFinding) -> GroupedFinding:
    items = sorted(group.source_items, key=lambda item: (item.worker, _id_order(item.item_id)))
    discoveries = dict(sorted(group.discovered_by.items()))
    return group.model_copy(update={"discovered_by": discoveries, "source_items": items})


def _analysts(state: WorkState) -> list[str]:
    return [entry.worker_id for entry in state.workers if entry.audience == "analysis"]


def _stop_reason(state: WorkState) -> SkipReason | None:
    """Why no round follows, or None if one does."""
    history, limit = state.round_history, state.config.effective_max_rounds
    if not state.config.enabled or not limit or len(_analysts(state)) < 2:
        return "auto-disabled"
    if not any(_queue(state)):
        return "queue-empty"
    if len(history) >= limit:
        return "max-rounds-1"
    if history and all(job.status != Status.COMPLETED for job in history[-1].dispatches):
        return "all-reverify-non-result"
    return None


def _queue(state: WorkState) -> Iterator[VotedFinding]:
    for finding in state.findings_by_id.values():
        # The table decides only after a round: two discoverers do not spare a third its vote.
        is_open = _is_undecided(state, finding) if finding.votes else _voters(state, finding)
        if is_open and finding.candidate_id is None:
            yield finding


def _is_undecided(state: WorkState, finding: VotedFinding) -> bool:
    return tally(finding).decision(adversarial=state.config.adversarial) is None


def _voters(state: WorkState, finding: VotedFinding) -> list[str]:
    if any(vote.verdict == "disagree" for vote in finding.votes):
        return _analysts(state)  # The finder votes too, so that it can concede.
    # A queued finding that nobody disputes has had no valid vote, so each of these still owes one.
    excused = [finding.origin_worker] if state.config.adversarial else list(finding.discovered_by)
    return [worker for worker in _analysts(state) if worker not in excused]


def _outcomes(
    voters: list[str], reported: list[DispatchResult], ballots: Iterable[Mapping[str, Vote]]
) -> list[DispatchResult]:
    """Return one outcome for each voter. An unreported voter counts as completed if it voted."""
    by_worker = {dispatch.worker: dispatch for dispatch in reported}
    answered = {worker for ballot in ballots for worker in ballot}
    return [
        by_worker.get(worker)
        or DispatchResult(worker=worker, status="completed" if worker in answered else "not-run")
        for worker in voters
    ]


def _cast(number: int, dispatch: DispatchResult, ballot: Mapping[str, Vote]) -> CastVote:
    vote = ballot.get(dispatch.worker)
    if dispatch.status != Status.COMPLETED:
        vote = Vote(verdict="unverifiable", explanation=f"The dispatch ended as {dispatch.status}.")
    elif vote is None:
        vote = Vote(verdict="unverifiable", explanation="No vote was given.")
    return CastVote(
        round=number,
        worker=dispatch.worker,
        verdict="verification-error" if vote.verdict == "unverifiable" else vote.verdict,
        disagree_basis=vote.disagree_basis if vote.verdict == "disagree" else None,
        explanation=vote.explanation,
    )


def _adopted(gap: Gap, finding_id: str, provider: str, votes: list[CastVote]) -> VotedFinding:
    critic = f"{provider}-critic"
    return VotedFinding(
        **fields_of(CriticCandidate, gap),
        finding_id=finding_id,
        origin_worker=critic,
        discovered_by={critic: Discovery(item_id=gap.candidate_id, evidence=gap.origin_evidence)},
        source_items=[SourceItem(worker=critic, item_id=gap.candidate_id)],
        votes=votes,
    )


def _converged(state: WorkState, finding: VotedFinding) -> ConvergedFinding:
    count = tally(finding)
    classification = count.final_class(adversarial=state.config.adversarial)
    # The critic is off the roster and adds no family: it may well share a voter's.
    backers = [entry for entry in state.workers if entry.worker_id in count.supporters]
    return ConvergedFinding(
        **vars(finding),
        classification=classification,
        refuted=classification == "worker-unique" and count.has_counter_evidence,
        supporters=count.supporters,
        opponents=count.opponents,
        independent_support=count_families(backers),
    )
