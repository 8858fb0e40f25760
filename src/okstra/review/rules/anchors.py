"""Finds a cited line again after its file has been edited, and tells it from a copy of it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from okstra.contracts.dismissals import Anchor
from okstra.contracts.report import CheckedCitation, Excerpt, Finding
from okstra.util.text import printable, squeezed

_EXCERPT_REACH = 2
"""How many lines an excerpt has on each side of the cited one."""
_LONGEST_LINE = 240
"""An excerpt cuts a line at this length, so nothing after it can be compared."""
_MOST_OCCURRENCES = 500


class Match(NamedTuple):
    """An occurrence of an anchor's code. Of two matches, the greater is the better."""

    same_block: bool
    """Whether the blocks around it are the anchor's. It is false if the anchor names none."""
    neighbours: float
    """The share of the anchor's neighbouring lines that stand beside it."""
    nearness: int
    line: int

    @property
    def is_likely(self) -> bool:
        """Whether enough of its surroundings are the anchor's for it to be the anchor's line."""
        return self.same_block or self.neighbours >= 0.5


def main_citation(finding: Finding) -> CheckedCitation | None:
    """The place that a finding is about: its first citation, of which verified ones come first."""
    return next(iter(finding.citations), None)


def anchor_of(cited: CheckedCitation) -> Anchor | None:
    """Make an anchor of a citation's excerpt, which is too short to show the blocks around it."""
    if not (cited.line and cited.excerpt):
        return None
    lines, index = cited.excerpt.lines, cited.line - cited.excerpt.first_line
    if not 0 <= index < len(lines):
        return None
    stripped = [line.strip() for line in lines]
    return Anchor(
        line=cited.line, code=stripped[index], before=stripped[:index], after=stripped[index + 1 :]
    )


def as_lines(text: str) -> list[str]:
    """Split a file's text into lines as an excerpt shows them."""
    return list(map(as_excerpt_line, text.removeprefix("\ufeff").removesuffix("\n").split("\n")))


def as_excerpt_line(line: str) -> str:
    return printable(line.rstrip()[:_LONGEST_LINE])


def excerpt_at(lines: Sequence[str], number: int) -> Excerpt:
    """Return the line with that number, counted from 1, and its neighbours."""
    first = max(1, number - _EXCERPT_REACH)
    return Excerpt(first_line=first, lines=list(lines[first - 1 : number + _EXCERPT_REACH]))


def best_match(anchor: Anchor, lines: Sequence[str]) -> Match | None:
    """Return the occurrence of the anchor's code whose surroundings are most like the anchor's."""
    code, was_at = squeezed(anchor.code), anchor.line or 0
    numbers = [number for number, line in enumerate(lines, 1) if squeezed(line) == code]
    nearest = sorted(numbers, key=lambda number: abs(number - was_at))[:_MOST_OCCURRENCES]
    return max((_match(anchor, lines, number) for number in nearest), default=None)


def line_of(anchor: Anchor, lines: Sequence[str]) -> int | None:
    """Find the anchor's own line in its own file. Returns None if at most copies are left."""
    if (match := best_match(anchor, lines)) is None:
        return None
    within, around = _names(anchor.within), _names(blocks_around(lines, match.line))
    if match.is_likely and within[:1] in ([], around[:1]):
        return match.line
    if anchor.has_copies:
        return None
    # Its function may have been renamed, or it may have moved within the file's top level.
    is_block_gone = within[-1] not in _names(lines) if within else not around
    is_the_only_one = is_block_gone and not has_copies(anchor, lines)
    return match.line if is_the_only_one or match.neighbours >= 0.75 else None


def has_copies(anchor: Anchor, lines: Sequence[str]) -> bool:
    return list(map(squeezed, lines)).count(squeezed(anchor.code)) > 1


def blocks_around(lines: Sequence[str], number: int) -> list[str]:
    """List the lines above that are indented less and less, which works for most languages."""
    openers, depth = list[str](), _indentation(lines[number - 1])
    for line in reversed(lines[: number - 1]):
        if depth == 0:
            break
        # A bracket that closes a long signature, or opens a body, does not name the block.
        if line.lstrip()[:1] not in ("", ")", "]", "{", "#") and _indentation(line) < depth:
            openers.insert(0, line.strip())
            depth = _indentation(line)
    return openers


def _match(anchor: Anchor, lines: Sequence[str], number: int) -> Match:
    reach = _EXCERPT_REACH + 2  # Lines may have been put in between.
    above = _distinct(lines[max(0, number - 1 - reach) : number - 1])
    below = _distinct(lines[number : number + reach])
    before, after = _distinct(anchor.before), _distinct(anchor.after)
    wanted = len(before) + len(after)
    within = _names(anchor.within)
    return Match(
        same_block=bool(within) and within == _names(blocks_around(lines, number)),
        neighbours=(len(before & above) + len(after & below)) / wanted if wanted else 1,
        nearness=-abs(number - (anchor.line or 0)),
        line=number,
    )


def _names(openers: Iterable[str]) -> list[str]:
    """Drop the parameters from the lines that open blocks, since they may change."""
    return [squeezed(opener.rpartition("(")[0] or opener) for opener in openers]


def _distinct(lines: Iterable[str]) -> set[str]:
    return set(filter(None, map(squeezed, lines)))


def _indentation(line: str) -> int:
    return len(line.expandtabs()) - len(line.expandtabs().lstrip())
