"""The lines of a pull request's diff, which are the only ones that a comment can be put on."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from pydantic.dataclasses import dataclass

_HEADER = re.compile(r"@@ -(\d{1,12})(?:,\d+)? \+(\d{1,12})(?:,\d+)? @@")


class PatchLine(NamedTuple):
    """A line of a diff. An added one has no `old` number, and a removed one no `new`."""

    hunk: int
    old: int | None
    new: int | None
    text: str


@dataclass(frozen=True)
class FilePatch:
    """A changed file, as the forge shows it. A big or binary one has no patch."""

    path: str
    old_path: str
    patch: str

    def line(self, number: int, *, in_base: bool = False) -> PatchLine | None:
        found = (line for line in self._lines if (line.old if in_base else line.new) == number)
        return next(found, None)

    def span(self, first: int, texts: Sequence[str]) -> list[PatchLine] | None:
        """Return the new lines from `first` on, if they are these texts and lie in one hunk."""
        lines = [line for line in self._lines if first <= (line.new or 0) < first + len(texts)]
        is_same = [line.text for line in lines] == list(texts)
        return lines if is_same and len({line.hunk for line in lines}) == 1 else None

    @cached_property
    def _lines(self) -> list[PatchLine]:
        return list(_parse(self.patch))


class CommentPosition(NamedTuple):
    """The place of an inline comment: one line of a diff, or several that follow each other."""

    file: FilePatch
    lines: Sequence[PatchLine]


def _parse(patch: str) -> Iterator[PatchLine]:
    hunk = old = new = 0
    for row in patch.split("\n"):
        sign, text = row[:1], row[1:].removesuffix("\r")
        if header := _HEADER.match(row):
            hunk, old, new = hunk + 1, int(header[1]), int(header[2])
        elif hunk and sign in (" ", "+", "-"):
            is_old, is_new = sign != "+", sign != "-"
            yield PatchLine(hunk, old if is_old else None, new if is_new else None, text)
            old, new = old + is_old, new + is_new
