"""Decides whether an earlier review's finding is still open, and puts it into the new report.

Silence fixes nothing. A finding is fixed only when something has looked at the new code for it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, count
from typing import NamedTuple

from okstra.contracts.base import Model
from okstra.contracts.convergence import Vote
from okstra.contracts.dismissals import PlacedDismissal
from okstra.contracts.findings import SEVERITIES, id_number, numbered_id
from okstra.contracts.report import (
    Carried,
    CarriedBasis,
    CheckedCitation,
    DismissedFinding,
    Finding,
    Report,
)
from okstra.review.rules.fix_evidence import Edits

_MAX_LOOK_FOR_CHARACTERS = 4000


class EarlierFinding(Model):
    """An earlier review's finding, with its citations moved to where their code is now."""

    finding: Finding
    old_citations: list[CheckedCitation]
    """As the earlier report has them. A finding that is fixed is shown with these."""
    is_gone: bool = False
    """Whether every file that it cites has been deleted."""
    was_dismissed: bool = False
    lost_line: str | None = None
    """The text of the line that it is about, if the change has replaced or deleted that."""
    is_untouched: bool = False
    """Whether every line that it cites is as it was, with no new code above it in its function."""


class AnalyserScan(Model):
    """What an analyser reports in some files, whether or not the change is to blame for it."""

    results: list[tuple[str | None, str, int | None]]
    """The rule, the path and the line of each."""
    unparsed_files: list[str]


class Judgement(NamedTuple):
    """An earlier finding, whose `carried` says why it is open or fixed."""

    finding: Finding
    is_fixed: bool


@dataclass(slots=True)
class FindingHistory:
    """What a review has made of the project's dismissals, and of the last review's findings."""

    earlier: list[Judgement] = field(default_factory=list)
    found_again: dict[str, str] = field(default_factory=dict)
    """The earlier finding that a new one is, by the new one's id."""
    dismissed: dict[str, str] = field(default_factory=dict)
    """The dismissal that sets a new finding aside, by the finding's id."""
    dismissed_earlier: dict[str, str] = field(default_factory=dict)


def highest_number(report: Report) -> int:
    """The number after which the next review's findings are numbered, so that no id is reused."""
    dismissed = filter(None, (entry.finding for entry in report.dismissed_findings))
    since = report.meta.since_last
    findings = [*report.findings, *report.fixed_findings, *dismissed]
    return max([since.last_number if since else 0, *(id_number(f.finding_id) for f in findings)])


def judge_by_analysers(
    earlier: EarlierFinding, scans: Mapping[str, AnalyserScan | None], examined: Collection[str]
) -> Judgement | None:
    """Judge a finding by running its analysers again, or return None if that settles nothing.

    `scans` has each analyser of the roster, with None for one that gave no answer.
    """
    finding = earlier.finding
    finders = {source.worker for source in finding.source_items}
    own = [scan for name, scan in scans.items() if name in finders and scan]
    if any(_reports(scan, finding) for scan in own):
        return _judged(finding, "analyser", is_fixed=False)
    if not (finding.rule and finders <= scans.keys()):
        return None
    paths = {cited.path for cited in finding.citations}
    has_run = len(own) == len(finders) and all(paths.isdisjoint(s.unparsed_files) for s in own)
    if earlier.is_gone or (has_run and any(path in examined for path in paths)):
        return _judged(finding, "analyser", is_fixed=True)
    return Judgement(finding, is_fixed=False)


def to_look_for(earlier: Sequence[EarlierFinding]) -> list[EarlierFinding]:
    """The findings whose line has changed, which the reviewers are asked to look for again.

    Those that do not fit in the prompt are left out, and are voted on instead.
    """
    changed = [each for each in earlier if each.lost_line and not each.was_dismissed]
    sizes = accumulate(len(e.finding.summary) + len(e.finding.citations[0].path) for e in changed)
    return [
        each for each, size in zip(changed, sizes, strict=True) if size <= _MAX_LOOK_FOR_CHARACTERS
    ]


def is_rewritten(earlier: EarlierFinding, edits: Edits, examined: Collection[str]) -> bool:
    """Whether the code of a finding has given way to other code, which has been examined."""
    cited = earlier.finding.citations[0]
    return (
        (earlier.is_gone or cited.path in examined)
        and not edits.bring_back(earlier.lost_line or "")
        and not (cited.quote and edits.include(cited.quote))
    )


def judged_rewritten(earlier: EarlierFinding) -> Judgement:
    """Judge as fixed a finding whose code was rewritten, and that no reviewer found again."""
    return _judged(earlier.finding, "rewritten", is_fixed=True)


def judge_by_votes(
    earlier: EarlierFinding, votes: Sequence[Vote], asked: int, edits: Edits
) -> Judgement:
    """Judge a finding that no worker has reported again, by the votes on whether it is still there.

    It is fixed if most of the agents that were `asked` have seen the fix, and none still sees the
    defect. A vote that only doubts the claim shows no fix, and one on untouched code must quote it.
    """
    finding, lost = earlier.finding, earlier.lost_line
    if still_there := [vote for vote in votes if vote.verdict in ("agree", "supplement")]:
        return _judged(finding, "judged", still_there[0].explanation, is_fixed=False)
    fixed = [v for v in votes if v.verdict == "disagree" and v.disagree_basis != "burden-not-met"]
    if earlier.is_untouched or (lost is not None and edits.bring_back(lost)):
        fixed = [vote for vote in fixed if edits.are_quoted_in(vote.explanation)]
    if 2 * len(fixed) > asked:
        return _judged(finding, "judged", fixed[0].explanation, is_fixed=True)
    return Judgement(finding, is_fixed=False)


def apply_history(
    report: Report,
    history: FindingHistory,
    dismissals: Sequence[PlacedDismissal],
    *,
    last_number: int,
) -> None:
    """Sort a report's findings, and the earlier ones, into open, fixed and dismissed."""
    earlier = {each.finding.finding_id: each for each in history.earlier}
    aside: dict[str, list[Finding]] = {placed.dismissal.id: [] for placed in dismissals}
    numbers = count(max([last_number, *(id_number(f.finding_id) for f in report.findings)]) + 1)
    new, report.findings = report.findings, []
    for finding in new:
        id_ = finding.finding_id
        if before := earlier.pop(history.found_again.get(id_, ""), None):
            dismissal = history.dismissed_earlier.get(before.finding.finding_id)
            finding = _continued(before.finding, finding)
        else:
            dismissal = None
            if id_number(id_) <= last_number:  # A critic's finding, if no worker had one.
                finding.finding_id = numbered_id(next(numbers))
        aside.get(history.dismissed.get(id_) or dismissal or "", report.findings).append(finding)
    for id_, (finding, is_fixed) in earlier.items():
        rest = report.fixed_findings if is_fixed else report.findings
        aside.get(history.dismissed_earlier.get(id_, ""), rest).append(finding)
    changed = set(report.meta.changed_files) if report.meta.change else None
    for placed in dismissals:
        found = [] if placed.added_by_change else aside[placed.dismissal.id]
        if found or placed.added_by_change or bears_on(placed, changed):
            report.dismissed_findings += [_entry(placed, f) for f in found] or [_entry(placed)]


def bears_on(placed: PlacedDismissal, changed: Collection[str] | None) -> bool:
    """Whether workers are told of a dismissal. `changed` is None for a question."""
    is_near = changed is None or placed.path is None or placed.path in changed
    return is_near and not placed.added_by_change


def _entry(placed: PlacedDismissal, finding: Finding | None = None) -> DismissedFinding:
    return DismissedFinding(
        dismissal_id=placed.dismissal.id,
        reason=placed.dismissal.reason,
        summary=placed.dismissal.title or placed.dismissal.summary,
        path=placed.path,
        line=placed.line,
        from_base=placed.from_base,
        added_by_change=placed.added_by_change,
        finding=finding,
    )


def _continued(earlier: Finding, again: Finding) -> Finding:
    """Give a finding that was reported again its old id, and no less than its old severity."""
    update = {
        "finding_id": earlier.finding_id,
        "fingerprint": earlier.fingerprint,
        "severity": min(earlier.severity, again.severity, key=SEVERITIES.index),
        "standing": "confirmed" if earlier.standing == "confirmed" else again.standing,
        "carried": earlier.carried,
    }
    return _judged(again.model_copy(update=update), "found-again", is_fixed=False).finding


def _reports(scan: AnalyserScan, finding: Finding) -> bool:
    """Whether a scan still has a finding. A citation whose line was deleted matches nothing."""
    return any(
        (rule, path) == (finding.rule, cited.path) and cited.line in (line, None)
        for cited in finding.citations
        if cited.fault != "no-such-line"
        for rule, path, line in scan.results
    )


def _judged(
    finding: Finding, basis: CarriedBasis, explanation: str = "", *, is_fixed: bool
) -> Judgement:
    first_run = finding.carried.first_run if finding.carried else ""
    carried = Carried(first_run=first_run, basis=basis, explanation=explanation)
    return Judgement(finding.model_copy(update={"carried": carried}), is_fixed)
