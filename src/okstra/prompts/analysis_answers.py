"""Reading a worker's findings: lenient about form, and never guessing at content."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from okstra.contracts.findings import Analysis, Citation, ReportedFinding, Reproduction, Severity
from okstra.rules.text import quoted

JsonObject = dict[str, Any]

MAX_FINDINGS = 5_000
MAX_OBJECTS = 10_000
"""At the top level of one answer. A flood of tiny ones would take seconds to parse."""
MAX_CITATIONS = MAX_TICKETS = 50
MAX_LABEL, MAX_SUMMARY, MAX_PATH, MAX_TEXT = 100, 1_000, 1_000, 10_000

# Repeats are possessive (`*+`), so that no answer can make a pattern backtrack.
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_OPENING = re.compile(r'\{\s*+"')
_TOKEN = re.compile(
    rf"(?:[\s,:\d.eE+-]++|true|false|null|NaN)*+(?P<token>[\[\]{{}}]|{_STRING})?", re.DOTALL
)
_STRING_OR_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])", re.DOTALL)
_ESCAPE_OR_BACKSLASH = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')
_MEMBER_FOLLOWS = re.compile(r'(?:\[|\}\s*+,|"\s*+:)\s*+\Z')
_FINDINGS_KEY = re.compile(r'"findings"\s*+:')
_SUMMARY_VALUE = re.compile(r'"summary"\s*+:\s*+"([^"]*+)')

_PLACEHOLDER = re.compile(r"<[^<>]*+>|[.…]++")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_LINES = r"L?(\d{1,9})(?:\s?[-\u2013~]\s?L?(\d{1,9}))?"
_LINE_RANGE = re.compile(rf"(?:lines? )?{_LINES}(?!\d)", re.IGNORECASE)
_PATH_AND_LINES = re.compile(rf"(.+?)(?::|#|,? \(?lines? ){_LINES}(?::\d++)?(?:\W.*)?")

_SEVERITY_BY_WORD: dict[str, Severity] = {
    "critical": "critical",
    "blocker": "critical",
    "high": "high",
    "major": "high",
    "low": "low",
    "minor": "low",
    "info": "low",
    "nit": "low",
}


class InvalidAnswer(Exception):
    """The text says what was wrong, and is quoted to the model when it tries again."""


def read_analysis(text: str) -> Analysis:
    answer = _the_answer(text)
    entries = answer["findings"] or []
    if len(entries) > MAX_FINDINGS:
        raise InvalidAnswer(f"found {len(entries):,} findings, expected at most {MAX_FINDINGS:,}")
    findings = [_finding(entry, f"findings[{index}]") for index, entry in enumerate(entries)]
    _fill_in_ids(findings)
    return Analysis(summary=_prose(answer.get("summary")), findings=findings)


def json_objects(text: str) -> list[JsonObject]:
    """The top-level JSON objects in `text`, be they bare, fenced or amid prose.

    The parts of a broken object are not among them, nor is `{}`, which is common in prose.
    """
    return [
        found for found in itertools.islice(_scan(text), MAX_OBJECTS) if isinstance(found, dict)
    ]


def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(text.strip()))


def storable(text: str) -> str:
    """Without NULs and lone surrogates, which no file or argument can hold."""
    return _UNSTORABLE.sub("", text)


# Finding the objects


@dataclass(frozen=True, slots=True)
class Broken:
    """Text that began as a JSON object."""

    source: str
    fault: str

    @property
    def was_an_answer(self) -> bool:
        """As opposed to a sketch of the format, such as `{"findings": [...]}`."""
        summaries = _SUMMARY_VALUE.findall(self.source)
        return bool(_FINDINGS_KEY.search(self.source)) and not all(map(is_placeholder, summaries))


def whole_and_broken_objects(text: str) -> tuple[list[JsonObject], list[Broken]]:
    scanned = list(itertools.islice(_scan(text), MAX_OBJECTS))
    if len(scanned) == MAX_OBJECTS:
        raise InvalidAnswer("found thousands of JSON objects, expected exactly one")
    objects = [found for found in scanned if isinstance(found, dict)]
    return objects, [found for found in scanned if isinstance(found, Broken)]


def _scan(text: str) -> Iterator[JsonObject | Broken]:
    # `raw_decode` at each brace would be quadratic: its errors count lines from the text's start.
    position, amid_debris = 0, False
    while opening := _OPENING.search(text, position):
        start = opening.start()
        is_member = amid_debris and _MEMBER_FOLLOWS.search(text, max(0, start - 200), start)
        end, position, closed = _extent(text, start)
        if not is_member:
            amid_debris = not closed
            yield _parsed(text[start:end]) if closed else _unclosed(text, start, end)


def _extent(text: str, start: int) -> tuple[int, int, bool]:
    """Where the JSON at `start` ends, where to search on, and whether its brackets closed."""
    depth, last = 0, start
    for match in _TOKEN.finditer(text, start):
        if not (token := match["token"]):
            break
        last = match.start("token")
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        if not depth:
            return match.end(), match.end(), True
    # After a stray quote in prose, the last "string" may have swallowed the answer's first brace.
    return match.end(), max(last, start + 1), False


def _unclosed(text: str, start: int, end: int) -> Broken:
    following = text[end : end + 40]
    if following[:1] in ("", '"') or following.startswith("```"):
        return Broken(text[start:end], "is cut off before its closing brace")
    near = quoted(text[max(start, end - 30) : end] + following, 100)
    return Broken(text[start:end], f"is not valid JSON near {near}")


def _parsed(source: str) -> JsonObject | Broken:
    with suppress(ValueError, RecursionError, InvalidAnswer):
        return dict(_DECODER.decode(source))  # Most need no mending, which is slow.
    # Two slips have only one reading: a trailing comma, and a backslash that escapes nothing.
    mended = _STRING_OR_TRAILING_COMMA.sub(lambda match: match[1] or "", source)
    mended = _ESCAPE_OR_BACKSLASH.sub(lambda match: match[1] or "\\\\", mended)
    try:
        parsed: JsonObject = _DECODER.decode(mended)
    except json.JSONDecodeError as error:
        near = quoted(mended[max(0, error.pos - 30) : error.pos + 40], 100)
        return Broken(source, f"is not valid JSON near {near}: {error.msg}")
    except InvalidAnswer as error:
        return Broken(source, str(error))
    except (RecursionError, ValueError):
        return Broken(source, "is nested too deeply, or has too long a number")
    return parsed


def _without_rival_keys(pairs: list[tuple[str, Any]]) -> JsonObject:
    members: JsonObject = {}
    for key, value in pairs:
        if members.setdefault(key, value) is not value and members[key] != value:
            raise InvalidAnswer(f"gives {quoted(key)} twice, with different values")
    return members


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_rival_keys)


# Choosing the answer


def _the_answer(text: str) -> JsonObject:
    objects, broken = whole_and_broken_objects(text)
    # Even beside a whole answer: the broken one may be its correction.
    if failed := next((found for found in broken if found.was_an_answer), None):
        raise InvalidAnswer(f"the JSON object {failed.fault}")

    shaped = [found for found in objects if isinstance(found.get("findings", 0), list | None)]
    answers = [found for found in shaped if not _is_template(found)]
    if not answers:
        raise InvalidAnswer(_why_no_answer(objects, broken, echoed=bool(shaped)))
    if any(other != answers[0] for other in answers[1:]):
        raise InvalidAnswer('found different JSON objects with "findings", expected exactly one')
    return answers[0]


def _is_template(answer: JsonObject) -> bool:
    parts = answer["findings"] or [answer]
    summaries = (part.get("summary") if isinstance(part, dict) else part for part in parts)
    return all(isinstance(summary, str) and is_placeholder(summary) for summary in summaries)


def _why_no_answer(objects: list[JsonObject], broken: list[Broken], *, echoed: bool) -> str:
    if broken:
        return f"the JSON object {max(broken, key=lambda found: len(found.source)).fault}"
    if echoed:
        return "the answer repeats the template, with its placeholders not filled in"
    if objects:
        return 'no top-level JSON object has a "findings" list; with no finding, write []'
    return 'found no JSON object, expected one with a "findings" list'


# Reading its fields


def _finding(entry: object, where: str) -> ReportedFinding:
    if not isinstance(entry, dict):
        raise InvalidAnswer(f'{where} is not an object with a "summary"')
    summary = entry.get("summary")
    if not isinstance(summary, str) or not (summary := _line(summary, MAX_SUMMARY)):
        raise InvalidAnswer(f'{where} has no "summary", or one that is empty or not a string')
    if is_placeholder(summary):
        raise InvalidAnswer(f'the "summary" of {where} is the placeholder {quoted(summary)}')
    # Some models put the place on the finding itself.
    places = _listed(_first(entry, "citations", "citation", "location") or entry)
    tickets = _listed(_first(entry, "ticketIds", "ticket_ids"))[:MAX_TICKETS]
    return ReportedFinding(
        id=_label(entry.get("id")),
        summary=summary,
        category=_label(entry.get("category")).lower() or "bug",
        severity=_SEVERITY_BY_WORD.get(_label(entry.get("severity")).lower(), "medium"),
        evidence=_prose(entry.get("evidence")),
        citations=list(filter(None, map(_citation, places[:MAX_CITATIONS]))),
        ticket_ids=list(filter(None, map(_label, tickets))),
        reproduction=_reproduction(entry.get("reproduction")),
    )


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
    quote = "\n".join(_text(part, MAX_TEXT) for part in _listed(fields.get("quote")))[:MAX_TEXT]
    return Citation(
        path=path,
        line=line or None,
        end_line=end_line if 0 < line < end_line else None,
        quote=None if is_placeholder(quote) else quote or None,
    )


def _line_range(value: object) -> tuple[int, int]:
    """The first and last line of 41, "41", "41-45" or [41, 45], with 0 for "not given"."""
    match = _LINE_RANGE.match("-".join(map(_label, _listed(value)[:2])))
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


def _first(fields: JsonObject, *keys: str) -> object:
    return next((fields[key] for key in keys if fields.get(key)), None)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value: object, limit: int) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return ""
    return storable(str(value)).replace("\r\n", "\n").strip()[:limit]


def _line(value: object, limit: int) -> str:
    return " ".join(_text(value, limit).split())


def _label(value: object) -> str:
    label = _line(value, MAX_LABEL)
    return "" if is_placeholder(label) else label


def _prose(value: object) -> str:
    """Text that may have come as a list of remarks, or of flat objects."""
    remarks = (
        ", ".join(f"{storable(key)}: {_text(part, MAX_TEXT)}" for key, part in remark.items())
        if isinstance(remark, dict)
        else _text(remark, MAX_TEXT)
        for remark in _listed(value)
    )
    prose = "\n".join(filter(None, remarks))[:MAX_TEXT]
    return "" if is_placeholder(prose) else prose
