"""Reads the fix that a worker proposes for a finding. A bad one is kept, to be reported as that."""

import re

from okstra.contracts.findings import Edit, ProposedFix
from okstra.util.loose_json import Json, count_at, object_at, objects_at
from okstra.workflow.answers import MAX_PATH, MAX_TEXT, is_placeholder, storable

_FENCED = re.compile(r"\s*(`{3,})[\w+-]*\n(.*?)\n?(?<![ \t])[ \t]*+(?<!`)\1\s*", re.DOTALL)
_ADVICE = re.compile(
    r"""
      [A-Z][a-z]+\ [a-z`].*(?<![;{},:])  # It starts as a sentence does,
    | .*[^.][.\u3002]                    # or it ends as one,
    | [^\W_]+(?:,?\ [^\W_]+){3,}         # or it is nothing but words.
    """,
    re.VERBOSE | re.DOTALL,
)
_MAX_EDITS = 50


def read_suggestion(value: object) -> ProposedFix | None:
    """Read a model's `suggestion`: an object, or just the text to put in place of what it cites."""
    if isinstance(value, dict):
        return _from_object(value) if any(value.values()) else None
    if not value or (isinstance(value, str) and _says_nothing(value)):
        return None
    text = _code(value)
    is_fenced = isinstance(value, str) and _FENCED.fullmatch(value)
    # Models also use this key for advice in words, which must never take the place of code.
    is_advice = text and not is_fenced and _ADVICE.fullmatch(text.strip())
    return ProposedFix(replacement=None if is_advice else text)


def _says_nothing(text: str) -> bool:
    return text.strip().lower() in ("", "none", "null", "n/a") or is_placeholder(text)


def _from_object(fields: Json) -> ProposedFix | None:
    def given(*keys: str) -> object:
        return next((fields[key] for key in keys if fields.get(key) is not None), None)

    path, quoted = given("path", "file"), given("original", "old", "before")
    proposed = given("replacement", "new", "after", "lines", "code")
    if (isinstance(path, str) and is_placeholder(path)) or (not quoted and proposed in ("", [])):
        return None  # The worker has left the template as it was, or emptied it.
    original = _code(quoted)
    return ProposedFix(
        path=storable(path)[:MAX_PATH] if isinstance(path, str) else None,
        line=_line_number(given("line", "startLine", "start_line")),
        end_line=_line_number(given("endLine", "end_line")),
        original=original,
        replacement=_code(proposed) if quoted is None or original is not None else None,
    )


def _line_number(value: object) -> int | None:
    match = re.match(r"\d{1,9}", str(value)) if isinstance(value, int | str) else None
    return int(match[0]) or None if match else None


def _code(value: object) -> str | None:
    """Lines of code, given as a text or as a list. They are taken whole or not at all."""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "".join(line if line.endswith("\n") else f"{line}\n" for line in value)
    if not isinstance(value, str) or len(value) > MAX_TEXT or storable(value) != value:
        return None
    text = value.replace("\r\n", "\n")
    return fenced[2] if (fenced := _FENCED.fullmatch(text)) else text


def read_sarif_fix(change: Json, path: str) -> ProposedFix | None:
    """Read one `artifactChange` of a SARIF fix. It is None unless it goes by lines and columns."""
    edits = []
    for replacement in objects_at(change, "replacements")[: _MAX_EDITS + 1]:
        region = object_at(replacement, "deletedRegion")
        line, end_column = count_at(region, "startLine"), count_at(region, "endColumn")
        text = object_at(replacement, "insertedContent").get("text", "")
        if not (line and end_column and isinstance(text, str) and storable(text) == text):
            return None
        edits.append(
            Edit(
                line=line,
                column=count_at(region, "startColumn") or 1,
                end_line=max(line, count_at(region, "endLine") or 0),
                end_column=end_column,
                text=text.replace("\r\n", "\n"),
            )
        )
    is_small = len(edits) <= _MAX_EDITS and sum(len(edit.text) for edit in edits) <= MAX_TEXT
    return ProposedFix(path=path, edits=edits) if edits and is_small else None
