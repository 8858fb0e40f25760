"""A report as SARIF 2.1.0, for code scanning and editors.

GitHub makes an alert of every result, even of one that is suppressed or has passed. So findings
that were outvoted, and those that are gone, are only among the run's properties.
"""

import posixpath
from itertools import chain
from urllib.parse import quote

from pydantic_core import to_json

from okstra.contracts.findings import Severity
from okstra.contracts.report import CheckedCitation, Finding, Meta, Report
from okstra.render.i18n import Words
from okstra.render.links import cited_uri, project_uri, run_dir_of, web_url
from okstra.review.report.caveats import notices
from okstra.review.report.outline import seeks_findings, worst
from okstra.review.report.view import ReportView
from okstra.util.loose_json import Json
from okstra.util.text import printable

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
FINGERPRINT = "okstra/v1"

_LEVELS: dict[Severity, str] = {
    "critical": "error",
    "high": "error",
    "medium": "warning",
    "low": "note",
}
_BRIEFLY = {"finding_id", "summary", "severity", "standing", "fingerprint"}
_BASELINE_STATES = {"new": "new", "known": "unchanged", None: None}


def render_sarif(report: Report) -> str:
    meta = report.meta
    words = Words(meta.report_language)
    standing = [finding for finding in report.findings if not finding.is_outvoted]
    outvoted = [finding for finding in report.findings if finding.is_outvoted]
    run = {
        "tool": {
            "driver": {
                "name": "okstra",
                "version": meta.okstra_version,
                "rules": _rules(standing),
            }
        },
        "automationDetails": {"id": f"okstra/{meta.task_type}/{meta.run_id.replace('/', '-')}"},
        "invocations": [_invocation(report, words)],
        "results": [_result(finding, meta, words) for finding in standing],
        "properties": {
            **meta.model_dump(mode="json", include={"run_id", "task_key", "task", "created_at"}),
            **report.model_dump(mode="json", include={"verdict_card", "roster", "debrief"}),
            **report.model_dump(mode="json", include={"gone_findings"}),
            "outvotedFindings": [f.model_dump(mode="json", include=_BRIEFLY) for f in outvoted],
        },
    }
    log = {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}
    # The standard library indents in Python, which is slow for thousands of results.
    return to_json(_tidied(log), indent=2).decode() + "\n"


def _tidied(value: object) -> object:
    """Drop nulls, which SARIF forbids, and spell out control characters."""
    if isinstance(value, str):
        return value if value.isprintable() else printable(value)
    if isinstance(value, dict):
        return {key: _tidied(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_tidied(item) for item in value]
    return value


def _message(text: str) -> Json:
    # Even in a plain message, viewers make a link of `[text](target)`.
    return {"text": text.replace("](", "] (")}


def _rule_id(finding: Finding) -> str:
    return printable(finding.rule or f"okstra/{finding.category}")


def _rules(findings: list[Finding]) -> list[Json]:
    by_rule: dict[str, list[Finding]] = {}
    for finding in findings:
        by_rule.setdefault(_rule_id(finding), []).append(finding)
    return [
        {
            "id": rule,
            "shortDescription": _message(_description(rule, found)),
            "helpUri": next(filter(None, (web_url(finding.help_url) for finding in found)), None),
            "defaultConfiguration": {"level": _LEVELS[worst(found)]},
        }
        for rule, found in by_rule.items()
    ]


def _description(rule: str, findings: list[Finding]) -> str:
    """Describe a rule in words that are true of all its results, since viewers show it on each."""
    first, *others = dict.fromkeys(finding.summary for finding in findings)
    return rule if others else first


def _invocation(report: Report, words: Words) -> Json:
    view = ReportView(report)
    texts = (
        "\n".join([notice.text, *map(view.failure, notice.jobs), *notice.files])
        for notice in notices(report, words)
    )
    has_answer = any(member.answered for member in report.roster)
    return {
        "executionSuccessful": has_answer or not seeks_findings(report),
        "toolExecutionNotifications": [
            {"level": "warning", "message": _message(text)} for text in texts
        ],
    }


def _result(finding: Finding, meta: Meta, words: Words) -> Json:
    cited = sorted(finding.citations, key=lambda citation: not citation.verified)
    places = [_location(uri, _line(c)) for c in cited if (uri := cited_uri(c))]
    summary = finding.summary if places else f"{finding.summary} ({words('finding.no-place')})"
    return {
        "ruleId": _rule_id(finding),
        "level": _LEVELS[finding.severity],
        "message": _message(summary),
        # A second location would mean that the fix must be made there too.
        "locations": places[:1] or [_location(_stand_in(finding, meta), 1)],
        "relatedLocations": [{"id": n, **at} for n, at in enumerate(places[1:], 1)] or None,
        "fixes": _fixes(finding),
        "partialFingerprints": {FINGERPRINT: finding.fingerprint},
        "baselineState": _BASELINE_STATES[finding.baseline_status],
        "suppressions": [],
        "properties": {
            "findingId": finding.finding_id,
            "title": finding.title,
            "severity": finding.severity,
            "category": finding.category,
            "classification": finding.classification,
            "standing": finding.standing,
            "independentSupport": finding.independent_support,
            "supporters": finding.supporters,
            "opponents": finding.opponents,
            "citationsFlagged": finding.citations_flagged,
            "reproduction": finding.reproduction.outcome if finding.reproduction else None,
            "basis": finding.basis,
            "ticketIds": finding.ticket_ids or None,
        },
    }


def _fixes(finding: Finding) -> list[Json] | None:
    fix = finding.suggestion
    if fix is None or (uri := project_uri(fix.path)) is None:
        return None
    # A region of lines alone leaves out the last line's end, which a deletion must take as well.
    end = (
        {"endLine": fix.end_line}
        if fix.replacement
        else {"endLine": fix.end_line + 1, "endColumn": 1}
    )
    replacement = {
        "deletedRegion": {"startLine": fix.start_line, **end},
        "insertedContent": {"text": "\n".join(fix.replacement)},
    }
    change = {
        "artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"},
        "replacements": [replacement],
    }
    return [{"description": _message(finding.headline), "artifactChanges": [change]}]


def _stand_in(finding: Finding, meta: Meta) -> str:
    """Choose a file for a finding with no place. A result without one fails a whole upload."""
    cited = [posixpath.basename(citation.path) for citation in finding.citations]
    named = (
        path
        for path in meta.changed_files
        if (name := posixpath.basename(path)) in cited or name in finding.summary
    )
    changed = map(project_uri, chain(named, meta.changed_files))
    own_report = f"{run_dir_of(meta)}/reports/final-report-{posixpath.basename(meta.run_id)}.md"
    return next(filter(None, changed), quote(own_report))


def _location(uri: str, line: int) -> Json:
    artifact = {"uri": uri, "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}}


def _line(citation: CheckedCitation) -> int:
    """GitHub needs a line, so the first stands for the whole file."""
    return 1 if citation.fault == "no-such-line" else max(citation.line or 1, 1)
