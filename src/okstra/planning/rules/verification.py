"""Recomputes a report's gate, and finds each claim that its records do not support."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from okstra.contracts.clarification import Clarification
from okstra.contracts.plan_gate import (
    GateResult,
    PlanHistory,
    PlanItem,
    PlanVerification,
    VotedItem,
)
from okstra.contracts.report import Report
from okstra.planning.rules.bundles import items_of
from okstra.planning.rules.faults import plan_faults
from okstra.planning.rules.gate import Gate, classify, decide_gate, is_planner_fixable, quorum_of
from okstra.planning.rules.items import item_digest, listing_faults
from okstra.util.errors import BadInput
from okstra.util.text import one_line, quoted

_WORST_FIRST: tuple[GateResult, ...] = (
    "aborted-non-result",
    "blocked-by-disagreement",
    "passed-with-dissent",
    "passed",
)


class GateCheck(NamedTuple):
    """The recomputed gate of a plan, and each way that its report differs from its records."""

    gate: Gate
    failures: list[str]
    """A gate that blocks is no failure, as long as the report says so."""


def verify(report: Report, history: PlanHistory | None) -> GateCheck:
    """Check a plan's report. Without a `history`, its rounds are not checked."""
    if (plan := report.implementation_planning) is None:
        raise BadInput("the report holds no plan")
    declared, questions = plan.plan_body_verification, report.clarification_items
    gate = decide_gate(declared.plan_items, plan.requirement_coverage, questions)
    failures = [
        *_gate_failures(declared, gate),
        *_item_failures(declared.plan_items, items_of(plan, declared.workflow_version)),
        *_quorum_failures(declared, sum(not member.is_analyser for member in report.roster)),
        *_voter_failures(declared.plan_items, {member.worker_id for member in report.roster}),
        *(_round_failures(declared, history) if history else ()),
        *(_changed_votes(declared, history) if history else ()),
        *_promotion_failures(declared, questions),
        *map(str, plan_faults(plan, questions, report.meta.task, is_stored=True)),
    ]
    return GateCheck(gate, failures)


def _gate_failures(declared: PlanVerification, gate: Gate) -> Iterator[str]:
    if _WORST_FIRST.index(declared.gate_result) > _WORST_FIRST.index(gate.result):
        yield (
            f"gateResult: {declared.gate_result} is healthier than the votes and the coverage, "
            f"which give {gate.result}"
        )
    if set(declared.gate_blocked_by) != set(gate.blocked_by):
        found = ", ".join(dict.fromkeys(declared.gate_blocked_by))
        yield f"gateBlockedBy: found [{found}], and the causes are [{', '.join(gate.blocked_by)}]"


def _item_failures(voted: Sequence[VotedItem], extracted: Sequence[PlanItem]) -> Iterator[str]:
    for fault in listing_faults([item.id for item in extracted], [item.id for item in voted]):
        yield f"planItems: {fault}"
    by_id = {item.id: item for item in extracted}
    for item in voted:
        if (now := by_id.get(item.id)) is None:
            continue
        if item.subject != now.subject:
            yield (
                f"{item.id}: its subject has moved: the votes are on {quoted(item.subject, 200)}, "
                f"and the item is now {quoted(now.subject, 200)}"
            )
        elif item.digest is not None and item.digest != item_digest(now):
            yield f"{item.id}: its digest has moved: the item was changed after the votes"


def _quorum_failures(declared: PlanVerification, agents: int) -> Iterator[str]:
    due = quorum_of(agents, declared.workflow_version)
    for item in declared.plan_items:
        if item.quorum != due:
            yield f"{_name(item)}: its quorum is {quoted(item.quorum)}, expected {quoted(due)}"


def _voter_failures(voted: Sequence[VotedItem], roster: set[str]) -> Iterator[str]:
    strangers: dict[str, str] = {}
    for item in voted:
        for worker, times in Counter(vote.worker for vote in item.verdicts).items():
            if times > 1:
                yield f"{_name(item)}: {quoted(worker)} has {times} votes, and a worker has one"
            if worker not in roster:
                strangers.setdefault(worker, _name(item))
    for worker, first in strangers.items():
        yield f"{first}: {quoted(worker)} voted, and is not on the roster"


def _round_failures(declared: PlanVerification, history: PlanHistory) -> Iterator[str]:
    recorded = {entry.round for entry in history.round_history}
    has_votes = any(item.verdicts for item in declared.plan_items)
    due = max(declared.round_count, int(has_votes))
    # The missing rounds are counted and not listed, because roundCount may be huge.
    if missing := due - sum(number <= due for number in recorded):
        first = next(number for number in count(1) if number not in recorded)
        more = f", and so are {missing - 1:,} more" if missing > 1 else ""
        yield f"roundHistory: round {first} is missing from the plan-body-verification file{more}"
    if (last := max(recorded, default=0)) > declared.round_count:
        yield f"roundCount: found {declared.round_count}, and roundHistory goes to round {last}"


def _changed_votes(declared: PlanVerification, history: PlanHistory) -> Iterator[str]:
    last = max(history.round_history, key=lambda entry: entry.round, default=None)
    if last is None or not last.plan_items:
        return
    recorded = {item.id: item for item in last.plan_items}
    for item in declared.plan_items:
        then = recorded.pop(item.id, None)
        if then is None or _ballots(then) != _ballots(item):
            yield f"{_name(item)}: its votes differ from round {last.round} of roundHistory"
        elif then.subject != item.subject or then.digest not in (None, item.digest):
            yield f"{_name(item)}: it is not the item that round {last.round} voted on"
    for item in recorded.values():
        yield f"{_name(item)}: round {last.round} voted on it, and the report leaves it out"


def _promotion_failures(
    declared: PlanVerification, questions: Sequence[Clarification]
) -> Iterator[str]:
    # An earlier question may have followed its item into a repair that nobody could pay for.
    if declared.self_fix_rounds_applied or declared.setback == "budget-spent":
        return
    promoted = {name: question.id for question in questions for name in question.plan_item_ids}
    for item in declared.plan_items:
        if (
            item.id in promoted
            and classify(item) == "majority-disagree"
            and is_planner_fixable(item)
        ):
            yield (
                f"{_name(item)}: it is planner-fixable, and was promoted to {promoted[item.id]} "
                "with no repair attempt (selfFixRoundsApplied is 0)"
            )


def _ballots(item: VotedItem) -> list[tuple[str, str, str]]:
    return sorted((vote.worker, vote.verdict, vote.fixability or "") for vote in item.verdicts)


def _name(item: VotedItem) -> str:
    return one_line(item.id, 60)
