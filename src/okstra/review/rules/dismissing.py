"""Makes a dismissal of a finding, and says which findings of a stored report it has closed."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from okstra.contracts.dismissals import Dismissal
from okstra.contracts.report import Finding, Report
from okstra.review.rules.anchors import anchor_of, blocks_around, has_copies, line_of, main_citation
from okstra.util.text import digest_of, squeezed


def dismissal_of(
    finding: Finding, run_id: str, reason: str, now: datetime, lines: Sequence[str]
) -> Dismissal:
    """Make a dismissal. `lines` are the cited file's now, which show the blocks around the code."""
    cited = main_citation(finding)
    anchor = anchor_of(cited) if cited and cited.fault != "no-such-file" else None
    if anchor and (line := line_of(anchor, lines)):
        anchor.within, anchor.has_copies = blocks_around(lines, line), has_copies(anchor, lines)
    others = {source.summary for source in finding.source_items} - {finding.summary}
    dismissal = Dismissal(
        reason=reason,
        title=finding.title,
        summary=finding.summary,
        other_wordings=sorted(others),
        severity=finding.severity,
        rule=finding.rule,
        path=(cited and cited.path) or None,
        at=anchor,
        cites_deleted_code=bool(cited and cited.in_base),
        run_id=run_id,
        finding_id=finding.finding_id,
        dismissed_at=now,
    )
    dismissal.id = id_of(dismissal)
    return dismissal


def id_of(dismissal: Dismissal, taken: Mapping[str, Dismissal] | None = None) -> str:
    """Name a dismissal by its content, since two branches would both take the next number.

    Among thousands, two short names may be the same. If one is `taken`, the name is longer.
    """
    digest = _digest(dismissal)
    rival = (taken or {}).get(short := f"D-{digest[:6]}")
    return short if rival is None or _digest(rival) == digest else f"D-{digest[:12]}"


def _digest(dismissal: Dismissal) -> str:
    return digest_of(dismissal.model_dump_json(include={"summary", "path", "at"}))


def _is_made_of(dismissal: Dismissal, finding: Finding, run_id: str) -> bool:
    """Whether a dismissal was made of this finding. Run ids repeat, so the wording must agree."""
    made_of = (dismissal.run_id, dismissal.finding_id, dismissal.summary)
    return made_of == (run_id, finding.finding_id, finding.summary)


def still_open(report: Report, dismissals: Sequence[Dismissal]) -> list[Finding]:
    """Apply to a report what has been dismissed, and undone, since its run began."""
    ids = {dismissal.id for dismissal in dismissals}
    undone = [
        entry.finding
        for entry in report.dismissed_findings
        if entry.finding and not entry.from_base and entry.dismissal_id not in ids
    ]
    findings = [*report.findings, *undone]
    closed = dismissed_since(report, findings, dismissals)
    return [finding for finding in findings if finding.finding_id not in closed]


def dismissed_since(
    report: Report, findings: Sequence[Finding], dismissals: Sequence[Dismissal]
) -> dict[str, Dismissal]:
    """Return the dismissal of each of a report's findings that has got one since, by finding id."""
    closed, of_other_runs = dict[str, Dismissal](), list[Dismissal]()
    for dismissal in dismissals:
        if own := [f for f in findings if _is_made_of(dismissal, f, report.meta.run_id)]:
            closed[own[0].finding_id] = dismissal
        elif dismissal.dismissed_at and dismissal.dismissed_at > report.meta.created_at:
            of_other_runs.append(dismissal)
    for dismissal in of_other_runs:
        if finding := _found_again(dismissal, findings):
            closed.setdefault(finding.finding_id, dismissal)
    return closed


def _found_again(dismissal: Dismissal, findings: Sequence[Finding]) -> Finding | None:
    """Find the finding that a dismissal from another run is about, going by their excerpts."""
    # Imported late: `okstra dismiss` and `okstra show` seldom need to compare wordings.
    from okstra.review.rules.recognising import Defect, pairs_in_place, recognise, wordings_of

    at, here = dismissal.at, dict[str, Finding]()
    for finding in findings:
        if at and (cited := main_citation(finding)) and cited.path == dismissal.path:
            own = anchor_of(cited)
            if own and squeezed(own.code) == squeezed(at.code) and own.before == at.before:
                here[finding.finding_id] = finding
    found = [Defect(id=id_, wordings=wordings_of(f), rule=f.rule) for id_, f in here.items()]
    wordings = [dismissal.summary, *dismissal.other_wordings]
    known = Defect(id=dismissal.id, wordings=wordings, rule=dismissal.rule)
    same = recognise(found, list(pairs_in_place(found, [known])))
    return next((here[id_] for id_ in same), None)
