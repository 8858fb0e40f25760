"""Scores how likely two findings are to be about the same defect, by rule, place and text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from okstra.contracts.findings import ReportedFinding
from okstra.review.rules.summary_tokens import (
    LONGEST_SUMMARY,
    Wording,
    cosine,
    read_wording,
    terms_of,
    weigh,
)

APART = -math.inf
"""The score of two findings that may not share a group, whatever else joins them."""
UNLIKE = -1.0
"""The score of two findings that differ only in wording. Other matches can outweigh it."""
SAME_RULE = 2.0
"""The score of one analyser rule on the same lines. It is above any score by text."""

NEAR_LINES = 10
"""How far apart two citations of one defect may be, such as a `def` and a line in its body."""
PLACES_COMPARED = 8
OVERLAP_BONUS = 1.25
"""Multiplies the score of text on the same lines, and shrinks with each line between."""
OTHER_NAMES_PENALTY = 0.7


class Place(NamedTuple):
    """The lines of a file that a citation points at."""

    path: str
    first: int
    """The first line, or 0 if the whole file is cited."""
    last: int


@dataclass(frozen=True, slots=True)
class Profile:
    """A finding, prepared for many comparisons."""

    rule: str | None
    places: list[Place]
    files: frozenset[str]
    """The files that it cites, or else those that its summary names."""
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
    """Score a pair of findings: `APART`, `UNLIKE`, or from 0 up, where higher is more alike."""
    gap = None
    if a.places and b.places:
        gap = lines_between(a.places, b.places)
        if gap is not None and gap > NEAR_LINES:
            return APART
    elif a.files and b.files and not _share_a_file(a.files, b.files):
        return UNLIKE  # One may name the caller's file, and the other the callee's.

    if a.rule and b.rule and a.rule.partition("/")[0] == b.rule.partition("/")[0]:
        if a.rule != b.rule or gap:
            return APART
        if gap == 0:
            # The text only settles a tie, such as two undefined names on one line.
            offset = abs(a.places[0].first - b.places[0].first)
            return SAME_RULE + 1 / (1 + offset) + cosine(a.weights, b.weights) * 1e-6
    return _by_text(a, b, gap)


def lines_between(a: Sequence[Place], b: Sequence[Place]) -> float | None:
    """Count the lines between two findings' citations.

    The count is 0 where they overlap, infinite across files, and None if only the file is known.
    One finding's first citation must be involved, as two defects may cite the same helper in
    passing.
    """
    pairs = [(a[0], other) for other in b] + [(other, b[0]) for other in a[1:]]
    pairs = [(one, other) for one, other in pairs if one.path == other.path]
    if not pairs:
        return math.inf
    gaps = [max(0, x.first - y.last, y.first - x.last) for x, y in pairs if x.first and y.first]
    return min(gaps, default=None)


def _share_a_file(a: frozenset[str], b: frozenset[str]) -> bool:
    """Whether both name one file. A summary may write "pay.py" for "src/pay.py"."""
    return any(f"/{x}".endswith(f"/{y}") or y.endswith(f"/{x}") for x in a for y in b)


def _by_text(a: Profile, b: Profile, gap: float | None) -> float:
    one, other, overlap = a.wording, b.wording, gap == 0
    nearness = 1.0 if gap is None else OVERLAP_BONUS - gap / (2 * NEAR_LINES)
    if one.tokens and one.tokens == other.tokens:
        return nearness
    if _differ_only_in_names(one, other, overlap=overlap):
        return APART
    if not overlap and _name_other_things(one, other):
        if _say_the_same_of_other_code(one, other):
            return UNLIKE
        nearness *= OTHER_NAMES_PENALTY
    if not _share_a_complaint(a, b, overlap=overlap):
        return 0.0
    return cosine(a.weights, b.weights) * nearness


def _differ_only_in_names(a: Wording, b: Wording, *, overlap: bool) -> bool:
    """Whether both say the same of different things: "`x` is unused" and "`y` is unused"."""
    only_a, only_b = a.tokens - b.tokens, b.tokens - a.tokens
    if overlap:
        return bool(only_a and only_b) and only_a <= a.names and only_b <= b.names
    return (
        bool(only_a and only_b)
        and only_a - a.names <= a.settings
        and only_b - b.names <= b.settings
    )


def _name_other_things(a: Wording, b: Wording) -> bool:
    return (
        bool(a.names and b.names) and a.names.isdisjoint(b.tokens) and b.names.isdisjoint(a.tokens)
    )


def _say_the_same_of_other_code(a: Wording, b: Wording) -> bool:
    """Whether they are like "`find_orders` leaks a cursor" and "a cursor leaks in `find_users`"."""
    if 2 * len(a.plain_terms & b.plain_terms) < len(a.plain_terms | b.plain_terms):
        return False
    return _has_only_foreign_identifiers(a, b) and _has_only_foreign_identifiers(b, a)


def _has_only_foreign_identifiers(one: Wording, to: Wording) -> bool:
    """Whether `to` mentions none of the identifiers of `one`, not even spelled out in words."""
    return bool(one.identifiers) and not any(terms <= to.terms for terms in one.identifiers)


def _share_a_complaint(a: Profile, b: Profile, *, overlap: bool) -> bool:
    """Whether both describe the defect with a common word, and do not just name the same code."""
    shared = a.wording.terms & b.wording.terms
    if len(shared) < 2:
        return False
    if overlap and (a.rule or b.rule):
        return True  # An analyser names only the construct that it objects to: `shell=True`.
    prose = shared - a.quoted_terms - b.quoted_terms
    return not (prose.isdisjoint(a.wording.plain_terms) and prose.isdisjoint(b.wording.plain_terms))
