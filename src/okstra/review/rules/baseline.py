"""Recognises the findings of an earlier report, the baseline, in a later run."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from pydantic import Field

from okstra.contracts.base import Model
from okstra.contracts.findings import SEVERITIES, Citation, ReportedFinding
from okstra.contracts.report import Finding, GoneFinding
from okstra.contracts.workflow_spec import Baseline, KnownFinding
from okstra.review.rules.grouping import same_defect
from okstra.util.text import digest_of, squeezed

_LINE_NUMBER = re.compile(r"(?:\blines? ?|(?<=\w):)\d+(?:-\d+)?")


class Reach(Model):
    """The part of the baseline that this run could check, given the code that it looked at."""

    fingerprints: list[str] = Field(default_factory=list)
    """The baseline findings that this run would have found again. Only these can be gone."""
    copies: list[tuple[str, int]] = Field(default_factory=list)
    """The places where a change repeats a known line of code. A finding there is a new one."""


def as_known(finding: Finding) -> KnownFinding:
    """Reduce a finding to what a later run needs in order to recognise it."""
    # The choice must not depend on the order in which the worker gave its citations.
    cited = min(
        finding.citations, key=lambda c: (not c.verified, c.path, c.line or 0), default=None
    )
    code = ""
    if cited and cited.excerpt and cited.line:
        code = "".join(cited.excerpt.lines[cited.line - cited.excerpt.first_line :][:1])
    return KnownFinding(
        fingerprint=finding.fingerprint,
        summary=finding.summary,
        severity=finding.severity,
        path=cited.path if cited else None,
        code=squeezed(code),
        rule=finding.rule,
        cites_deleted_code=bool(cited and cited.in_base),
    )


def give_fingerprints(findings: Sequence[Finding]) -> None:
    """Give each finding a fingerprint of its file, its cited code and the kind of defect.

    The line number is left out, so that the fingerprint survives edits elsewhere in the file.
    """
    seen: Counter[tuple[str, ...]] = Counter()
    for finding in sorted(findings, key=lambda f: (f.citations[0].line or 0) if f.citations else 0):
        known = as_known(finding)
        kind = known.rule or " ".join(
            re.findall(r"\w+", _LINE_NUMBER.sub("", known.summary.casefold()))
        )
        identity = (known.path or "", known.code, kind)
        seen[identity] += 1  # The same code may be wrong in the same way twice in one file.
        text = "\0".join([*identity, str(seen[identity])])
        finding.fingerprint = digest_of(text)[:32]


def compare_with_baseline(
    findings: Sequence[Finding], baseline: Baseline, reach: Reach, *, worse_is_new: bool
) -> list[GoneFinding]:
    """Mark each finding new or known, and return those of the baseline that are gone."""
    unmatched = {known.fingerprint: known for known in baseline.findings}
    copies, in_reach = set(reach.copies), set(reach.fingerprints)
    for finding in findings:
        finding.baseline_status = "new"
    findings = [f for f in findings if copies.isdisjoint((c.path, c.line) for c in f.citations)]
    matches = [(finding, unmatched.pop(finding.fingerprint, None)) for finding in findings]
    # A model words the same defect differently each time, so the rest are matched by likeness.
    by_code: dict[tuple[str | None, str], list[KnownFinding]] = defaultdict(list)
    for known in unmatched.values():
        by_code[known.path, known.code].append(known)
    for finding, match in matches:
        if match is None:
            current = as_known(finding)
            candidates = by_code[current.path, current.code]
            if (match := next((k for k in candidates if _alike(k, current)), None)) is None:
                continue
            candidates.remove(match)
            del unmatched[match.fingerprint]
        is_worse = SEVERITIES.index(finding.severity) < SEVERITIES.index(match.severity)
        finding.baseline_status = "new" if is_worse and worse_is_new else "known"
    return [
        GoneFinding(fingerprint=k.fingerprint, summary=k.summary, severity=k.severity, path=k.path)
        for k in unmatched.values()
        if k.fingerprint in in_reach
    ]


def _alike(*pair: KnownFinding) -> bool:
    first, second = (
        ReportedFinding(
            id="",
            summary=known.summary,
            rule=known.rule,
            citations=[Citation(path=known.path, line=1)] if known.path else [],
        )
        for known in pair
    )
    return same_defect(first, second)
