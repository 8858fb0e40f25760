"""Fits a fix that a worker proposes to the lines of the reviewed file, or says why it cannot."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from okstra.contracts.findings import Edit, ProposedFix
from okstra.contracts.report import SuggestionFault
from okstra.util.text import spelled_out

NEAR_LINES = 5
"""How far from the line that a worker names its quote may be."""
MOST_LINES = 100
"""A longer change is work for `okstra fix`, and nothing to take in at a glance."""


class LineReplacement(NamedTuple):
    """Whole lines of a file, from the line numbered `start`, and the lines to put there."""

    start: int
    old: list[str]
    new: list[str]


def fit(fix: ProposedFix, lines: Sequence[str], cited: range) -> LineReplacement | SuggestionFault:
    """Find what `fix` replaces among a file's `lines`, which have no line ends.

    `cited` has the numbers of the lines that the finding cites there, if its citation holds.
    """
    new = _split(fix.replacement or "")
    if fix.edits:
        found = _edited(fix.edits, lines)
    elif fix.original is None:
        found = _in_place_of_cited(fix, new, lines, cited)
    else:
        near = fix.line or (cited.start if cited else None)
        found = _in_place_of(_split(fix.original), new, lines, fix.line, near)
    return found if isinstance(found, str) else _fault_of(found) or found


def _fault_of(found: LineReplacement) -> SuggestionFault | None:
    old, new = found.old, found.new
    if max(len(old), len(new)) > MOST_LINES:
        return "malformed"
    if any("\ufffd" in line for line in old):  # The file is not UTF-8, so these are not its lines.
        return "no-such-file"
    if old == new:
        return "no-change"
    if any(spelled_out(line) != line for line in new if line not in old):
        return "hidden-characters"
    return None


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _in_place_of(
    old: list[str], new: list[str], lines: Sequence[str], line: int | None, near: int | None
) -> LineReplacement | SuggestionFault:
    """Replace the quoted lines, which must be near `line` if that is given."""
    wanted = [text.strip() for text in old]
    if not any(wanted):
        return "malformed"
    numbers = range(max(1, line - NEAR_LINES), line + NEAR_LINES + 1) if line else None
    starts = [
        number
        for number in numbers or range(1, len(lines) + 1)
        if [text.strip() for text in lines[number - 1 : number - 1 + len(old)]] == wanted
    ]
    if near not in starts and len(starts) != 1:
        return "ambiguous" if starts else "no-match"
    start = near if near is not None and near in starts else starts[0]
    actual = list(lines[start - 1 : start - 1 + len(old)])
    if list(map(str.rstrip, new)) == list(map(str.rstrip, old)):
        return "no-change"
    indented = _indented(new, old, actual)
    return "no-match" if indented is None else LineReplacement(start, actual, indented)


def _in_place_of_cited(
    fix: ProposedFix, new: list[str], lines: Sequence[str], cited: range
) -> LineReplacement | SuggestionFault:
    """Replace the cited lines, for a fix that quotes none. Only those are known to be read."""
    numbers = range(fix.line, max(fix.line, fix.end_line or 0) + 1) if fix.line else cited
    if not cited or cited.start not in numbers or numbers[-1] > len(lines):
        return "no-match"
    actual = list(lines[numbers.start - 1 : numbers[-1]])
    if new and not _indent(new[0]):
        new = [_indent(actual[0]) + text if text else "" for text in new]
    return LineReplacement(numbers.start, actual, new)


def _indented(new: list[str], quoted: list[str], actual: list[str]) -> list[str] | None:
    """`new` at the file's depth, for a worker that left out the indent which its lines share.

    It is None if the quoted lines are not all short of the same indent.
    """
    pairs = [(_indent(a), _indent(q)) for a, q in zip(actual, quoted, strict=True) if q.strip()]
    first, given = pairs[0]
    missing = first.removesuffix(given)
    if any(indent != missing + quoted_indent for indent, quoted_indent in pairs):
        return None
    if _indent(next(filter(str.strip, new), "")) == first:
        return new
    return [missing + text if text.strip() else text for text in new]


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _edited(edits: list[Edit], lines: Sequence[str]) -> LineReplacement | SuggestionFault:
    """An analyser's edits, which go by line and column, as one replacement of whole lines."""
    edits = sorted(edits, key=lambda edit: (edit.line, edit.column))
    first, last = edits[0].line, max(edit.end_line for edit in edits)
    old = list(lines[first - 1 : last])
    # Tools disagree on how many columns a character beyond U+FFFF takes.
    if not old or last > len(lines) + 1 or re.search("[\U00010000-\U0010ffff]", "".join(old)):
        return "no-match"
    text = "".join(f"{line}\n" for line in old)
    offsets = [0, *accumulate(len(line) + 1 for line in old), len(text) + 1]
    edited, position = "", 0
    for edit in edits:
        start, end = (
            offsets[line - first] + column - 1
            for line, column in ((edit.line, edit.column), (edit.end_line, edit.end_column))
        )
        if not position <= start <= end < offsets[edit.end_line - first + 1]:
            return "no-match"
        edited, position = edited + text[position:start] + edit.text, end
    new = _split(edited + text[position:])
    # An edit that ends where a line begins has not touched that line.
    while len(old) > 1 and new[-1:] == old[-1:]:
        old, new = old[:-1], new[:-1]
    return LineReplacement(first, old, new)
