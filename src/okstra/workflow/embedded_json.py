"""Finds the JSON objects in a model's answer, whether they are bare, fenced or inside prose."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from okstra.util.errors import InvalidAnswer
from okstra.util.loose_json import Json
from okstra.util.text import quoted
from okstra.workflow.thinking import without_thinking

# Each costs a turn of a loop in Python, so megabytes of tiny ones would take seconds.
MAX_OBJECTS = 10_000
MAX_TOKENS = 1_000_000

# Repeats are possessive (`*+`), so that no answer can make a pattern backtrack.
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_OPENING = re.compile(r'\{\s*+"')
_OPENING_OF_ANY = re.compile(r'\{\s*+["}]|\[\s*+(?:[\[\]{"\d-]|true|false|null)')
_TOKEN = re.compile(
    rf"(?:[\s,:\d.eE+-]++|true|false|null|NaN)*+(?P<token>[\[\]{{}}]|{_STRING})?", re.DOTALL
)
_STRING_OR_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])", re.DOTALL)
_ESCAPE_OR_BACKSLASH = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\')
_MEMBER_FOLLOWS = re.compile(r'(?:\[|\}\s*+,|"\s*+:)\s*+\Z')
_DEPTH_CHANGE = {"{": 1, "[": 1, "}": -1, "]": -1}


@dataclass(frozen=True, slots=True)
class Broken:
    """Text that starts like a JSON object but is not one, and what is wrong with it."""

    source: str
    fault: str


def json_objects(text: str) -> list[Json]:
    """Return the top-level objects outside the model's thinking, up to the limits.

    The parts of a broken object are not among them, nor is `{}`, which is common in prose.
    """
    objects = []
    with suppress(InvalidAnswer):
        for found in _Scanner(without_thinking(text)):
            if isinstance(found, dict):
                objects.append(found)
    return objects


def whole_and_broken_objects(
    text: str, *, skip_thinking: bool = True
) -> tuple[list[Json], list[Broken]]:
    """Return the valid and the broken objects. Raises `InvalidAnswer` past the limits."""
    scanned = list(_Scanner(without_thinking(text) if skip_thinking else text))
    objects = [found for found in scanned if isinstance(found, dict)]
    return objects, [found for found in scanned if isinstance(found, Broken)]


def objects_and_arrays(text: str) -> list[Json | list[Any] | Broken]:
    """Every object and array at the top level, empty ones too. Refuses a text past the limits."""
    return list(_Scanner(text, _OPENING_OF_ANY))


def refuse_broken(broken: Iterable[Broken]) -> None:
    """Raise `InvalidAnswer` for the longest broken object, which is most likely the answer."""
    if longest := max(broken, key=lambda found: len(found.source), default=None):
        raise InvalidAnswer(f"the JSON object {longest.fault}")


class _Scanner:
    """Finds the JSON values in a text, in one pass.

    Calling `raw_decode` at each brace would be quadratic, since each error counts all lines so far.
    """

    def __init__(self, text: str, opening: re.Pattern[str] = _OPENING) -> None:
        self._text, self._opening, self._tokens = text, opening, 0

    def __iter__(self) -> Iterator[Json | list[Any] | Broken]:
        text, position, after_broken_object = self._text, 0, False
        for _ in range(MAX_OBJECTS):
            if not (opening := self._opening.search(text, position)):
                return
            start = opening.start()
            is_member = after_broken_object and _MEMBER_FOLLOWS.search(
                text, max(0, start - 200), start
            )
            end, position, closed = self._extent(start)
            if not is_member:
                after_broken_object = not closed
                yield _parsed(text[start:end]) if closed else _unclosed(text, start, end)
        raise InvalidAnswer("found thousands of JSON objects, expected exactly one")

    def _extent(self, start: int) -> tuple[int, int, bool]:
        """Where the JSON at `start` ends, where to search on, and whether its brackets closed."""
        depth, last = 0, start
        for match in _TOKEN.finditer(self._text, start):
            if not (token := match["token"]):
                break
            self._tokens += 1
            if self._tokens > MAX_TOKENS:
                raise InvalidAnswer(f"the JSON has more than {MAX_TOKENS:,} brackets and strings")
            last = match.start("token")
            depth += _DEPTH_CHANGE.get(token, 0)
            if not depth:
                return match.end(), match.end(), True
        # After a stray quote in prose, the last "string" may hold the answer's first brace.
        return match.end(), max(last, start + 1), False


def _unclosed(text: str, start: int, end: int) -> Broken:
    following = text[end : end + 40]
    if following[:1] in ("", '"') or following.startswith("```"):
        return Broken(text[start:end], "is cut off before its closing brace")
    near = quoted(text[max(start, end - 30) : end] + following, 100)
    return Broken(text[start:end], f"is not valid JSON near {near}")


def _decoded(source: str) -> Json | list[Any]:
    decoded: Json | list[Any] = _DECODER.decode(source)
    return decoded


def _parsed(source: str) -> Json | list[Any] | Broken:
    with suppress(ValueError, RecursionError, InvalidAnswer):
        return _decoded(source)  # Most need no repair, which is slow.
    # Two slips have only one reading: a trailing comma, and a backslash that escapes nothing.
    repaired = "".join(filter(None, _STRING_OR_TRAILING_COMMA.split(source)))
    repaired = _ESCAPE_OR_BACKSLASH.sub(lambda match: match[1] or "\\\\", repaired)
    try:
        parsed = _decoded(repaired)
    except json.JSONDecodeError as error:
        near = quoted(repaired[max(0, error.pos - 30) : error.pos + 40], 100)
        return Broken(source, f"is not valid JSON near {near}: {error.msg}")
    except InvalidAnswer as error:
        return Broken(source, str(error))
    except (RecursionError, ValueError):
        return Broken(source, "is nested too deeply, or has too long a number")
    return parsed


def _refuse_conflicting_keys(pairs: list[tuple[str, Any]]) -> Json:
    members: Json = {}
    for key, value in pairs:
        if members.setdefault(key, value) is not value and members[key] != value:
            raise InvalidAnswer(f"gives {quoted(key)} twice, with different values")
    return members


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_refuse_conflicting_keys)
