"""Reads the SARIF 2.1.0 output of any analyser as findings."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from okstra.contracts.findings import (
    SEVERITIES,
    Analysis,
    Citation,
    ProposedFix,
    ReportedFinding,
    Severity,
)
from okstra.review.answers.python_rules import canonical_rule, is_noise, usual_severity
from okstra.review.answers.suggestions import read_sarif_fix
from okstra.util.document_size import check_analyser_output
from okstra.util.errors import BadInput, InvalidAnswer
from okstra.util.loose_json import (
    Json,
    count_at,
    nth_object_at,
    number_at,
    object_at,
    objects_at,
    text_at,
)
from okstra.util.text import one_line, quoted
from okstra.workflow.answers import storable

MAX_RESULTS = 200_000
"""No real tool reports more. Without a limit, millions of empty results would take gigabytes."""
_MAX_BASES = 8
_MAX_MESSAGE, _MAX_ARGUMENTS = 1000, 50
_ARGUMENT = re.compile(r"\{(\d+)\}")
_SYNTAX_RULES = ("invalid-syntax", "E999", "E902")
_NO_DEFECT = ("pass", "notApplicable", "informational")
_BY_LEVEL: dict[str, Severity] = {
    "error": "high",
    "warning": "medium",
    "note": "low",
    "none": "low",
    "info": "low",
    **{severity: severity for severity in SEVERITIES},  # Not SARIF's, but some tools write them.
}
_BY_SCORE: tuple[tuple[float, Severity], ...] = (
    (9, "critical"),
    (7, "high"),
    (4, "medium"),
    (0, "low"),
)


def with_item_ids(text: str) -> str:
    """Check an analyser's SARIF, and return it with an id in the properties of each result."""
    _refuse_too_large(text)
    report = _parse(text)
    if not (runs := objects_at(report, "runs")):
        raise InvalidAnswer('its "runs" is empty, so the tool has examined nothing')
    if (count := sum(len(objects_at(run, "results")) for run in runs)) > MAX_RESULTS:
        raise InvalidAnswer(f"found {count:,} results, and the limit is {MAX_RESULTS:,}")
    for run in runs:
        _refuse_failed(run)
    for item_id, tool, result in _numbered(report):
        if (level := tool.level_of(result)) not in _BY_LEVEL:
            expected = "error, warning, note or none"
            raise InvalidAnswer(f"{item_id} has the level {quoted(level)}, expected {expected}")
        result["properties"] = object_at(result, "properties") | {"okstraItemId": item_id}
    numbered = json.dumps(report, separators=(",", ":")) + "\n"
    _refuse_too_large(numbered)  # If it has grown past the limit, it would be cut when it is read.
    return numbered


def read_sarif(text: str, root: str, *, with_fixes: bool = True) -> Analysis:
    """Read checked SARIF as findings. `root` is the folder that the tool ran in."""
    report, analysis, unparsed = _parse(text), Analysis(), set[str]()
    for run in objects_at(report, "runs"):
        unparsed.update(
            cited.path for notice in _notifications(run) for cited in _citations(notice, run, root)
        )
    for item_id, tool, result in _numbered(report):
        citations = _citations(result, tool.run, root)
        if text_at(result, "ruleId") in _SYNTAX_RULES:
            unparsed.update(citation.path for citation in citations)
        elif result.get("kind") not in _NO_DEFECT:
            finding = tool.finding(item_id, result, citations)
            finding.proposed_fix = _fix(result, tool.run, root) if with_fixes else None
            if _is_suppressed(result) or is_noise(finding):
                analysis.set_aside += 1
            else:
                analysis.findings.append(finding)
    analysis.unparsed_files = sorted(unparsed)
    return analysis


class _Tool:
    """One run of a SARIF report: the tool's name and rules, which its results refer to."""

    def __init__(self, run: Json) -> None:
        self.run = run
        driver = object_at(object_at(run, "tool"), "driver")
        self._name = one_line(text_at(driver, "name"), 40).lower() or "sarif"
        self._rules = objects_at(driver, "rules")
        self._rule_by_id = {text_at(rule, "id"): rule for rule in self._rules}

    def finding(self, item_id: str, result: Json, citations: list[Citation]) -> ReportedFinding:
        rule = self._rule_of(result)
        rule_id = one_line(text_at(result, "ruleId") or text_at(rule, "id"), 120)
        name = canonical_rule(self._name, rule_id) if rule_id else None
        tags = object_at(rule, "properties").get("tags")
        is_security = (name or "").startswith("bandit/") or (
            isinstance(tags, list) and "security" in tags
        )
        message = _message(result, rule) or rule_id or "A result with no message"
        return ReportedFinding(
            id=item_id,
            summary=one_line(message, _MAX_MESSAGE),
            category="security" if is_security else "bug",
            severity=usual_severity(self._name, rule_id, message) or self._severity(result),
            citations=citations,
            rule=name,
            help_url=one_line(text_at(rule, "helpUri"), 500) or None,
        )

    def level_of(self, result: Json) -> str:
        """Return the result's level, else its rule's, else "warning", which is SARIF's default."""
        of_rule = text_at(object_at(self._rule_of(result), "defaultConfiguration"), "level")
        return (text_at(result, "level") or of_rule or "warning").lower()

    def _severity(self, result: Json) -> Severity:
        for rated in (result, self._rule_of(result)):
            with suppress(ValueError, TypeError, KeyError, OverflowError, StopIteration):
                score = float(object_at(rated, "properties")["security-severity"])
                return next(severity for least, severity in _BY_SCORE if score >= least)
        # Only a run of workflow version 1 has accepted an answer with another level.
        return _BY_LEVEL.get(self.level_of(result), "medium")

    def _rule_of(self, result: Json) -> Json:
        rule_id = text_at(result, "ruleId") or text_at(object_at(result, "rule"), "id")
        index = number_at(result, "ruleIndex")
        by_index = self._rules[int(index)] if index is not None and index < len(self._rules) else {}
        return self._rule_by_id.get(rule_id) or by_index or {"id": rule_id}


def _refuse_too_large(text: str) -> None:
    try:
        check_analyser_output(text.encode(errors="replace"))
    except BadInput as excess:
        raise InvalidAnswer(str(excess)) from None


def _refuse_failed(run: Json) -> None:
    """Refuse the run of a tool that failed, unless it says which files it missed."""
    outcomes = [each.get("executionSuccessful") for each in objects_at(run, "invocations")]
    notices = list(_notifications(run))
    is_placed = run.get("results") and any(notice.get("locations") for notice in notices)
    if any(outcome is False for outcome in outcomes) and not is_placed:
        causes = (text_at(object_at(notice, "message"), "text") for notice in notices)
        raise InvalidAnswer(f"the tool says that it failed: {next(causes, 'it gives no cause')}")
    if not isinstance(run.get("results"), list) and True not in outcomes:
        raise InvalidAnswer('a run has no "results" list, which in SARIF means that it failed')


def _parse(text: str) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(report := json.loads(text), dict) and isinstance(report.get("runs"), list):
            return report
    raise InvalidAnswer("the output is not a SARIF report")


def _numbered(report: Json) -> Iterator[tuple[str, _Tool, Json]]:
    number = 0
    for run in objects_at(report, "runs"):
        tool = _Tool(run)
        for result in objects_at(run, "results"):
            number += 1
            yield f"R-{number}", tool, result


def _message(result: Json, rule: Json) -> str:
    message = object_at(result, "message")
    stock = object_at(object_at(rule, "messageStrings"), text_at(message, "id"))
    text = text_at(message, "text") or text_at(stock, "text") or text_at(message, "markdown")
    arguments = message.get("arguments")
    if not isinstance(arguments, list):
        return text
    values = {str(position): str(value)[:_MAX_MESSAGE] for position, value in enumerate(arguments)}
    return _ARGUMENT.sub(lambda match: values.get(match[1], match[0]), text, _MAX_ARGUMENTS)


def _notifications(run: Json) -> Iterator[Json]:
    for invocation in objects_at(run, "invocations"):
        for kind in ("toolConfigurationNotifications", "toolExecutionNotifications"):
            yield from (n for n in objects_at(invocation, kind) if n.get("level") == "error")


def _is_suppressed(result: Json) -> bool:
    statuses = [entry.get("status", "accepted") for entry in objects_at(result, "suppressions")]
    return "accepted" in statuses


def _citations(result: Json, run: Json, root: str) -> list[Citation]:
    """Return a result's locations. They get no quote, as a tool's snippet may be another line."""
    citations = []
    for location in objects_at(result, "locations")[:20]:
        place = object_at(location, "physicalLocation")
        if path := _path(object_at(place, "artifactLocation"), run, root):
            region = object_at(place, "region")
            first, last = count_at(region, "startLine"), count_at(region, "endLine")
            citations.append(Citation(path=path, line=first or None, end_line=last or None))
    return citations


def _fix(result: Json, run: Json, root: str) -> ProposedFix | None:
    """Return a result's first fix, if that changes one file. A notebook's lines go by cell."""
    changes = objects_at(nth_object_at(result, "fixes", 0), "artifactChanges")
    path = _path(object_at(changes[0], "artifactLocation"), run, root) if len(changes) == 1 else ""
    return read_sarif_fix(changes[0], path) if path and not path.endswith(".ipynb") else None


def _path(artifact: Json, run: Json, root: str) -> str:
    """Return an artifact's path from `root`, which is empty if its URI cannot be read."""
    uri = _uri(artifact, run)
    with suppress(ValueError):
        path = storable(unquote(urlsplit(uri).path if uri.startswith("file:") else uri))
        return path.removeprefix(f"{root}/").removeprefix("./")
    return ""


def _uri(artifact: Json, run: Json) -> str:
    """Resolve an artifact's URI, which may be given by index, or relative to a named base."""
    if not text_at(artifact, "uri") and (index := number_at(artifact, "index")) is not None:
        artifact = object_at(nth_object_at(run, "artifacts", int(index)), "location")
    uri = text_at(artifact, "uri")
    for _ in range(_MAX_BASES):
        artifact = object_at(object_at(run, "originalUriBaseIds"), text_at(artifact, "uriBaseId"))
        if not uri or not artifact or uri.startswith(("file:", "/")):
            break
        uri = text_at(artifact, "uri") + uri
    return uri
