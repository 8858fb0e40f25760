"""Splits a diff into parts that each fit a prompt, and lists the files that did not fit."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from okstra.git.diffs import DiffLine, read_hunks, write_hunk
from okstra.util.text import spelled_out

PART_CHARACTERS = 200_000

_INDENT = "    "
_PIECE_CHARACTERS = 25_000
"""The size of a piece of a file that spans parts. Small pieces fill the room that is left."""
_OVERLAP = 1_000
"""The pieces of a very long line share this much, so that no statement is only ever seen cut."""
_CONTINUED = "[the same line goes on] "
_HUNK_HEADER_CHARACTERS = 200
_TEST_AFFIX = re.compile(r"^test_|([_.](test|spec)|Tests?)$")


@dataclass(slots=True)
class Split:
    """A diff that is split into parts, each formatted for a prompt."""

    part_size: int
    max_parts: int
    blocks: list[list[str]] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    parts_of: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    """The parts that hold each file's diff, counted from 1."""
    left_over: set[str] = field(default_factory=set)
    """The files whose diff did not fit, or not all of it."""

    @property
    def parts(self) -> list[str]:
        return ["".join(blocks) for blocks in self.blocks]

    def make_room(self, size: int) -> None:
        """Begin a new part if the last has no room for that much, and one more is allowed."""
        is_full = not self.sizes or self.sizes[-1] + size > self.part_size
        if is_full and len(self.sizes) < self.max_parts:
            self.blocks.append([])
            self.sizes.append(0)

    def add(self, path: str, block: str) -> bool:
        """Put the block in the last part that has room. Return whether one had."""
        self.make_room(len(block))
        for index in reversed(range(len(self.sizes))):
            if self.sizes[index] + len(block) <= self.part_size:
                self.blocks[index].append(block)
                self.sizes[index] += len(block)
                if index + 1 not in self.parts_of[path]:
                    self.parts_of[path].append(index + 1)
                return True
        self.left_over.add(path)
        return False


def split_diff(
    sizes: Mapping[str, int],
    patch_of: Callable[[str], str],
    *,
    max_parts: int,
    part_size: int = PART_CHARACTERS,
) -> Split:
    """Split a diff into at most `max_parts` parts, and keep related files together.

    `sizes` gives each file's rough size, so that only one patch at a time has to be in memory.
    """
    split = Split(part_size, max_parts)
    # Oversized files come last, so that one big data file cannot push the code past the limit.
    oversized = sorted((path for path in sizes if sizes[path] > part_size), key=sizes.__getitem__)
    groups = _related([path for path in sizes if sizes[path] <= part_size])
    for group in [*groups, *([path] for path in oversized)]:
        if (size := sum(map(sizes.__getitem__, group))) <= part_size:
            split.make_room(size)
        for path in group:
            for block in _blocks(patch_of(path), part_size):
                if not split.add(path, block):
                    break
    return split


def as_block(text: str) -> str:
    """Indent text and spell out its control characters, so that no line can pass for okstra's."""
    return _indented(spelled_out(text))


def _indented(text: str) -> str:
    return _INDENT + text.removesuffix("\n").replace("\n", f"\n{_INDENT}") + "\n"


def _related(paths: Sequence[str]) -> list[list[str]]:
    """Group the paths, so that each test is beside the file that it is named after."""
    stems = {path: posixpath.splitext(posixpath.basename(path))[0] for path in sorted(paths)}
    subjects = {stem: path for path, stem in stems.items() if not _TEST_AFFIX.search(stem)}
    groups: dict[str, list[str]] = defaultdict(list)
    for path, stem in stems.items():
        tested = _TEST_AFFIX.sub("", stem)
        groups[path if tested == stem else subjects.get(tested, path)].append(path)
    return [groups[subject] for subject in sorted(groups)]


def _blocks(patch: str, limit: int) -> Iterator[str]:
    """Yield one file's patch: whole if it fits, and else in pieces that each repeat its header."""
    patch = spelled_out(patch)
    if len(patch) + len(_INDENT) * (patch.count("\n") + 1) <= limit:
        yield _indented(patch)
        return
    limit = min(limit, _PIECE_CHARACTERS)
    header = _indented(patch.partition("\n@@")[0])
    pieces, size = [header], len(header)
    for hunk in _small_hunks(patch, limit - len(header) - _HUNK_HEADER_CHARACTERS):
        if size + len(hunk) > limit:
            yield "".join(pieces)
            pieces, size = [header], len(header)
        pieces.append(hunk)
        size += len(hunk)
    yield "".join(pieces)


def _small_hunks(patch: str, limit: int) -> Iterator[str]:
    for hunk in read_hunks(patch):
        lines: list[DiffLine] = []
        size = 0
        for line in (piece for whole in hunk.lines() for piece in _pieces_of(whole, limit // 2)):
            cost = len(_INDENT + line.sign + line.text) + 1
            if size + cost > limit:
                yield _indented(write_hunk(lines, hunk.heading[:80]))
                lines, size = [], 0
            lines.append(line)
            size += cost
        yield _indented(write_hunk(lines, hunk.heading[:80]))


def _pieces_of(line: DiffLine, width: int) -> Iterator[DiffLine]:
    yield line._replace(text=line.text[:width])
    step = width - min(_OVERLAP, width // 2)
    for start in range(step, len(line.text) - (width - step), step):
        yield line._replace(text=_CONTINUED + line.text[start : start + width])
