"""Checks a finding's citations and its fix by opening the files. No model takes part in this."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from okstra.contracts.findings import Citation, Claim, ProposedFix
from okstra.contracts.report import (
    CheckedCitation,
    CitationFault,
    Excerpt,
    Suggestion,
    SuggestionFault,
)
from okstra.git.diffs import DiffLine, read_lines
from okstra.git.tree_diff import TreeDiff
from okstra.review.rules.anchors import as_excerpt_line, excerpt_at
from okstra.review.rules.suggestions import NEAR_LINES, fit
from okstra.util import files, log
from okstra.util.text import one_line, squeezed

_MAX_FILE_BYTES = 16 * 2**20
_ELLIPSIS = re.compile(r"\.\.\.|…")
_DIFF_PREFIX = re.compile("^[ab]/")
_SHORTEST_PIECE = 4
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_UNDECODED = "\ufffd"


class CitationChecker:
    """Checks citations against a project's files, and deleted lines against the change's base."""

    def __init__(self, root: Path, diff: TreeDiff | None = None, copies: str = "") -> None:
        """`copies` is a pattern for the project root in a worker's own copy, which is gone now."""
        self._copies = copies
        self._root, self._diff = files.real_path(root), diff
        self._changed = diff.entries if diff else {}
        self._by_old_path = {diff.old_path(path): path for path in diff.entries} if diff else {}
        self._lines = lru_cache(maxsize=16)(self._read_lines)
        self._before = lru_cache(maxsize=16)(self._read_base)

    def check(self, citation: Citation) -> CheckedCitation:
        path = self._resolve(citation.path)
        checked = self._in_project(citation, path)
        if checked.verified or path is None:
            return checked
        return self._in_base(citation, path) or checked

    def check_fix(self, fix: ProposedFix, claim: Claim) -> Suggestion | SuggestionFault:
        """Return the fix that a claim proposes as a suggestion, or else why it does not apply."""
        if fix.replacement is None and not fix.edits:
            return "malformed"
        cited = [(given, self.check(given)) for given in claim.finding.citations]
        holding = [(given, found) for given, found in cited if found.verified and not found.in_base]
        if (named := fix.path or next((found.path for _, found in holding), None)) is None:
            return "no-match"
        path = self._resolve(named)
        if path is None or isinstance(lines := self._lines(path), str):
            return "no-such-file"
        spans = (_lines_cited(given, found) for given, found in holding if found.path == path)
        fitted = fit(fix, [line.removesuffix("\r") for line in lines], next(spans, range(0)))
        if isinstance(fitted, str):
            return fitted
        return Suggestion(
            path=path,
            start_line=fitted.start,
            end_line=fitted.start + len(fitted.old) - 1,
            original=fitted.old,
            replacement=fitted.new,
            worker=claim.worker,
        )

    def _resolve(self, cited: str) -> str | None:
        """Return a cited path from the root, or None if it lies outside the project.

        The path may be in a worker's own copy, or start with the `a/` or `b/` of a diff.
        """
        cited = re.sub(f"^{self._copies}", "", cited)
        spellings = [self._within_project(name) for name in (cited, _DIFF_PREFIX.sub("", cited))]
        existing = (path for path in spellings if path and self._exists(path))
        return next(existing, spellings[0])

    def _exists(self, path: str) -> bool:
        return path in self._by_old_path or files.modified_at(self._root / path) is not None

    def _within_project(self, cited: str) -> str | None:
        """Return a path from the root. Links are followed first, so that none leads outside."""
        if "\0" in cited:
            return None
        name = cited if cited in self._changed else cited.strip().replace("\\", "/")
        path = files.real_path(self._root / name)
        if not path.is_relative_to(self._root):
            return None
        relative = path.relative_to(self._root)
        is_hidden = {".git", ".okstra"} & set(relative.parts) and str(relative) not in self._changed
        return None if is_hidden else str(relative)

    def _in_project(self, citation: Citation, path: str | None) -> CheckedCitation:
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
            found = _find(citation, lines, "+")
            checked.verified, checked.line = found is not None, found or citation.line
            if not checked.verified:
                checked.fault = "no-quote" if citation.quote else "no-such-line"
            if checked.line and checked.line <= len(lines):
                checked.excerpt = _excerpt(lines, checked.line)
        return checked

    def _in_base(self, citation: Citation, path: str) -> CheckedCitation | None:
        """Check a citation of deleted code: the base has its quote, and the change deletes it."""
        path = path if path in self._changed else self._by_old_path.get(path, path)
        lines, deleted = self._before(path)
        if not deleted:
            return None
        # A worker may give the line's old number, or that of the place where it is now missing.
        near = (d for d in deleted if abs(d.new_number - (citation.line or 0)) <= NEAR_LINES)
        moved = [line.old_number for line in near][::NEAR_LINES] if citation.quote else []
        numbers, span = {line.old_number for line in deleted}, (citation.quote or "").count("\n")

        def is_deleted(first: int) -> bool:
            return not numbers.isdisjoint(range(first, first + span + 1))

        for line in (citation.line, *moved):
            found = _find(citation.model_copy(update={"line": line}), lines, "-", is_deleted)
            if found is not None:
                return CheckedCitation(
                    path=path,
                    line=found or None,
                    quote=citation.quote,
                    verified=True,
                    in_base=True,
                    excerpt=_excerpt(lines, found) if found else None,
                )
        return None

    def _read_lines(self, path: str) -> list[str] | CitationFault:
        if files.modified_at(self._root / path) is None:
            return "no-such-file"
        try:
            with (self._root / path).open("rb") as file:
                data = file.read(_MAX_FILE_BYTES + 1)
        except OSError as error:
            log.swallowed(error)
            return "unreadable"
        return _as_lines(data) if len(data) <= _MAX_FILE_BYTES else "unreadable"

    def _read_base(self, path: str) -> tuple[list[str], list[DiffLine]]:
        """The file's lines in the base, and those of them that the change deletes."""
        if self._diff is None or (data := self._diff.old_content(path)) is None:
            return [], []
        return _as_lines(data), list(read_lines(self._diff.patch(path), "-"))


def _lines_cited(given: Citation, found: CheckedCitation) -> range:
    """The numbers of the lines that a citation is about, counted from where its quote was found."""
    stated = given.end_line - given.line if given.line and given.end_line else 0
    quoted = (given.quote or "").strip().count("\n")
    return range(found.line, found.line + max(stated, quoted) + 1) if found.line else range(0)


def _as_lines(data: bytes) -> list[str]:
    return data.decode("utf-8-sig", errors="replace").removesuffix("\n").split("\n")


def _find(
    citation: Citation, lines: list[str], side: str, counts: Callable[[int], bool] = lambda _: True
) -> int | None:
    """The line that bears the citation out, 0 for the file as a whole, or None.

    `side` is the sign that a diff gives to the lines which only this version of the file has.
    """
    line, quote = citation.line, (citation.quote or "").strip().strip("`")
    if not quote.strip():
        return (line or 0) if not line or (line <= len(lines) and counts(line)) else None
    first, last = 1, len(lines)
    if line:
        first = max(1, line - NEAR_LINES)
        last = min(last, max(line, citation.end_line or 0) + NEAR_LINES)
    window = lines[first - 1 : last + quote.count("\n") + NEAR_LINES]
    for spelling in dict.fromkeys([quote, _one_side(quote, side)]):
        numbers = (first + index for index in _starts_of(spelling, window))
        if matches := [number for number in numbers if number <= last and counts(number)]:
            return min(matches, key=lambda number: abs(number - (line or 0)))
    return None


def _one_side(quote: str, side: str) -> str:
    """Strip the signs from a quote that was copied from a diff, and drop the other side."""
    other = "-" if side == "+" else "+"
    return "\n".join(line.removeprefix(side) for line in quote.split("\n") if line[:1] != other)


def _starts_of(quote: str, lines: list[str]) -> list[int]:
    """The index of each line on which the quote starts."""
    # In a file that is not UTF-8, the letters outside ASCII cannot be compared.
    squeeze = _ascii_only if any(_UNDECODED in line for line in lines) else squeezed
    parts = [part for part in map(squeeze, _ELLIPSIS.split(quote)) if part]
    if max(map(len, parts), default=0) < _SHORTEST_PIECE:  # Then `...` would match any code.
        parts = [squeeze(quote)]
    window = list(map(squeeze, lines))
    text, offset, matches = "".join(window), 0, []
    for index, own in enumerate(window):
        start = text.find(parts[0], offset, offset + len(own) + len(parts[0]) - 1) if own else -1
        if parts[0] and start >= 0 and _follow_in_order(text, start, parts):
            matches.append(index)
        offset += len(own)
    return matches


def _follow_in_order(text: str, position: int, parts: list[str]) -> bool:
    for part in parts:
        if (position := text.find(part, position)) < 0:
            return False
        position += len(part)
    return True


def _ascii_only(text: str) -> str:
    return _NOT_ASCII.sub(_UNDECODED, squeezed(text))


def _excerpt(lines: list[str], line: int) -> Excerpt:
    excerpt = excerpt_at(lines, line)
    excerpt.lines = list(map(as_excerpt_line, excerpt.lines))
    return excerpt
