"""Undoes a part of one file's edits: those at a finding, or all but those of its tests."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

_AS_NEAR = 1
"""An edit also belongs to a finding that is this many lines further away than the nearest."""
_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s*mod \w+ \{\r?\n.*?(?:^\}\r?\n?|\Z)", re.M | re.S)


def with_tests_of(code: bytes, tested: bytes) -> bytes:
    """Return a Rust file's code, with the test modules of another version in place of its own."""
    return b"\n".join([_RUST_TESTS.sub(b"", code), *_RUST_TESTS.findall(tested)])


def without_edits_near(
    old: Sequence[bytes], new: Sequence[bytes], own: Sequence[int], others: Sequence[int]
) -> list[bytes]:
    """Return the new lines, with the edits undone that lie nearer to `own` than to `others`.

    Those are line numbers of the old file. An edit that is about as near to both is undone too.
    """
    lines: list[bytes] = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        # Neighbouring lines that were each rewritten may be the fixes of different findings.
        edits = [(start, end, new[new_start:new_end])]
        if kind == "replace" and end - start == new_end - new_start:
            edits = [(at, at + 1, [line]) for at, line in enumerate(new[new_start:new_end], start)]
        for first, last, edited in edits:
            near, rival = (_distance(cited, first, last) for cited in (own, others))
            is_own = near <= rival + (_AS_NEAR if rival else 0)
            lines += old[first:last] if is_own else edited
    return lines


def _distance(cited: Sequence[int], start: int, end: int) -> float:
    """How far the nearest cited line is from the old lines `start + 1` to `end`."""
    return min((max(start + 1 - line, line - end, 0) for line in cited), default=float("inf"))
