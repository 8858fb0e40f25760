"""A report as SARIF 2.1.0, for code scanning and editors."""

from pydantic_core import to_json

from okstra.contracts.findings import Severity
from okstra.contracts.report import CheckedCitation, Finding, GoneFinding, Report
from okstra.reports.caveats import notices
from okstra.reports.links import cited_uri, project_uri, web_url
from okstra.reports.outline import is_outvoted, seeks_findings, worst
from okstra.reports.phrases import Phrases
from okstra.reports.words import Words
from okstra.rules.loose_json import Json
from okstra.rules.text import printable

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
FINGERPRINT = "okstra/v1"
GONE_RULE = "okstra/gone"

_LEVELS: dict[Severity, str] = {
    "critical": "error",
    "high": "error",
    "medium": "warning",
    "low": "note",
}
_BASELINE_STATES = {"new": "new", "known": "unchanged", None: None}


def render_sarif(report: Report) -> str:
    meta = report.meta
    words = Words(meta.report_language)
    run = {
        "tool": {
            "driver": {
                "name": "okstra",
                "version": meta.okstra_version,
                "rules": _rules(report, words),
            }
        },
        "automationDetails": {"id": f"okstra/{meta.task_type}/{meta.run_id.replace('/', '-')}"},
        "invocations": [_invocation(report, words)],
        "results": [
            *(_result(finding, words) for finding in report.findings),
            *map(_absent, report.gone_findings),
        ],
        "properties": {
            **meta.model_dump(mode="json", include={"run_id", "task_key", "task", "created_at"}),
            **report.model_dump(mode="json", include={"verdict_card", "roster", "debrief"}),
        },
    }
    log = {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}
    # The standard library indents in Python, which is slow for thousands of results.
    return to_json(_tidied(log), indent=2).decode() + "\n"


def _tidied(value: object) -> object:
    """Without nulls, which SARIF forbids, and without control characters."""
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


def _rules(report: Report, words: Words) -> list[Json]:
    by_rule: dict[str, list[Finding]] = {}
    for finding in report.findings:
        by_rule.setdefault(_rule_id(finding), []).append(finding)
    rules: list[Json] = [
        {
            "id": rule,
            "shortDescription": _message(_description(rule, found)),
            "helpUri": next(filter(None, (web_url(finding.help_url) for finding in found)), None),
            "defaultConfiguration": {"level": _LEVELS[worst(found)]},
        }
        for rule, found in by_rule.items()
    ]
    if report.gone_findings and GONE_RULE not in by_rule:
        rules.append({"id": GONE_RULE, "shortDescription": _message(words("heading.gone"))})
    return rules


def _description(rule: str, findings: list[Finding]) -> str:
    """Viewers put it over every result of the rule, so it must be true of them all."""
    first, *others = dict.fromkeys(finding.summary for finding in findings)
    return rule if others else first


def _invocation(report: Report, words: Words) -> Json:
    phrases = Phrases(report, words)
    texts = (
        "\n".join([notice.text, *map(phrases.failure, notice.jobs), *notice.files])
        for notice in notices(report, words)
    )
    has_answer = any(member.answered for member in report.roster)
    return {
        "executionSuccessful": has_answer or not seeks_findings(report),
        "toolExecutionNotifications": [
            {"level": "warning", "message": _message(text)} for text in texts
        ],
    }


def _result(finding: Finding, words: Words) -> Json:
    cited = sorted(finding.citations, key=lambda citation: not citation.verified)
    places = [_location(uri, _region(c)) for c in cited if (uri := cited_uri(c))]
    suppression = {
        "kind": "external",
        "status": "accepted",
        "justification": words(f"meaning.{finding.standing}"),
    }
    return {
        "ruleId": _rule_id(finding),
        "level": _LEVELS[finding.severity],
        "message": _message(finding.summary),
        # A second location would mean that the fix must be made there too.
        "locations": places[:1] or None,
        "relatedLocations": [{"id": n, **at} for n, at in enumerate(places[1:], 1)] or None,
        "partialFingerprints": {FINGERPRINT: finding.fingerprint},
        "baselineState": _BASELINE_STATES[finding.baseline_status],
        "suppressions": [suppression] if is_outvoted(finding) else [],
        "properties": {
            "findingId": finding.finding_id,
            "severity": finding.severity,
            "category": finding.category,
            "classification": finding.classification,
            "standing": finding.standing,
            "independentSupport": finding.independent_support,
            "supporters": finding.supporters,
            "opponents": finding.opponents,
            "citationsFlagged": finding.citations_flagged,
            "reproduction": finding.reproduction.outcome if finding.reproduction else None,
            "ticketIds": finding.ticket_ids or None,
        },
    }


def _absent(gone: GoneFinding) -> Json:
    uri = project_uri(gone.path) if gone.path else None
    return {
        "ruleId": GONE_RULE,
        "kind": "pass",  # A viewer that ignores baselines must not raise it as an alert.
        "level": "none",
        "message": _message(gone.summary),
        "locations": [_location(uri, None)] if uri else None,
        "partialFingerprints": {FINGERPRINT: gone.fingerprint},
        "baselineState": "absent",
        "suppressions": [],
        "properties": {"severity": gone.severity},
    }


def _location(uri: str, region: Json | None) -> Json:
    artifact = {"uri": uri, "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _region(citation: CheckedCitation) -> Json | None:
    if not citation.line or citation.line < 1 or citation.fault == "no-such-line":
        return None
    return {"startLine": citation.line}
