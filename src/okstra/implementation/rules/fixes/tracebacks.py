"""Finds the file in which an error was raised, in the output of Python, pytest or Node.js."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

_PYTHON_ERROR = re.compile(r"\w+Error: ")
_PYTHON_FRAME = re.compile(r'\s+File "(.+)", line \d+')
_PYTEST_FRAME = re.compile(r"(\S.*?):\d+: (?:in \S+|\w+Error)$")
_NODE_FRAME = re.compile(r"\s++(?:at )?(?:.* \()?([^()]+):\d+:\d+\)?(?: \{)?$")
_REACH = 8
"""How many lines may lie between an error and its innermost frame."""


def raised_in(lines: Sequence[str], index: int) -> str | None:
    """Return the path of the innermost frame of the error that `lines[index]` states."""
    line = lines[index]
    before, after = lines[max(index - _REACH, 0) : index][::-1], lines[index + 1 :][:_REACH]
    if line.startswith("E "):
        # pytest's long form names the place after the error, and its short form before.
        ending = (one for one in takewhile(_is_no_heading, after) if one.endswith("Error"))
        opening = (one for one in takewhile(_is_no_heading, before) if ": in " in one)
        return _first(_PYTEST_FRAME, ending) or _first(_PYTEST_FRAME, opening)
    in_python = _first(_PYTHON_FRAME, before) if _PYTHON_ERROR.match(line) else None
    return in_python or _first(_NODE_FRAME, after)


def _is_no_heading(line: str) -> bool:
    return not line.startswith(("_", "=", "-"))


def _first(frame: re.Pattern[str], lines: Iterable[str]) -> str | None:
    return next((found[1] for line in lines if (found := frame.match(line))), None)
