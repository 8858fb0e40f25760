"""Finds a cited line again after its file has been edited, and tells it from a copy of it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from okstra.contracts.dismissals import Anchor
from okstra.contracts.report import CheckedCitation, Finding
from okstra.util.text import printable, squeezed

_NEIGHBOURS = 2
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
    same_definition: bool
    """Whether at least the outermost of those blocks is the anchor's."""

    @property
    def is_likely(self) -> bool:
        """Whether it is the anchor's own line, given that it lies in the anchor's own file."""
        return self.same_block or self.neighbours >= (0.5 if self.same_definition else 0.75)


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
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    return [printable(line.rstrip()[:_LONGEST_LINE]) for line in lines]


def best_match(anchor: Anchor, lines: Sequence[str]) -> Match | None:
    """Return the occurrence of the anchor's code whose surroundings are most like the anchor's."""
    code, was_at = squeezed(anchor.code), anchor.line or 0
    numbers = [number for number, line in enumerate(lines, 1) if squeezed(line) == code]
    nearest = sorted(numbers, key=lambda number: abs(number - was_at))[:_MOST_OCCURRENCES]
    return max((_match(anchor, lines, number) for number in nearest), default=None)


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
    reach = _NEIGHBOURS + 2  # Lines may have been put in between.
    above = _distinct(lines[max(0, number - 1 - reach) : number - 1])
    below = _distinct(lines[number : number + reach])
    before, after = _distinct(anchor.before), _distinct(anchor.after)
    wanted = len(before) + len(after)
    within = list(map(_name_of_block, anchor.within))
    around = list(map(_name_of_block, blocks_around(lines, number))) if within else []
    return Match(
        same_block=bool(within) and within == around,
        neighbours=(len(before & above) + len(after & below)) / wanted if wanted else 1,
        nearness=-abs(number - (anchor.line or 0)),
        line=number,
        same_definition=within[:1] == around[:1],
    )


def _name_of_block(opener: str) -> str:
    """A function stays the same when its parameters change."""
    return squeezed(opener.rpartition("(")[0] or opener)


def _distinct(lines: Iterable[str]) -> set[str]:
    return set(filter(None, map(squeezed, lines)))


def _indentation(line: str) -> int:
    return len(line.expandtabs()) - len(line.expandtabs().lstrip())
