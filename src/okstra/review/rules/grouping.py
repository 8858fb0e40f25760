"""Groups the findings of different workers that are about the same defect.

The rules are cautious, because a wrong merge fakes a consensus, while a missed one only costs a
vote.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations

from okstra.contracts.findings import Claim, ReportedFinding
from okstra.review.rules.similarity import (
    APART,
    NEAR_LINES,
    Profile,
    lines_between,
    places_of,
    profiles_of,
    score,
)

ENOUGH_FOR_ONE, ENOUGH_FOR_MANY = 0.15, 0.07
"""The score that merges one pair, and the average that merges very many. See the benchmark."""
COMPARE_ALL_UP_TO = 64
NEIGHBOURS = 10
"""How far a claim looks each way among those that share a key with it."""
CANDIDATES = 16
"""A claim tries no further key once it has this many, which keeps the work linear."""
_NEVER_MIXED = {"fact", "constraint", "risk", "option"}
"""The kinds of statement that a planner is given. A risk that joined a fact would be lost."""


def group_claims(claims: Sequence[Claim]) -> list[list[Claim]]:
    """Put each claim in one group, with at most one from each worker. Input order is irrelevant."""
    ordered = _in_canonical_order(claims)
    profiles = profiles_of([claim.finding for claim in ordered])
    groups = _link(ordered, profiles)
    return [sorted((ordered[i] for i in group), key=lambda claim: claim.worker) for group in groups]


def same_defect(a: ReportedFinding, b: ReportedFinding) -> bool:
    """Whether the two would be grouped, were they the only findings of two workers.

    Replay compares findings with a baseline by this rule, outside any recorded step. So a change
    to how one pair is judged must apply only from a new workflow version.
    """
    # Most pairs of a report are far apart, and are settled without reading their text.
    if (
        a.citations
        and b.citations
        and (lines_between(places_of(a), places_of(b)) or 0) > NEAR_LINES
    ):
        return False
    return score(*profiles_of([a, b])) >= ENOUGH_FOR_ONE


def _enough(*, pairs: int) -> float:
    """Return the average score that merges two groups. It falls as the number of pairs grows."""
    return ENOUGH_FOR_MANY + (ENOUGH_FOR_ONE - ENOUGH_FOR_MANY) / math.sqrt(pairs)


def _in_canonical_order(claims: Sequence[Claim]) -> list[Claim]:
    """Sort the claims by place and then by text, so that likely matches are neighbours."""
    repeats = Counter[Hashable]()
    keyed = []
    for claim in sorted(claims, key=Claim.model_dump_json):
        content = (tuple(places_of(claim.finding)[:1]), claim.finding.summary)
        # Workers take turns, or one worker's copies of a remark could fill the neighbourhood.
        repeats[content, claim.worker] += 1
        keyed.append(((content, repeats[content, claim.worker], claim.worker), claim))
    return [claim for _, claim in sorted(keyed, key=lambda pair: pair[0])]


def _link(claims: Sequence[Claim], profiles: Sequence[Profile]) -> list[list[int]]:
    """Cluster by average linkage: the most alike groups join first, judged on all their members."""

    @cache
    def pair_score(i: int, j: int) -> float:
        categories = {claims[i].finding.category, claims[j].finding.category}
        return APART if len(categories & _NEVER_MIXED) > 1 else score(profiles[i], profiles[j])

    workers = [claim.worker for claim in claims]
    group_of = [[index] for index in range(len(claims))]
    least = _enough(pairs=max(1, len(set(workers)) ** 2 // 4))
    pairs = ((i, j) for i, j in _candidate_pairs(profiles) if workers[i] != workers[j])
    scored = ((score(profiles[i], profiles[j]), i, j) for i, j in pairs)
    queue = [(-value, i, j) for value, i, j in scored if value >= least]
    while queue:
        heapq.heapify(queue)
        too_weak, has_merged = [], False
        while queue:
            promised, i, j = heapq.heappop(queue)
            left, right = group_of[i], group_of[j]
            if not {workers[x] for x in left}.isdisjoint(workers[y] for y in right):
                continue
            scores = [pair_score(min(x, y), max(x, y)) for x in left for y in right]
            average = math.fsum(scores) / len(scores)
            if average < _enough(pairs=len(scores)):
                too_weak.append((-average, i, j))
            elif average < -promised:
                # The groups have grown since this pair was queued. It waits its turn again.
                heapq.heappush(queue, (-average, i, j))
            else:
                left += right
                for member in right:
                    group_of[member] = left
                has_merged = True
        # Larger groups need a lower score, so a merge gives the weak pairs another chance.
        queue = too_weak if has_merged else []
    return [group for index, group in enumerate(group_of) if index == min(group)]


def _candidate_pairs(profiles: Sequence[Profile]) -> set[tuple[int, int]]:
    if len(profiles) <= COMPARE_ALL_UP_TO:
        return set(combinations(range(len(profiles)), 2))
    # A search for each kind of key, so that a crowded line cannot hide a match by text.
    kinds = (_rule_keys, _place_keys, _text_keys)
    return {pair for keys_of in kinds for pair in _neighbours(map(keys_of, profiles))}


def _neighbours(keys_by_claim: Iterable[Iterable[Hashable]]) -> Iterator[tuple[int, int]]:
    """Pair each claim with the nearest of the claims that share its rarest keys."""
    rows: dict[Hashable, list[int]] = defaultdict(list)
    positions_by_claim = []
    for index, keys in enumerate(keys_by_claim):
        positions = [(rows[key], len(rows[key])) for key in dict.fromkeys(keys)]
        for row, _ in positions:
            row.append(index)
        positions_by_claim.append(positions)

    for index, positions in enumerate(positions_by_claim):
        found: set[int] = set()
        for row, position in sorted(positions, key=lambda pair: len(pair[0])):
            found.update(row[max(0, position - NEIGHBOURS) : position + NEIGHBOURS + 1])
            if len(found) > CANDIDATES:
                break
        for other in found - {index}:
            yield (index, other) if index < other else (other, index)


def _rule_keys(profile: Profile) -> Iterable[Hashable]:
    return [(place.path, profile.rule) for place in profile.places if profile.rule]


def _place_keys(profile: Profile) -> Iterable[Hashable]:
    # Two adjacent stretches of lines each, so that any two near lines have one in common.
    return [
        (path, first // NEAR_LINES + step) for path, first, _ in profile.places for step in (0, 1)
    ]


def _text_keys(profile: Profile) -> Iterable[Hashable]:
    return [profile.wording.tokens, *profile.weights]
