"""Finds the faults in the vote engine's inputs that their schemas cannot express."""

from collections import Counter
from collections.abc import Iterable, Iterator

from okstra.contracts.convergence import (
    CriticBatch,
    DispatchResult,
    Groups,
    RosterEntry,
    RoundPlan,
    RoundResults,
    WorkState,
)
from okstra.util.errors import Fault
from okstra.util.text import one_line, quoted


def in_groups(groups: Groups) -> Iterator[Fault]:
    roster = groups.workers
    yield from _duplicate_ids("workers", (entry.worker_id for entry in roster))
    yield from _duplicate_ids("groups", (group.finding_id for group in groups.groups))
    for group in groups.groups:
        place = f"finding {quoted(group.finding_id)}"
        cited = (item.worker for item in group.source_items)
        yield from _ineligible_workers(
            place, {group.origin_worker, *group.discovered_by, *cited}, roster
        )
        if group.origin_worker not in group.discovered_by:
            origin = quoted(group.origin_worker)
            yield Fault(f"its originWorker, {origin}, is missing from discoveredBy", key=place)


def in_plan(plan: RoundPlan, due: RoundPlan) -> Iterator[Fault]:
    if plan.groups_digest not in (None, due.groups_digest):
        yield Fault("the plan is stale: it was made for other groups; run plan-round again")
    elif 0 < plan.round < due.round:
        yield Fault(f"the plan is stale: round {plan.round} is already applied")
    elif not due.dispatches:
        yield Fault("no round is due; run finalize")
    elif plan.round != due.round or _questions(plan) != _questions(due):
        yield Fault(f"the plan is stale: it is not that of round {due.round}; run plan-round again")


def in_results(results: RoundResults, plan: RoundPlan, state: WorkState) -> Iterator[Fault]:
    if results.round != plan.round:
        yield Fault(f"found {results.round}, expected {plan.round} as in the plan", key="round")
    yield from _in_dispatches(results.dispatches, state.workers)
    asked = _questions(plan)
    for finding_id, votes in sorted(results.votes_by_finding.items()):
        for worker in sorted(votes):
            if (worker, finding_id) not in asked:
                key = one_line(f"votesByFinding.{finding_id}.{worker}")
                yield Fault(f"this vote was not asked for in round {plan.round}", key=key)


def in_critic_batch(batch: CriticBatch, state: WorkState) -> Iterator[Fault]:
    if state.critic:
        yield Fault("a critic batch is already applied")
    if batch.task_key != state.task_key:
        found, expected = quoted(batch.task_key), quoted(state.task_key)
        yield Fault(f"found {found}, expected {expected} as in the work state", key="taskKey")
    yield from _in_dispatches(batch.dispatches, state.workers)
    yield from _duplicate_ids("gaps", (gap.candidate_id for gap in batch.gaps))
    for gap in batch.gaps:
        yield from _ineligible_workers(f"gap {quoted(gap.candidate_id)}", gap.votes, state.workers)


def _questions(plan: RoundPlan) -> set[tuple[str, str]]:
    return {(job.worker, finding_id) for job in plan.dispatches for finding_id in job.finding_ids}


def _in_dispatches(dispatches: list[DispatchResult], roster: list[RosterEntry]) -> Iterator[Fault]:
    workers = [dispatch.worker for dispatch in dispatches]
    yield from _duplicate_ids("dispatches", workers)
    yield from _ineligible_workers("dispatches", set(workers), roster)


def _duplicate_ids(place: str, ids: Iterable[str]) -> Iterator[Fault]:
    for name, count in sorted(Counter(ids).items()):
        if count > 1:
            yield Fault(f"{quoted(name)} is given {count} times (duplicate id)", key=place)


def _ineligible_workers(
    place: str, workers: Iterable[str], roster: list[RosterEntry]
) -> Iterator[Fault]:
    audiences = {entry.worker_id: entry.audience for entry in roster}
    for worker in sorted(workers):
        if worker not in audiences:
            known = one_line(", ".join(sorted(audiences))) or "nobody"
            yield Fault(f"unknown worker {quoted(worker)}; the roster has {known}", key=place)
        elif audiences[worker] != "analysis":
            message = f"{quoted(worker)} is a report-writer, which neither discovers nor votes"
            yield Fault(message, key=place)
