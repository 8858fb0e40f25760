"""Reads and writes the two values that people edit at the top of a plan's Markdown.

It uses no YAML library, which would turn the option `no` into a boolean, refuse `A: cache`, and
lose comments.
"""

import io
import json
import re
from contextlib import suppress
from difflib import SequenceMatcher
from typing import NamedTuple

from okstra.util.errors import BadInput
from okstra.util.text import quoted

MAX_LINES = 1_000

_APPROVED, _OPTION = "approved", "implementation-option"
_NOTHING = frozenset({"", "~", "null"})
_TRUTH = {
    **dict.fromkeys(("true", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0"), False),
}

_QUOTE = "[\"'`\u2018-\u201f«»]"
_OPENING = re.compile(r"[\s\ufeff]*+-{3,}+[^\S\r\n]*+(?:\r\n?|\n|\Z)")
_CLOSING = re.compile(r"(?:-{3,}+|\.{3})\s*+")
_ENTRY = re.compile(rf"\s*+{_QUOTE}?(?P<key>\w[^:\uff1a]*+)[:\uff1a]")
_COMMENT = r"(?P<comment>\s++#.*+)?"
_QUOTED_VALUES = (
    re.compile(rf'"(?P<escaped>(?:[^"\\]++|\\.)*+)"{_COMMENT}'),
    re.compile(rf"'(?P<doubled>(?:[^']++|'')*+)'{_COMMENT}"),
    re.compile(rf"{_QUOTE}(?P<plain>.*?){_QUOTE}{_COMMENT}"),
)
_COMMENT_START = re.compile(r"(?<!\s)\s++#")
_NEEDS_NO_QUOTES = re.compile(r"[^\W\d][\w-]*+(?: [\w-]++)*+")


class FrontMatter(NamedTuple):
    """The user's decision on a plan: whether it is approved, and for which option."""

    approved: bool = False
    option: str | None = None


def read_front_matter(text: str, name: str) -> FrontMatter:
    """Read the two values. A missing key or block approves nothing. `name` is used in errors."""
    values = {entry.key: entry.value for entry in _split(text, name).entries}
    return FrontMatter(values.get(_APPROVED) == "true", values.get(_OPTION) or None)


def body_of(text: str, name: str) -> str:
    parts = _split(text, name)
    return "".join(parts.lines[parts.closing + 1 :])


def with_front_matter(text: str, name: str, values: FrontMatter) -> str:
    """Return `text` with these two values set, and with everything else unchanged."""
    if not _OPENING.match(text):
        text = "---\n---\n" + text.removeprefix("\ufeff")
    lines, closing, entries = _split(text, name)
    written = {_APPROVED: json.dumps(values.approved), _OPTION: _as_yaml(values.option)}
    for entry in entries:
        line = f"{entry.lead} {written[entry.key]}".rstrip() + entry.comment
        lines[entry.place] = line + _ending(lines[entry.place])
    absent = [key for key in written if all(entry.key != key for entry in entries)]
    ending = _ending(lines[closing - 1])
    lines[closing:closing] = [f"{key}: {written[key]}".rstrip() + ending for key in absent]
    return "".join(lines)


class _Entry(NamedTuple):
    """A line of the front matter that sets one of the two keys."""

    place: int
    key: str
    lead: str
    """The line as far as its colon."""
    value: str
    comment: str


class _Parts(NamedTuple):
    lines: list[str]
    closing: int
    """The index of the block's last line, or -1 without a block."""
    entries: list[_Entry]


def _split(text: str, name: str) -> _Parts:
    lines = io.StringIO(text, newline="").readlines()
    if not (opening := _OPENING.match(text)):
        return _Parts(lines, -1, [])
    start = len(io.StringIO(opening[0], newline="").readlines())
    within_reach = enumerate(lines[start : start + MAX_LINES], start)
    closing = next((place for place, line in within_reach if _CLOSING.fullmatch(line)), None)
    if closing is None:
        advice = f"close it with --- within {MAX_LINES:,} lines"
        raise BadInput(f"{name}, line {start}: this front matter never ends; {advice}")
    entries = _entries(lines, range(start, closing), name)
    _refuse_conflicts(entries, name)
    return _Parts(lines, closing, entries)


def _entries(lines: list[str], block: range, name: str) -> list[_Entry]:
    entries: list[_Entry] = []
    in_other_key = False  # The value of a key of the user's own may go on over several lines.
    nested_beyond: int | None = None
    for place in block:
        line, where = lines[place].rstrip(), f"{name}, line {place + 1}"
        text = line.lstrip()
        indent = len(line) - len(text)
        if not text or text[0] == "#" or (nested_beyond is not None and indent > nested_beyond):
            continue
        if not (match := _ENTRY.match(line)):
            if in_other_key and (indent or text[0] in "-]}"):
                continue
            raise BadInput(
                f'{where}: found {quoted(text)}, expected "key: value", '
                "or the --- that closes the front matter"
            )
        value, comment = _value(line[match.end() :])
        key = _our_key(match["key"], value, where)
        in_other_key = key is None
        nested_beyond = indent if in_other_key and value[:1] in ("", "|", ">") else None
        if key:
            value = _truth(value, where) if key == _APPROVED else value
            entries.append(_Entry(place, key, match[0], value, comment))
    return entries


def _our_key(typed: str, value: str, where: str) -> str | None:
    letters = "".join(filter(str.isalnum, typed[:100].casefold()))
    # "approver: Kim" and "approved-by: Kim" are the user's own keys. "approve: yes" is a slip.
    for key, likeness in ((_APPROVED, 0.75 if value.casefold() in _TRUTH else 1), (_OPTION, 0.87)):
        ours = key.replace("-", "")
        if letters == ours:
            return key
        is_close = SequenceMatcher(None, letters, ours).ratio() >= likeness
        if (is_close and len(letters) <= len(ours) + 1) or key.endswith(f"-{letters}"):
            raise BadInput(f'{where}: unknown key {quoted(typed)}. Did you mean "{key}"?')
    return None


def _value(rest: str) -> tuple[str, str]:
    """Split what follows a colon into its value and its comment."""
    for pattern in _QUOTED_VALUES:
        if match := pattern.fullmatch(rest.lstrip()):
            return _unquoted(match), match["comment"] or ""
    end = comment.start() if (comment := _COMMENT_START.search(rest)) else len(rest)
    value = rest[:end].strip()
    return "" if value in _NOTHING else value, rest[end:]


def _unquoted(match: re.Match[str]) -> str:
    if "escaped" in match.re.groupindex:
        with suppress(ValueError):  # Also from half of a surrogate pair, which no file can hold.
            return str(json.loads(f'"{match[1]}"', strict=False)).encode().decode()
    return match[1].replace("''", "'") if "doubled" in match.re.groupindex else match[1]


def _truth(value: str, where: str) -> str:
    truth = _TRUTH.get(value.strip().casefold() or "false")
    if truth is None:
        raise BadInput(f"{where}: {_APPROVED} is {quoted(value)}, expected true or false")
    return json.dumps(truth)


def _refuse_conflicts(entries: list[_Entry], name: str) -> None:
    first: dict[str, _Entry] = {}
    for entry in entries:
        if (earlier := first.setdefault(entry.key, entry)).value != entry.value:
            raise BadInput(
                f"{name}, line {entry.place + 1}: {entry.key} is {quoted(entry.value)} here, and "
                f"{quoted(earlier.value)} on line {earlier.place + 1}; keep one"
            )


def _as_yaml(option: str | None) -> str:
    if not option:
        return ""
    is_plain = _NEEDS_NO_QUOTES.fullmatch(option) and option.casefold() not in {*_TRUTH, *_NOTHING}
    return option if is_plain else json.dumps(option, ensure_ascii=False)


def _ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]
