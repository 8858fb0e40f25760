"""Compares what the agents say of an earlier finding with what the change did to its code."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile

from okstra.review.rules.anchors import blocks_around
from okstra.util.text import squeezed

_COMMENT = re.compile(r"(?:^|\s)(?:#|//|/\*|--\s).*")
_LAYOUT = re.compile(r"[\s'\",;()\\]+")
_QUOTED = re.compile(r"`([^`]+)`")
_BRANCH = re.compile(
    r"\W*(?:if|elif|else|for|while|do|with|try|except|catch|finally|switch|match|case)\b"
)
_SHORTEST_QUOTE = 4
_MOST_WRAPPED_LINES = 20


class Edits:
    """The lines that a change has added and removed, read from each file's patch."""

    def __init__(self, patches: Iterable[str]) -> None:
        self._added: list[str] = []
        self._changed: set[str] = set()
        for patch in patches:
            for line in patch.partition("\n@@")[2].split("\n"):
                if line.startswith(("+", "-")):
                    self._changed.add(squeezed(line[1:]))
                if line.startswith("+") and (code := _bare(line[1:])):
                    self._added.append(code)

    def bring_back(self, line: str) -> bool:
        """Whether the line is among the added ones, with other comments, wrapping or quotes."""
        code, added = _bare(line), self._added
        return not code or any(
            code in accumulate(added[start : start + _MOST_WRAPPED_LINES])
            for start in range(len(added))
            if code.startswith(added[start])
        )

    def include(self, code: str) -> bool:
        """Whether a piece of code stands anywhere in the added lines."""
        return _bare(code) in "".join(self._added)

    def are_quoted_in(self, explanation: str) -> bool:
        quotes = {squeezed(line) for q in _QUOTED.findall(explanation) for line in q.split("\n")}
        return any(
            quote in line
            for quote in quotes
            if len(quote) >= _SHORTEST_QUOTE
            for line in self._changed
        )


def lines_leading_to(lines: Sequence[str], number: int) -> int:
    """Count the lines of code above a line in its function. A new guard adds to them."""
    openers = [line for line in blocks_around(lines, number) if not _BRANCH.match(line)]
    if not openers:
        return 0
    above = takewhile(lambda line: line.strip() != openers[-1], reversed(lines[: number - 1]))
    return sum(bool(_bare(line)) for line in above)


def _bare(line: str) -> str:
    return _LAYOUT.sub("", _COMMENT.sub("", line))
