"""Reading the inputs of `okstra lint`, as strictly as their format requires.

An error quotes nothing of the input, not even a file's name. It uses a `label` instead.
"""

import codecs
import json
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from okstra.contracts import handoff as limits
from okstra.handoff.values import normalised
from okstra.util.errors import BadInput

_STDIN = 0
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_json(path: str, label: str, max_bytes: int) -> Any:
    def refuse_constant(_name: str) -> NoReturn:
        raise BadInput(f"{label} is not valid JSON, which has no NaN or Infinity")

    data = _read(path, label, max_bytes)
    if data.startswith(_BYTE_ORDER_MARKS):
        raise BadInput(f"{label} starts with a byte order mark; save it as UTF-8 with no BOM")
    try:
        # Integers are read as floats, since `int` refuses very long ones that JSON allows.
        value = json.loads(
            data.decode(errors="replace"), parse_int=float, parse_constant=refuse_constant
        )
    except json.JSONDecodeError as error:
        place = f"{label}, line {error.lineno}, column {error.colno}"
        raise BadInput(f"{place}: not valid JSON: {_describe_syntax_error(error)}") from None
    except RecursionError:
        raise _too_deep(label) from None
    _check_limits(value, label)
    return value


def read_changed_paths(source: str | None, given: Sequence[str]) -> list[str] | None:
    """Return the lines of `source` ("-" is stdin) and then `given`, or None if there is neither."""
    if source is None and not given:
        return None
    changed: dict[str, None] = {}
    for label, raw in [
        *(() if source is None else _lines(source)),
        *((f"--changed-path number {number}", raw) for number, raw in enumerate(given, 1)),
    ]:
        if len(raw) > limits.LONGEST_PATH:
            raise BadInput(f"{label} is longer than the limit of {limits.LONGEST_PATH} characters")
        if (path := normalised(raw)) is None:
            raise BadInput(f'{label} is invalid: expected a relative path with no "..", not "."')
        changed[path] = None
        if len(changed) > limits.MAX_CHANGED_PATHS:
            raise BadInput(f"the changed paths exceed the limit of {limits.MAX_CHANGED_PATHS:,}")
    return list(changed)


def _lines(source: str) -> list[tuple[str, str]]:
    label = "the list of changed paths"
    data = _read(_STDIN if source == "-" else source, label, limits.MAX_CHANGED_PATHS_BYTES)
    lines = re.split(r"\r?\n", data.decode("utf-8-sig", errors="replace"))
    return [(f"line {number} of {label}", line) for number, line in enumerate(lines, 1) if line]


def _read(source: str | int, label: str, max_bytes: int) -> bytes:
    try:
        with open(source, "rb", closefd=source != _STDIN) as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise BadInput(f"{label} cannot be read: {error.strerror}") from None
    if len(data) > max_bytes:
        raise BadInput(f"{label} is larger than the limit of {max_bytes // 2**10:,} KiB")
    return data


def _describe_syntax_error(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if not rest:
        return "the file ends too early" if before else "the file is empty"
    if rest.startswith("```"):
        return "remove the Markdown fence"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if before.endswith(",") and rest[0] in "]}":
        return "remove the comma before this bracket"
    return error.msg.lower().removesuffix(" at").removesuffix(" starting")


def _check_limits(value: object, label: str, depth: int = 1) -> None:
    if not isinstance(value, dict | list):
        return
    if depth > limits.MAX_DEPTH:
        raise _too_deep(label)
    if isinstance(value, list) and len(value) > limits.MAX_ITEMS:
        raise BadInput(f"{label} has a list longer than the limit of {limits.MAX_ITEMS:,} items")
    for child in value.values() if isinstance(value, dict) else value:
        _check_limits(child, label, depth + 1)


def _too_deep(label: str) -> BadInput:
    return BadInput(f"{label} is nested deeper than the limit of {limits.MAX_DEPTH} levels")
