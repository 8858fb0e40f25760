"""What has become of a review's findings: whose code has changed, and which are dismissed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from okstra.contracts.dismissals import DISMISSED_FILE
from okstra.contracts.report import CheckedCitation, Finding, Report
from okstra.render.excerpts import place
from okstra.review.rules.anchors import as_lines
from okstra.util import log
from okstra.util.errors import BadInput

_MAX_FILE_BYTES = 16 * 2**20


@dataclass(slots=True)
class SinceReport:
    """What is known now, and was not when the report was made. Each table is by finding id."""

    changed: dict[str, str] = field(default_factory=dict)
    """The first cited place at which the checkout does not have the reviewed lines."""
    moved: dict[str, str] = field(default_factory=dict)
    """Where the first cited lines are now, if they are the same but have other numbers."""
    dismissed: dict[str, str] = field(default_factory=dict)
    """The reason for each dismissal."""
    fault: str | None = None
    """Why the dismissals could not be read, so that any finding may be dismissed."""


def since_report(root: Path, report: Report, findings: Sequence[Finding]) -> SinceReport:
    """Compare `findings` with the checkout. It reads the cited files, and does not run git."""
    since, lines_of = SinceReport(), cache(partial(_read_lines, root))
    for finding in findings:
        cited = [each for each in finding.citations if each.verified and not each.in_base]
        shifts = [_shift(each, lines_of(each.path)) for each in cited]
        if None in shifts:
            since.changed[finding.finding_id] = place(cited[shifts.index(None)])
        elif cited and (shift := shifts[0]):
            moved = cited[0].model_copy(update={"line": (cited[0].line or 0) + shift})
            since.moved[finding.finding_id] = place(moved)
    try:
        since.dismissed = _dismissed(root, report, findings)
    except BadInput as error:
        since.fault = str(error)
    return since


def _read_lines(root: Path, path: str) -> list[str] | None:
    with log.suppress(OSError, ValueError):
        if (root / path).is_file() and (root / path).stat().st_size <= _MAX_FILE_BYTES:
            return as_lines((root / path).read_bytes().decode(errors="replace"))
    return None


def _shift(cited: CheckedCitation, now: list[str] | None) -> int | None:
    """How many lines down the citation's excerpt has moved, or None if the file lacks it."""
    if now is None or cited.excerpt is None:
        return None if now is None else 0
    then, was_at = cited.excerpt.lines, cited.excerpt.first_line - 1
    if now[was_at : was_at + len(then)] == then:
        return 0
    starts = (at for at in range(len(now)) if now[at : at + len(then)] == then)
    return min((at - was_at for at in starts), key=abs, default=None)


def _dismissed(root: Path, report: Report, findings: Sequence[Finding]) -> dict[str, str]:
    set_aside = [entry for entry in report.dismissed_findings if entry.finding]
    if not (set_aside or os.path.lexists(root / DISMISSED_FILE)):
        return {}
    # Imported late: most projects have no dismissals.
    from okstra.review.dismissed_file import read_dismissals
    from okstra.review.rules.dismissing import dismissed_since, still_open

    dismissals = read_dismissals(root)
    reasons = {entry.finding.finding_id: entry.reason for entry in set_aside if entry.finding}
    reasons |= {
        finding_id: dismissal.reason
        for finding_id, dismissal in dismissed_since(report, report.findings, dismissals).items()
    }
    open_ids = {finding.finding_id for finding in still_open(report, dismissals)}
    asked = {finding.finding_id for finding in findings} - open_ids
    return {finding_id: reason for finding_id, reason in reasons.items() if finding_id in asked}
