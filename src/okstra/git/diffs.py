"""A parser for git's diff format: the list of changed files, each file's patch, and its hunks."""

import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple

ChangeKind = Literal["added", "modified", "deleted", "renamed"]

_KINDS: dict[bytes, ChangeKind] = {b"A": "added", b"D": "deleted", b"R": "renamed"}
SUBMODULE_MODE = "160000"

_SHORT_PATCH = 4_000
_AROUND = 40
"""How many lines an excerpt shows on each side of the line that it is about."""
# Every line inside a hunk starts with a sign or a space, so none of them can pass for these.
_FILE_HEADER = b"diff --git "
_HUNK = re.compile(
    r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@(.*)\n((?:[-+ \\].*+\n?|\n)*+)", re.MULTILINE
)


class TreeEntry(NamedTuple):
    """One version of a file in a git tree."""

    mode: str
    object: str

    def __str__(self) -> str:
        return f"{self.mode} {self.object}"


class DiffEntry(NamedTuple):
    """One changed file, as `git diff-tree --raw -z` lists it. A side that is absent has zeros."""

    kind: ChangeKind
    old_path: bytes
    path: bytes
    old_mode: str
    mode: str
    old_object: str
    object: str

    @property
    def old(self) -> TreeEntry | None:
        return None if self.kind == "added" else TreeEntry(self.old_mode, self.old_object)

    @property
    def new(self) -> TreeEntry | None:
        return None if self.kind == "deleted" else TreeEntry(self.mode, self.object)


class DiffLine(NamedTuple):
    """A line of a hunk. On the side that lacks it, its number is that of the next line."""

    sign: str
    old_number: int
    new_number: int
    text: str


class Hunk(NamedTuple):
    """A stretch of changed lines, with the lines around them."""

    old_start: int
    new_start: int
    heading: str
    """What git shows after the second `@@`, such as the function that the hunk lies in."""
    body: str

    def lines(self) -> Iterator[DiffLine]:
        old, new = self.old_start, self.new_start
        for line in io.StringIO(self.body, newline="\n"):
            # With `diff.suppressBlankEmpty`, git writes an empty line of context with no space.
            sign = " " if line == "\n" else line[0]
            if sign != "\\":  # "\ No newline at end of file" is not a line of the file.
                yield DiffLine(sign, old, new, line[1:].removesuffix("\n"))
                old, new = old + (sign != "+"), new + (sign != "-")


def read_entries(raw: bytes) -> list[DiffEntry]:
    """Read the output of `git diff-tree -r --raw -z`."""
    fields, entries = iter(raw.split(b"\0")), []
    for record in filter(None, fields):
        *sides, status = record[1:].split(b" ")
        old_path = next(fields)
        path = next(fields) if status[:1] == b"R" else old_path
        kind = _KINDS.get(status[:1], "modified")
        entries.append(DiffEntry(kind, old_path, path, *(side.decode() for side in sides)))
    return entries


def patch_spans(lines: Iterable[bytes]) -> Iterator[tuple[int, int]]:
    """Yield the offset and length of each file's patch, in the order of `read_entries`."""
    start = position = 0
    header = b""
    for line in lines:
        # A file that changes its type is deleted and then added, twice under the same header.
        if line.startswith(_FILE_HEADER) and line != header:
            if header:
                yield start, position - start
            start, header = position, line
        position += len(line)
    if header:
        yield start, position - start


def read_hunks(patch: str) -> Iterator[Hunk]:
    """Yield the hunks of one file's patch."""
    for match in _HUNK.finditer(patch):
        old, old_count, new, new_count, heading, body = match.groups()
        # For a side with no lines, git gives the number of the line before.
        yield Hunk(int(old) + (old_count == "0"), int(new) + (new_count == "0"), heading, body)


def read_lines(patch: str, signs: str = "+- ") -> Iterator[DiffLine]:
    """Yield the lines of one file's patch whose sign is in `signs`."""
    return (line for hunk in read_hunks(patch) for line in hunk.lines() if line.sign in signs)


def write_hunk(lines: list[DiffLine], heading: str = "") -> str:
    """Format consecutive lines as a hunk, under a header with their line numbers."""
    old_count = sum(line.sign != "+" for line in lines)
    new_count = sum(line.sign != "-" for line in lines)
    old, new = lines[0].old_number - (not old_count), lines[0].new_number - (not new_count)
    body = "".join(f"{line.sign}{line.text}\n" for line in lines)
    return f"@@ -{old},{old_count} +{new},{new_count} @@{heading}\n{body}"


def touched_lines(patch: str) -> set[int]:
    """Return the new file's lines that a patch adds, and those next to a pure deletion."""
    touched: set[int] = set()
    gaps: set[int] = set()
    for line in read_lines(patch, "+-"):
        (touched if line.sign == "+" else gaps).add(line.new_number)
    return touched.union(*((gap - 1, gap) for gap in gaps - touched))


def excerpt_of(patch: str, old_lines: Collection[int], new_lines: Collection[int]) -> str:
    """Cut one file's patch down to the parts around the given lines.

    The whole patch is returned if it is short, or if no part is near those lines.
    """
    if len(patch) <= _SHORT_PATCH:
        return patch
    old, new = (
        {near for line in lines for near in range(line - _AROUND, line + _AROUND + 1)}
        for lines in (old_lines, new_lines)
    )
    pieces = [
        write_hunk(list(lines), hunk.heading)
        for hunk in read_hunks(patch)
        for is_near, lines in groupby(
            hunk.lines(), lambda line: line.old_number in old or line.new_number in new
        )
        if is_near
    ]
    return "".join([patch.partition("\n@@")[0], "\n", *pieces]) if pieces else patch
