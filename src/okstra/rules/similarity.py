"""How surely two findings are about one defect, by rule, place and text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from okstra.contracts.findings import ReportedFinding
from okstra.rules.wording import (
    LONGEST_SUMMARY,
    Wording,
    cosine,
    differ_only_in_names,
    read_wording,
    terms_of,
    weigh,
)

APART = -math.inf
"""The score of two findings that may not share a group, whatever else joins them."""
SAME_RULE = 2.0
"""Above any score by text."""
ENOUGH = 0.15

NEAR_LINES = 10
"""One worker cites a function's first line, and another the faulty line in its body."""
PLACES_COMPARED = 8
UNSHARED = 0.5


class Place(NamedTuple):
    path: str
    first: int
    """0 for a whole file."""
    last: int


@dataclass(frozen=True, slots=True)
class Profile:
    """A finding, prepared for many comparisons."""

    rule: str | None
    places: list[Place]
    files: frozenset[str]
    """Those cited, or else those that the summary names."""
    wording: Wording
    weights: dict[str, float]
    quoted_terms: frozenset[str]


def profiles_of(findings: Sequence[ReportedFinding]) -> list[Profile]:
    wordings = [read_wording(finding.summary) for finding in findings]
    return list(map(_profile, findings, wordings, weigh(wordings)))


def places_of(finding: ReportedFinding) -> list[Place]:
    return [
        Place(cited.path, cited.line or 0, max(cited.line or 0, cited.end_line or 0))
        for cited in finding.citations[:PLACES_COMPARED]
    ]


def _profile(finding: ReportedFinding, wording: Wording, weights: dict[str, float]) -> Profile:
    places = places_of(finding)
    quote = (finding.citations[0].quote or "") if places else ""
    return Profile(
        rule=finding.rule,
        places=places,
        files=frozenset(place.path for place in places) or wording.files,
        wording=wording,
        weights=weights,
        quoted_terms=frozenset(terms_of(quote[:LONGEST_SUMMARY])),
    )


def score(a: Profile, b: Profile) -> float:
    """`ENOUGH` or more for one defect, and the higher the surer."""
    gap = None
    if a.places and b.places:
        gap = lines_between(a.places, b.places)
        if gap is not None and gap > NEAR_LINES:
            return APART
    elif a.files and b.files and not _share_a_file(a.files, b.files):
        return APART

    if a.rule and b.rule and a.rule.partition("/")[0] == b.rule.partition("/")[0]:
        if a.rule != b.rule or gap:
            return APART
        if gap == 0:
            # The text only settles a tie, such as two undefined names on one line.
            offset = abs(a.places[0].first - b.places[0].first)
            return SAME_RULE + 1 / (1 + offset) + cosine(a.weights, b.weights) * 1e-6
    return _by_text(a, b, gap)


def lines_between(a: Sequence[Place], b: Sequence[Place]) -> float | None:
    """0 where they overlap, infinite across files, and None if only the file is known.

    One side's first place must be involved: two defects may well cite one helper in passing.
    """
    pairs = [(a[0], other) for other in b] + [(other, b[0]) for other in a[1:]]
    pairs = [(one, other) for one, other in pairs if one.path == other.path]
    if not pairs:
        return math.inf
    gaps = [max(0, x.first - y.last, y.first - x.last) for x, y in pairs if x.first and y.first]
    return min(gaps, default=None)


def _share_a_file(a: frozenset[str], b: frozenset[str]) -> bool:
    """A summary may name "pay.py" for "src/pay.py"."""
    return any(f"/{x}".endswith(f"/{y}") or y.endswith(f"/{x}") for x in a for y in b)


def _by_text(a: Profile, b: Profile, gap: float | None) -> float:
    one, other = a.wording, b.wording
    if differ_only_in_names(one, other):
        return APART
    nearness = 1.0 if gap is None else 1.25 - gap / (2 * NEAR_LINES)
    if one.tokens and one.tokens == other.tokens:
        return nearness

    shared = a.weights.keys() & b.weights.keys()
    # Naming the same code says where a defect is. Something else must say what it is.
    said = shared & (one.plain_terms | other.plain_terms)
    if len(shared) < 2 or not said - a.quoted_terms - b.quoted_terms:
        return 0.0
    likeness = cosine(a.weights, b.weights) * nearness
    if (
        gap != 0
        and one.names
        and other.names
        and one.names.isdisjoint(other.tokens)
        and other.names.isdisjoint(one.tokens)
    ):
        return likeness * UNSHARED
    return likeness
