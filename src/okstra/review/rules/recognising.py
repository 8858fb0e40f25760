"""Recognises a known defect, dismissed or found earlier, among the findings of a later review.

The place is settled beforehand, on the code. What is left is whether a finding in that place is
about the same defect, or about another one on the same lines.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pydantic import Field

from okstra.contracts.base import Model
from okstra.contracts.dismissals import PlacedDismissal
from okstra.contracts.findings import Citation, ReportedFinding
from okstra.contracts.report import CheckedCitation, Finding
from okstra.review.rules.anchors import anchor_of
from okstra.review.rules.grouping import ENOUGH_FOR_ONE
from okstra.review.rules.similarity import profiles_of, score
from okstra.util.text import squeezed

_NEAR_LINES = 3
_MOST_WORDINGS = 6


class Defect(Model):
    """What is needed to compare a finding or a dismissal with another."""

    id: str
    wordings: list[str]
    rule: str | None = None
    path: str | None = None
    line: int | None = None
    code: str = ""
    """The text of that line, without white space."""
    is_deleted: bool = False
    """Whether that line is one that a change deleted."""
    finders: list[str] = Field(default_factory=list)


class Pair(NamedTuple):
    """A finding in the place of a known defect, and how alike their wordings are."""

    found: str
    known: str
    likeness: float


def wordings_of(finding: Finding) -> list[str]:
    summaries = [finding.summary, *(source.summary for source in finding.source_items)]
    return list(dict.fromkeys(summaries))


def cited_defect(
    id_: str,
    wordings: list[str],
    rule: str | None,
    citations: Sequence[CheckedCitation],
    finders: list[str],
) -> Defect:
    """Place a finding by its first citation, since a copy's finding may also cite the original."""
    defect = Defect(id=id_, wordings=wordings, rule=rule, finders=finders)
    if citations:
        cited = citations[0]
        defect.path, defect.line, defect.is_deleted = cited.path, cited.line, cited.in_base
        defect.code = squeezed(anchor.code) if (anchor := anchor_of(cited)) else ""
    return defect


def dismissed_defect(placed: PlacedDismissal) -> Defect:
    dismissal = placed.dismissal
    return Defect(
        id=dismissal.id,
        wordings=[dismissal.summary, *dismissal.other_wordings],
        rule=dismissal.rule,
        path=placed.path,
        line=placed.line,
        code=squeezed(dismissal.at.code) if dismissal.at else "",
        is_deleted=dismissal.cites_deleted_code,
    )


def pairs_in_place(found: Sequence[Defect], known: Sequence[Defect]) -> Iterator[Pair]:
    by_path: dict[str | None, list[Defect]] = defaultdict(list)
    for defect in known:
        by_path[defect.path].append(defect)
    for new in found:
        for old in by_path[new.path]:
            if _share_a_place(new, old):
                yield Pair(new.id, old.id, _likeness(new, old))


def recognise(
    found: Sequence[Defect],
    pairs: Sequence[Pair],
    verdicts: Mapping[tuple[str, str], bool] | None = None,
) -> dict[str, str]:
    """Return the known defect's id for each finding that is one.

    A verdict on a pair overrules its wording. A worker reports a defect once, so of its findings
    in one place only the most alike can be the known one.
    """
    finders = {defect.id: set(defect.finders) for defect in found}
    taken_by: dict[str, set[str]] = defaultdict(set)
    recognised: dict[str, str] = {}
    for new, old, likeness in sorted(pairs, key=lambda pair: -pair.likeness):
        is_same = (verdicts or {}).get((new, old), likeness >= ENOUGH_FOR_ONE)
        if is_same and new not in recognised and taken_by[old].isdisjoint(finders[new]):
            recognised[new] = old
            taken_by[old] |= finders[new]
    return recognised


def _share_a_place(new: Defect, old: Defect) -> bool:
    if new.is_deleted or old.is_deleted:
        return (new.is_deleted, new.code) == (old.is_deleted, old.code)
    if new.line is None or old.line is None or new.line == old.line:
        return True
    # Workers may cite neighbouring lines for one defect, but the same text there is a copy.
    is_near = abs(new.line - old.line) <= _NEAR_LINES
    return is_near and new.code != old.code and not (new.rule and old.rule)


def _likeness(new: Defect, old: Defect) -> float:
    def reported(defect: Defect) -> list[ReportedFinding]:
        # The place is settled, and a line between the two must not count against them again.
        cited = [Citation(path=defect.path or "", line=1)]
        return [
            ReportedFinding(id="", summary=wording, rule=defect.rule, citations=cited)
            for wording in defect.wordings[:_MOST_WORDINGS]
        ]

    return max(score(*profiles_of([a, b])) for a in reported(new) for b in reported(old))
