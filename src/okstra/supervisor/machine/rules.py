"""The rules of the machine's queue, which say whether a claim may be held now. They are pure.

A claim gets its place and its folder together or not at all, so only a worker that runs okstra
again can hold one thing while it waits for another. Such a worker lends what it holds to the jobs
inside it.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from okstra.contracts.machine import Claimant, MachineClaim


class Entry(NamedTuple):
    """A claim, and the process that has made it."""

    claim: MachineClaim
    by: Claimant

    @property
    def inside(self) -> list[str]:
        """The ids of the claims whose workers may be waiting for this claim's job."""
        return [*self.by.inside, *self.claim.inside]


class Obstacle(NamedTuple):
    """What keeps a claim waiting, and the claims that are in its way."""

    kind: Literal["folder", "limit", "project-limit"]
    entries: list[Entry]


def obstacle_to(claim: MachineClaim, entries: Sequence[Entry]) -> Obstacle | None:
    """Return None if `claim`, which is among `entries`, may be held now.

    Waiters are served in the order of their tickets, so none starves. One that cannot go on keeps
    later ones out of its folder, but leaves a provider's free place to them.
    """
    holders = [e for e in entries if e.claim.state == "held" and e.claim is not claim]
    waiters = [e for e in entries if e.claim.state == "waiting" or e.claim is claim]
    waiters.sort(key=lambda entry: (entry.claim.ticket, entry.claim.id))
    deadlocked, passed = _deadlocked(waiters, holders), list[Entry]()
    lenders = _enclosing(deadlocked)
    for waiter in waiters:
        rivals = holders
        if waiter in deadlocked:  # These holders wait for okstra themselves, and never would end.
            rivals = [holder for holder in holders if holder.claim.id not in lenders]
        # A nested job goes ahead of these, since they may be waiting for the worker around it.
        is_nested = any(holder.claim.id in waiter.inside for holder in holders)
        obstacle = _obstacle(waiter, rivals) or (None if is_nested else _in_folder(waiter, passed))
        if waiter.claim is claim:
            return obstacle
        (passed if obstacle else holders).append(waiter)
    raise ValueError(f"claim {claim.id} is not among the entries")


def _deadlocked(waiters: list[Entry], holders: list[Entry]) -> list[Entry]:
    """The nested waiters that would still wait after every worker that can end has ended."""
    stuck = [waiter for waiter in waiters if waiter.inside]
    while True:
        enclosing = _enclosing(stuck)
        for_ever = [holder for holder in holders if holder.claim.id in enclosing]
        still_stuck = [waiter for waiter in stuck if _obstacle(waiter, for_ever)]
        if len(still_stuck) == len(stuck):
            return stuck
        stuck = still_stuck


def _enclosing(entries: list[Entry]) -> set[str]:
    return {claim_id for entry in entries for claim_id in entry.inside}


def _obstacle(waiter: Entry, holders: list[Entry]) -> Obstacle | None:
    if writers := _in_folder(waiter, holders):
        return writers
    claim = waiter.claim
    same = [holder for holder in holders if holder.claim.provider == claim.provider]
    lent = _enclosing([*same, waiter])
    working = [holder for holder in same if holder.claim.id not in lent]
    if claim.limit and len(working) >= claim.limit:
        return Obstacle("limit", working)
    at_home = [holder for holder in working if holder.by.project_root == waiter.by.project_root]
    if claim.project_limit and len(at_home) >= claim.project_limit:
        return Obstacle("project-limit", at_home)
    return None


def _in_folder(waiter: Entry, others: list[Entry]) -> Obstacle | None:
    """A run's own writer is in the way only while it runs, since the run orders those that wait.

    A batch is checked for rival writers, but a later batch or a resume can bring two together.
    """
    if (folder := waiter.claim.folder) is None:
        return None
    writers = [
        other
        for other in others
        if other.by is not waiter.by or other.claim.state == "held"
        if other.claim.id not in waiter.inside
        if other.claim.folder and _overlap(folder, other.claim.folder)
    ]
    return Obstacle("folder", writers) if writers else None


def _overlap(first: str, second: str) -> bool:
    first, second = (f"{path.rstrip('/')}/" for path in (first, second))
    return first.startswith(second) or second.startswith(first)
