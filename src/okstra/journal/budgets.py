"""What is left of a budget, and how the jobs that run at once share it. It is pure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from okstra.contracts.base import Status
from okstra.journal.state import BatchState, JobState, RunState, Spend

Unit = Literal["usd", "tokens"]
_UNITS: tuple[Unit, ...] = ("usd", "tokens")


class _Allowance(NamedTuple):
    """One limit of a budget, and what the journal has counted against it."""

    unit: Unit
    limit: float
    spent: float
    batch: BatchState | None
    """None if it is for the whole run."""


def _allowances(state: RunState, batch: BatchState) -> Iterator[_Allowance]:
    for unit in _UNITS:
        if (limit := getattr(state.budget, unit)) is not None:
            yield _Allowance(unit, limit, getattr(state.spent, unit), None)
        elif (limit := getattr(batch.plan.budget, unit)) is not None:
            yield _Allowance(unit, limit, getattr(batch.spent, unit), batch)


def budget_units(state: RunState, batch: BatchState) -> set[Unit]:
    return {allowance.unit for allowance in _allowances(state, batch)}


def spent_budget(state: RunState, batch: BatchState) -> str | None:
    """Why the batch may start nothing new, if that is so."""
    for unit, limit, spent, _ in _allowances(state, batch):
        if spent >= limit:
            return (
                f"the budget is spent ({spent:.10g} of {limit:.10g} {unit}); "
                f"raise it with `okstra resume --budget-{unit} N`"
            )
    return None


@dataclass(slots=True)
class Account:
    """What one running attempt has spent so far, and the cap that its CLI was given."""

    spent: Spend = field(default_factory=Spend)
    cap_usd: float | None = None


class InFlight:
    """The accounts of the running agents, whose spending the journal does not hold yet."""

    def __init__(self) -> None:
        self.accounts: dict[JobState, Account] = {}

    def is_over(self, state: RunState, batch: BatchState) -> bool:
        """Whether the batch's budget is spent, if the running agents are counted too."""
        return any(
            allowance.spent + sum(getattr(a.spent, allowance.unit) for a in self._under(allowance))
            >= allowance.limit
            for allowance in _allowances(state, batch)
        )

    def share_of(self, state: RunState, batch: BatchState) -> float | None:
        """Return the dollars that an attempt which is about to start may spend, if it has a limit.

        What no running attempt has been promised is divided among those that have no cap yet.
        """
        allowance = next((a for a in _allowances(state, batch) if a.unit == "usd"), None)
        if allowance is None:
            return None
        accounts, left = list(self._under(allowance)), allowance.limit - allowance.spent
        promised = sum(max(account.cap_usd or 0, account.spent.usd) for account in accounts)
        share = (left - promised) / max(1, sum(account.cap_usd is None for account in accounts))
        # One that began alone was promised everything. A latecomer need not wait for it to end,
        # since all of them are stopped once they have spent the budget together.
        unspent = left - sum(account.spent.usd for account in accounts)
        share = max(share, unspent / max(1, len(accounts)) / 2)
        return max(1, math.ceil(round(share * 1e6, 3))) / 1e6

    def _under(self, allowance: _Allowance) -> Iterator[Account]:
        for job, account in self.accounts.items():
            # Once the attempt's end is in the journal, its spending is counted there.
            has_ended = job.status is not Status.IN_PROGRESS and account != Account()
            if allowance.batch in (None, job.batch) and not has_ended:
                yield account
