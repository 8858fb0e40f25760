"""Follows posted findings into a later review: which are reported again, and which are fixed."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from okstra.contracts.findings import Citation, ReportedFinding
from okstra.contracts.pull_requests import PostedFinding
from okstra.contracts.report import DismissedFinding, Finding
from okstra.review.rules.anchors import anchor_of, best_match, blocks_around, line_of, main_citation
from okstra.review.rules.grouping import ENOUGH_FOR_ONE
from okstra.review.rules.recognising import wordings_of
from okstra.review.rules.similarity import APART, profiles_of, score
from okstra.util.text import shortened, squeezed

_LONGEST_SUMMARY = 400
_MOST_WORDINGS = 4


class HeadCode(NamedTuple):
    """The code at the head of a pull request. Paths are from the project root."""

    lines_of: Callable[[str], Sequence[str] | None]
    changed: Mapping[str, str]
    """The patch of each changed file."""
    examined: Collection[str]


@dataclass(slots=True)
class Tracked:
    """What has become of the findings that were posted before."""

    known: dict[str, PostedFinding] = field(default_factory=dict)
    """For each current finding that was posted before, by its id, what was posted."""
    in_doubt: set[str] = field(default_factory=set)
    """The ids of those that are known only by their place, and may be another defect."""
    fixed: list[PostedFinding] = field(default_factory=list)
    dismissed: list[PostedFinding] = field(default_factory=list)
    not_repeated: list[PostedFinding] = field(default_factory=list)
    """Those that this review does not report, although nothing shows that they are fixed."""


class Sighting(NamedTuple):
    """A finding or a dismissal of this review, which a posted finding may be the same as."""

    fingerprint: str | None
    category: str | None
    wordings: list[ReportedFinding]

    @classmethod
    def of(cls, finding: Finding) -> "Sighting":
        places = sorted(finding.citations, key=lambda cited: not cited.verified)
        cited = [Citation(path=place.path, line=place.line) for place in places]
        wordings = [
            ReportedFinding(id="", summary=wording, rule=finding.rule, citations=cited)
            for wording in wordings_of(finding)[:_MOST_WORDINGS]
        ]
        return cls(finding.fingerprint, finding.category, wordings)

    @classmethod
    def of_dismissal(cls, entry: DismissedFinding) -> "Sighting":
        if entry.finding:
            return cls.of(entry.finding)
        cited = [Citation(path=entry.path, line=entry.line)] if entry.path else []
        return cls(None, None, [ReportedFinding(id="", summary=entry.summary, citations=cited)])


def as_posted(finding: Finding, head: HeadCode) -> PostedFinding:
    posted = PostedFinding(
        fingerprint=finding.fingerprint,
        headline=finding.headline,
        summary=shortened(finding.summary, _LONGEST_SUMMARY),
        category=shortened(finding.category, 40),
        severity=finding.severity,
        rule=finding.rule and shortened(finding.rule, 200),
    )
    if (cited := main_citation(finding)) and cited.verified:
        posted.path, posted.at, posted.in_base = cited.path, anchor_of(cited), cited.in_base
        lines = head.lines_of(cited.path) or []
        if at := posted.at:
            posted.copies = _copies(at.code, lines)
            at.has_copies = posted.copies > 1
            if not cited.in_base and at.line and at.line <= len(lines):
                at.within = blocks_around(lines, at.line)[:3]
    return posted


def track(
    posted: Sequence[PostedFinding],
    current: Sequence[Finding],
    head: HeadCode,
    *,
    dismissed: Sequence[Sighting],
    shown_fixed: Sequence[Finding],
    noted_fixed: Collection[str],
) -> Tracked:
    """Compare the posted findings with those of a review of `head`.

    `shown_fixed` are what that review itself has judged to be fixed, and `noted_fixed` are the
    fingerprints that an earlier post has noted as fixed.
    """
    tracked, places = Tracked(), {old.fingerprint: _current_place(old, head) for old in posted}
    left = {old.fingerprint: old for old in posted}
    for index, old, is_sure in _take_matches(
        left, places, list(map(Sighting.of, current)), noted_fixed
    ):
        tracked.known[current[index].finding_id] = old
        if not is_sure:
            tracked.in_doubt.add(current[index].finding_id)
    tracked.dismissed = [old for _, old, _ in _take_matches(left, places, dismissed, set(left))]
    judged = list(map(Sighting.of, shown_fixed))
    tracked.fixed = [old for _, old, _ in _take_matches(left, places, judged, set(left))]
    for old in left.values():
        was_read = old.path in head.examined or old.path not in head.changed
        is_fixed = places[old.fingerprint].is_gone and was_read and bool(head.examined)
        is_noted = old.fingerprint in noted_fixed
        (tracked.fixed if is_fixed or is_noted else tracked.not_repeated).append(old)
    order = list(places)
    tracked.fixed.sort(key=lambda old: order.index(old.fingerprint))
    return tracked


class _CurrentPlace(NamedTuple):
    """Where a posted finding's code is now."""

    path: str | None
    line: int | None = None
    is_gone: bool = False


def _current_place(old: PostedFinding, head: HeadCode) -> _CurrentPlace:
    if old.path is None:
        return _CurrentPlace(None)
    lines = head.lines_of(old.path)
    if old.at is None:
        return _CurrentPlace(old.path, is_gone=lines is None and not old.in_base)
    copies = _copies(old.at.code, lines or [])
    if old.in_base:  # The defect is that the line was deleted, so it is gone once that is back.
        return _CurrentPlace(old.path, old.at.line, is_gone=copies > old.copies)
    match = best_match(old.at, lines or [])
    if match and (copies >= old.copies or line_of(old.at, lines or [])):
        return _CurrentPlace(old.path, match.line)
    # The file may have been renamed, or the code moved to another.
    moved_to = [path for path, patch in head.changed.items() if old.at.code in patch]
    for path in head.changed if lines is None else moved_to:
        if (match := best_match(old.at, head.lines_of(path) or [])) and match.neighbours >= 0.75:
            return _CurrentPlace(path, match.line)
    return _CurrentPlace(old.path, is_gone=True)


def _copies(code: str, lines: Sequence[str]) -> int:
    return list(map(squeezed, lines)).count(squeezed(code))


def _take_matches(
    left: dict[str, PostedFinding],
    places: dict[str, _CurrentPlace],
    sightings: Sequence[Sighting],
    needs_likeness: Collection[str],
) -> list[tuple[int, PostedFinding, bool]]:
    """Pair sightings with posted findings, the surest first, and take those out of `left`.

    Each pair has the sighting's index, and whether more than their place says they are the same.
    """
    pairs = {
        index: (index, left[seen.fingerprint], True)
        for index, seen in enumerate(sightings)
        if seen.fingerprint in left
    }
    for _, old, _ in pairs.values():
        left.pop(old.fingerprint, None)
    unpaired = {index: seen for index, seen in enumerate(sightings) if index not in pairs}
    for likeness, index, key in sorted(_candidates(left, places, unpaired), reverse=True):
        is_sure = likeness >= ENOUGH_FOR_ONE
        if index not in pairs and key in left and (is_sure or key not in needs_likeness):
            pairs[index] = (index, left.pop(key), is_sure)
    return list(pairs.values())


def _candidates(
    left: dict[str, PostedFinding], places: dict[str, _CurrentPlace], sightings: dict[int, Sighting]
) -> Iterator[tuple[float, int, str]]:
    for key, old in left.items():
        path, line, _ = places[key]
        cited = [Citation(path=path, line=line)] if path else []
        before = ReportedFinding(id="", summary=old.summary, rule=old.rule, citations=cited)
        for index, seen in sightings.items():
            now = seen.wordings[0].citations
            if path and now and all(place.path != path for place in now):
                continue
            likeness = max(score(*profiles_of([before, wording])) for wording in seen.wordings)
            # A model may find wholly new words for a defect, but it will cite the same line.
            is_in_place = bool(line) and cited == now[:1] and likeness != APART
            is_akin = likeness > 0 or seen.category == old.category
            if likeness >= ENOUGH_FOR_ONE or (is_in_place and is_akin):
                yield likeness, index, key
