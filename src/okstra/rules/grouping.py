"""Which findings of different workers are about one defect.

Cautious by design: a wrong merge fakes a consensus, while a missed one only costs a vote.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import combinations

from okstra.contracts.findings import Claim, ReportedFinding
from okstra.rules import similarity
from okstra.rules.similarity import (
    NEAR_LINES,
    Profile,
    lines_between,
    places_of,
    profiles_of,
    score,
)

COMPARE_ALL_UP_TO = 64
NEIGHBOURS = 12
"""How far a claim looks each way among those that share a key with it."""
CANDIDATES = 24
"""A claim tries no further key once it has this many, which keeps the work linear."""


def group_claims(claims: Sequence[Claim]) -> list[list[Claim]]:
    """Every claim in one group, with at most one of each worker, whatever the input's order."""
    ordered = _in_canonical_order(claims)
    profiles = profiles_of([claim.finding for claim in ordered])
    groups = _link([claim.worker for claim in ordered], profiles)
    return [sorted((ordered[i] for i in group), key=lambda claim: claim.worker) for group in groups]


def same_defect(a: ReportedFinding, b: ReportedFinding) -> bool:
    """Whether the two would be grouped, were they the only findings of two workers."""
    # Most pairs of a report are far apart, and are settled without reading their text.
    if (
        a.citations
        and b.citations
        and (lines_between(places_of(a), places_of(b)) or 0) > NEAR_LINES
    ):
        return False
    return score(*profiles_of([a, b])) >= similarity.ENOUGH


def _in_canonical_order(claims: Sequence[Claim]) -> list[Claim]:
    """By place, then text, so that likely partners are neighbours."""
    repeats = Counter[Hashable]()
    keyed = []
    for claim in sorted(claims, key=Claim.model_dump_json):
        content = (tuple(places_of(claim.finding)[:1]), claim.finding.summary)
        # Workers take turns, lest one worker's many copies of a remark be all that is in reach.
        repeats[content, claim.worker] += 1
        keyed.append(((content, repeats[content, claim.worker], claim.worker), claim))
    return [claim for _, claim in sorted(keyed, key=lambda pair: pair[0])]


def _link(workers: Sequence[str], profiles: Sequence[Profile]) -> list[list[int]]:
    """Average linkage: the likeliest groups join first, judged on all their members."""

    @cache
    def pair_score(i: int, j: int) -> float:
        return score(profiles[i], profiles[j])

    group_of = [[index] for index in range(len(profiles))]
    pairs = ((i, j) for i, j in _candidate_pairs(profiles) if workers[i] != workers[j])
    queue = [(-value, i, j) for i, j in pairs if (value := pair_score(i, j)) >= similarity.ENOUGH]
    heapq.heapify(queue)
    while queue:
        promised, i, j = heapq.heappop(queue)
        left, right = group_of[i], group_of[j]
        if left is right or not {workers[x] for x in left}.isdisjoint(workers[y] for y in right):
            continue
        scores = [pair_score(min(x, y), max(x, y)) for x in left for y in right]
        average = math.fsum(scores) / len(scores)
        if average >= -promised:
            left += right
            for member in right:
                group_of[member] = left
        elif average >= similarity.ENOUGH:
            # The groups have grown since this pair was queued. It waits its turn again.
            heapq.heappush(queue, (-average, i, j))
    return [group for index, group in enumerate(group_of) if index == min(group)]


def _candidate_pairs(profiles: Sequence[Profile]) -> set[tuple[int, int]]:
    """The pairs worth scoring: each claim with those that share its rarest keys."""
    if len(profiles) <= COMPARE_ALL_UP_TO:
        return set(combinations(range(len(profiles)), 2))

    holders: dict[Hashable, list[int]] = defaultdict(list)
    seats: list[list[tuple[list[int], int]]] = [[] for _ in profiles]
    for index, profile in enumerate(profiles):
        for key in dict.fromkeys(_keys(profile)):
            seats[index].append((holders[key], len(holders[key])))
            holders[key].append(index)

    pairs: set[tuple[int, int]] = set()
    for index, own_seats in enumerate(seats):
        found: set[int] = set()
        for row, seat in sorted(own_seats, key=lambda pair: len(pair[0])):
            found.update(row[max(0, seat - NEIGHBOURS) : seat + NEIGHBOURS + 1])
            if len(found) > CANDIDATES:
                break
        pairs.update((min(index, other), max(index, other)) for other in found - {index})
    return pairs


def _keys(profile: Profile) -> Iterator[Hashable]:
    for path, first, _ in profile.places:
        # Two adjacent stretches, so that any two near lines have one in common.
        yield path, first // NEAR_LINES
        yield path, first // NEAR_LINES + 1
        if profile.rule:
            yield path, profile.rule
    yield profile.wording.tokens
    yield from profile.weights
