"""Checking a citation by opening the file. Code does this, and never a model."""

import re
from functools import lru_cache
from pathlib import Path

from okstra.contracts.findings import Citation
from okstra.contracts.inquiry import Change
from okstra.contracts.report import CheckedCitation, CitationFault, Excerpt
from okstra.rules.text import one_line, printable
from okstra.store import files

NEAR_LINES = 5
_CONTEXT_LINES = 2
_MAX_FILE_BYTES = 16 * 2**20
_MAX_LINE_CHARACTERS = 240
_ELLIPSIS = re.compile(r"\.\.\.|…")
_NOT_THE_PROJECTS = {".git", ".okstra"}


class CitationChecker:
    def __init__(self, root: Path, change: Change | None = None) -> None:
        self._changed, self._removed = (change.lines, change.removed_code()) if change else ({}, "")
        self._root = files.real_path(root)
        self._lines = lru_cache(maxsize=16)(self._read_lines)

    def check(self, citation: Citation) -> CheckedCitation:
        path = self._within_project(citation.path)
        lines = "outside-project" if path is None else self._lines(path)
        checked = CheckedCitation(
            path=one_line(path or citation.path, 1000) if isinstance(lines, str) else path or "",
            line=citation.line,
            quote=citation.quote,
            verified=False,
        )
        if isinstance(lines, str):
            checked.fault = lines
        elif citation.line is not None and not 1 <= citation.line <= len(lines) + NEAR_LINES:
            checked.fault = "no-such-line"
        else:
            found = _find(citation, lines)
            checked.verified, checked.line = found is not None, found or citation.line
            if not checked.verified:
                checked.fault = "no-quote" if citation.quote else "no-such-line"
            if checked.line and checked.line <= len(lines):
                checked.excerpt = _excerpt(lines, checked.line)
        quote = _squeezed(citation.quote or "")
        if checked.fault and path in self._changed and quote and quote in self._removed:
            checked.verified, checked.fault = True, None  # It quotes what the change deleted.
        return checked

    def _within_project(self, cited: str) -> str | None:
        """Its path from the root. Links are followed first, so that none leads outside."""
        if "\0" in cited:
            return None
        path = files.real_path(self._root / cited.strip().replace("\\", "/"))
        if not path.is_relative_to(self._root):
            return None
        relative = path.relative_to(self._root)
        return None if _NOT_THE_PROJECTS & set(relative.parts) else str(relative)

    def _read_lines(self, path: str) -> list[str] | CitationFault:
        if files.modified_at(self._root / path) is None:
            return "no-such-file"
        try:
            with (self._root / path).open("rb") as file:
                data = file.read(_MAX_FILE_BYTES + 1)
        except OSError:
            return "unreadable"
        if len(data) > _MAX_FILE_BYTES:
            return "unreadable"
        return data.decode("utf-8-sig", errors="replace").removesuffix("\n").split("\n")


def _find(citation: Citation, lines: list[str]) -> int | None:
    """The line that bears the citation out, 0 for the file as a whole, or None."""
    line, quote = citation.line, (citation.quote or "").strip().strip("`")
    parts = [part for part in map(_squeezed, _ELLIPSIS.split(quote)) if part]
    if not parts:
        return (line or 0) if (line or 0) <= len(lines) else None
    first, last = 1, len(lines)
    if line:
        first = max(1, line - NEAR_LINES)
        last = min(last, max(line, citation.end_line or 0) + NEAR_LINES)
    # Without white space, because models reflow and re-indent what they quote.
    window = [_squeezed(text) for text in lines[first - 1 : last + quote.count("\n") + NEAR_LINES]]
    text, offset, matches = "".join(window), 0, []
    for number, own in enumerate(window[: last - first + 1], first):
        start = text.find(parts[0], offset, offset + len(own) + len(parts[0]) - 1) if own else -1
        if start >= 0 and _follow_in_order(text, start, parts):
            matches.append(number)
        offset += len(own)
    return min(matches, key=lambda number: abs(number - (line or 0)), default=None)


def _follow_in_order(text: str, position: int, parts: list[str]) -> bool:
    for part in parts:
        if (position := text.find(part, position)) < 0:
            return False
        position += len(part)
    return True


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _excerpt(lines: list[str], line: int) -> Excerpt:
    first = max(1, line - _CONTEXT_LINES)
    shown = lines[first - 1 : line + _CONTEXT_LINES]
    return Excerpt(
        first_line=first, lines=[printable(text.rstrip()[:_MAX_LINE_CHARACTERS]) for text in shown]
    )
