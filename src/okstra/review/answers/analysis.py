"""Reads a worker's findings from its answer. It tolerates loose formatting, but never guesses."""

import itertools
import re

from okstra.contracts.findings import (
    LONGEST_TITLE,
    Analysis,
    Basis,
    Citation,
    ReportedFinding,
    Reproduction,
)
from okstra.review.answers.severities import read_severity, severity_in_version_1, severity_of
from okstra.review.answers.suggestions import read_suggestion
from okstra.util.errors import InvalidAnswer
from okstra.util.loose_json import Json, as_list
from okstra.util.text import cut_at_word, quoted
from okstra.workflow.answers import MAX_PATH, MAX_TEXT, is_placeholder, storable
from okstra.workflow.embedded_json import Broken, refuse_broken, whole_and_broken_objects
from okstra.workflow.thinking import without_thinking

MAX_FINDINGS = 5_000
MAX_CITATIONS = MAX_TICKETS = 50
MAX_LABEL, MAX_SUMMARY = 100, 1_000

_FINDINGS_KEY = re.compile(r'"findings"\s*+:')
_SUMMARY_VALUE = re.compile(r'"summary"\s*+:\s*+"([^"]*+)')
_LINES = r"L?(\d{1,9})(?:\s?[-\u2013~]\s?L?(\d{1,9}))?"
_LINE_RANGE = re.compile(rf"(?:lines? )?{_LINES}(?!\d)", re.IGNORECASE)
_PATH_AND_LINES = re.compile(rf"(.+?)(?::|#|,? \(?lines? ){_LINES}(?::\d++)?(?:\W.*)?")
_BEGINS_A_FINDING = re.compile(  # Unless its summary is a placeholder, as in the template.
    r'"findings"\s*+:\s*+\[\s*+\{\s*+"(?!(?:id"[^,]{0,100}+,\s*+")?summary"\s*+:\s*+"[<.…])'
)
_SEVERITY_VALUE = re.compile(r'"(?:severity|priority)"\s*+:\s*+"([^"]{1,100}+)"', re.IGNORECASE)
_MEANT_FOR_FINDINGS = re.compile(
    r"(?<!non)(?<!non[-_])(?:finding|issue|defect|bug|problem|vulnerabilit|concern|blocker)",
    re.IGNORECASE,
)
_MEANT_FOR_NO_DEFECT = re.compile(
    r"debug|ruled.?out|checked|(?<!un)(?:resolved|fixed)|dismissed|rejected", re.IGNORECASE
)
_OBSERVED = re.compile(r"[*`\s]*observed\b(?!\s*(?:or\b|[/|?]))", re.IGNORECASE)
_ADMITS_FAILURE = ("error", "errors", "blocked")
_DENIALS = ("", "none", "no", "false", "null", "n/a")


def read_analysis(text: str, *, strict: bool = True, has_shell: bool = False) -> Analysis:
    """Read a worker's findings, or raise `InvalidAnswer`.

    `strict=False` is for a run of workflow version 1, which keeps the rules that it began with:
    it knows fewer severities, and accepts answers that are now asked for again. Only the findings
    of a worker that `has_shell` get a basis, since no other can have observed anything.
    """
    try:
        answer = _find_answer_object(text)
    except InvalidAnswer:
        if strict:
            raise
        answer = _find_answer_object(text, skip_thinking=False)
    if strict:
        _refuse_misplaced_findings(answer, text)
    entries = answer["findings"] or []
    if len(entries) > MAX_FINDINGS:
        raise InvalidAnswer(f"found {len(entries):,} findings, expected at most {MAX_FINDINGS:,}")
    findings = [
        _finding(entry, f"findings[{index}]", strict=strict) for index, entry in enumerate(entries)
    ]
    _fill_in_ids(findings)
    for finding, entry in zip(findings, entries, strict=True) if has_shell else ():
        finding.basis = _basis(entry)
    return Analysis(summary=_shortened(_prose(answer.get("summary"))), findings=findings)


# Choosing the answer


def _find_answer_object(text: str, *, skip_thinking: bool = True) -> Json:
    objects, broken = whole_and_broken_objects(text, skip_thinking=skip_thinking)
    # A broken answer is refused even beside a whole one, because it may be the correction.
    refuse_broken(filter(_looks_like_answer, broken))
    shaped = [found for found in objects if isinstance(found.get("findings", 0), list | None)]
    answers = [found for found in shaped if not _is_template(found)]
    if not answers:
        refuse_broken(broken)
        raise InvalidAnswer(_why_no_answer(text, objects, echoed=bool(shaped)))
    if any(other != answers[0] for other in answers[1:]):
        raise InvalidAnswer('found different JSON objects with "findings", expected exactly one')
    return answers[0]


def _refuse_misplaced_findings(answer: Json, text: str) -> None:
    """Only the "findings" list is read, so a defect that is reported elsewhere would be lost."""
    for key, value in answer.items():
        if key != "findings" and _holds_findings(key, value):
            raise InvalidAnswer(f'found findings under {quoted(key)}, expected all in "findings"')
    if answer["findings"]:
        return
    if key := next((key for key in _ADMITS_FAILURE if _is_affirmed(answer.get(key))), ""):
        cause = quoted(_prose(answer[key])[:200], 200)
        raise InvalidAnswer(f'"findings" is empty, but the answer has {quoted(key)}: {cause}')
    rest = without_thinking(text)
    if _BEGINS_A_FINDING.search(rest) or any(map(read_severity, _SEVERITY_VALUE.findall(rest))):
        raise InvalidAnswer(
            '"findings" is empty, but there is a finding outside it; '
            'give one JSON object, with every finding in its "findings" list'
        )


def _is_affirmed(value: object) -> bool:
    return value.strip(" .").lower() not in _DENIALS if isinstance(value, str) else bool(value)


def _holds_findings(key: str, value: object) -> bool:
    has_findings_name = _MEANT_FOR_FINDINGS.search(key) and not _MEANT_FOR_NO_DEFECT.search(key)
    if isinstance(value, list) and value and has_findings_name:
        return True
    members = (member for member in as_list(value) if isinstance(member, dict))
    return any(isinstance(member.get("severity"), str) for member in members)


def _looks_like_answer(broken: Broken) -> bool:
    """Whether broken JSON was meant as the answer, not as a sketch like `{"findings": [...]}`."""
    summaries = _SUMMARY_VALUE.findall(broken.source)
    return bool(_FINDINGS_KEY.search(broken.source)) and not all(map(is_placeholder, summaries))


def _is_template(answer: Json) -> bool:
    parts = answer["findings"] or [answer]
    summaries = (part.get("summary") if isinstance(part, dict) else part for part in parts)
    return all(isinstance(summary, str) and is_placeholder(summary) for summary in summaries)


def _why_no_answer(text: str, objects: list[Json], *, echoed: bool) -> str:
    if echoed:
        return "the answer repeats the template, with its placeholders not filled in"
    if not objects and without_thinking(text) != text:
        return 'found no JSON object after the thinking, expected one with a "findings" list'
    if objects:
        return 'no top-level JSON object has a "findings" list; with no finding, write []'
    return 'found no JSON object, expected one with a "findings" list'


# Reading its fields


def _finding(entry: object, where: str, *, strict: bool) -> ReportedFinding:
    if not isinstance(entry, dict):
        raise InvalidAnswer(f'{where} is not an object with a "summary"')
    summary = entry.get("summary")
    if not isinstance(summary, str) or not (summary := _line(summary, MAX_SUMMARY)):
        raise InvalidAnswer(f'{where} has no "summary", or one that is empty or not a string')
    if is_placeholder(summary):
        raise InvalidAnswer(f'the "summary" of {where} is the placeholder {quoted(summary)}')
    # Some models put the place on the finding itself.
    places = as_list(_first(entry, "citations", "citation", "locations", "location") or entry)
    evidence = _prose(_first(entry, "evidence", "description", "details", "explanation"))
    tickets = as_list(_first(entry, "ticketIds", "ticket_ids"))[:MAX_TICKETS]
    return ReportedFinding(
        id=_label(entry.get("id")),
        summary=summary,
        category=_label(entry.get("category")).lower() or "bug",
        severity=severity_of(entry, where) if strict else severity_in_version_1(entry),
        evidence=_evidence_noting_cuts(evidence, entry["summary"], len(places)),
        citations=list(filter(None, map(_citation, places[:MAX_CITATIONS]))),
        ticket_ids=list(filter(None, map(_label, tickets))),
        reproduction=_reproduction(entry.get("reproduction")),
        title=_title(entry.get("title")) if strict else None,
        proposed_fix=read_suggestion(entry.get("suggestion")) if strict else None,
    )


def _title(value: object) -> str | None:
    title = cut_at_word(_text(value), LONGEST_TITLE) if isinstance(value, str) else ""
    return None if is_placeholder(_text(value)) or not title.strip("…") else title


def _basis(entry: Json) -> Basis:
    """Only a finding that says so plainly counts as observed, which is the stronger claim."""
    is_observed = entry.get("observed") is True or _OBSERVED.match(_label(entry.get("basis")))
    return "observed" if is_observed else "reasoned"


def _evidence_noting_cuts(evidence: str, summary: str, citations: int) -> str:
    """Return the evidence, with a note for each part of the finding that was too long.

    An oversized finding is cut and not refused, because a refusal could lose it.
    """
    parts = [_shortened(evidence)]
    if len(summary := _text(summary)) > MAX_SUMMARY:
        parts.insert(0, _shortened(summary))
    if citations > MAX_CITATIONS:
        parts.append(f"[okstra checked the first {MAX_CITATIONS} of {citations:,} citations.]")
    return "\n\n".join(filter(None, parts))


def _shortened(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    return f"{text[:MAX_TEXT]}… [okstra cut this here. The worker's answer has the rest.]"


def _fill_in_ids(findings: list[ReportedFinding]) -> None:
    given = {finding.id for finding in findings}
    unused = (f"F-{number}" for number in itertools.count(1) if f"F-{number}" not in given)
    taken = {""}
    for finding in findings:
        if finding.id in taken:
            finding.id = next(unused)
        taken.add(finding.id)


def _citation(entry: object) -> Citation | None:
    fields = entry if isinstance(entry, dict) else {"path": entry}
    named = _first(fields, "path", "file", "filePath", "file_path", "filename")
    path = _text(named, MAX_PATH).strip("`") if isinstance(named, str) else ""
    if not path or is_placeholder(path) or "\n" in path:
        return None
    line, end_line = _line_range(_first(fields, "line", "lines", "startLine", "start_line"))
    if suffixed := _PATH_AND_LINES.fullmatch(path):
        path = suffixed[1]
        if not line:
            line, end_line = int(suffixed[2]), int(suffixed[3] or 0)
    end_line = _line_range(_first(fields, "endLine", "end_line"))[0] or end_line
    # A citation with no quote holds if its line exists, so none is dropped, not even `<div>`.
    parts = as_list(_first(fields, "quote", "snippet", "excerpt"))
    quote = "\n".join(map(_text, parts))[:MAX_TEXT]
    return Citation(
        path=path,
        line=line or None,
        end_line=end_line if 0 < line < end_line else None,
        quote=quote or None,
    )


def _line_range(value: object) -> tuple[int, int]:
    """The first and last line of 41, "41", "41-45" or [41, 45], with 0 for "not given"."""
    match = _LINE_RANGE.match("-".join(map(_label, as_list(value)[:2])))
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def _reproduction(value: object) -> Reproduction | None:
    if not isinstance(value, dict):
        return None
    command, expect = value.get("command"), _text(_first(value, "expect", "expected"), MAX_TEXT)
    # A command is run, so it is taken whole or not at all.
    if not isinstance(command, str) or len(command) > MAX_TEXT or storable(command) != command:
        return None
    if not all(part.strip() and not is_placeholder(part) for part in (command, expect)):
        return None
    return Reproduction(command=command, expect=expect)


def _first(fields: Json, *keys: str) -> object:
    return next((fields[key] for key in keys if fields.get(key)), None)


def _text(value: object, limit: int | None = None) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return ""
    return storable(str(value)).replace("\r\n", "\n").strip()[:limit]


def _line(value: object, limit: int) -> str:
    return " ".join(_text(value, limit).split())


def _label(value: object) -> str:
    label = _line(value, MAX_LABEL)
    return "" if is_placeholder(label) else label


def _prose(value: object) -> str:
    """Join text that may have come as a list of remarks, or as a list of flat objects."""
    remarks = (
        ", ".join(f"{storable(key)}: {_joined(part)}" for key, part in remark.items())
        if isinstance(remark, dict)
        else _joined(remark)
        for remark in as_list(value)
    )
    prose = "\n".join(filter(None, remarks))
    return "" if is_placeholder(prose) else prose


def _joined(value: object) -> str:
    return "; ".join(filter(None, map(_text, as_list(value))))
