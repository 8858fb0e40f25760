"""Asking an agent for a value of some type, and finding that value in its answer."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from okstra.util.errors import InvalidAnswer
from okstra.util.text import one_line
from okstra.workflow.embedded_json import Broken, objects_and_arrays
from okstra.workflow.thinking import without_thinking
from okstra.workflow.values import UnusableValue, adapter_of, describe_errors

_FENCED = re.compile(
    r"^[ \t]*+```[^\n`]*+\n((?:(?![ \t]*+```)[^\n]*+\n)*+)[ \t]*+```", re.MULTILINE
)
_KINDS: dict[str, type] = {"object": dict, "array": list, "integer": int, "boolean": bool}


def schema_of(returns: Any) -> str:
    """The JSON Schema of a type, as text. Raises `UnusableValue` if it has none."""
    try:
        return _schema_of(adapter_of(returns))
    except PydanticUserError:
        raise UnusableValue(f"{returns!r} has no JSON Schema") from None


@lru_cache(maxsize=1024)
def _schema_of(adapter: TypeAdapter[Any]) -> str:
    return json.dumps(adapter.json_schema(), ensure_ascii=False)


def with_schema(prompt: str, returns: Any) -> str:
    return (
        f"{prompt.rstrip()}\n\n"
        "Answer with exactly one JSON value that is valid against this JSON Schema, "
        f"and with nothing else:\n\n```json\n{schema_of(returns)}\n```\n"
    )


def read_value(answer: str, returns: Any) -> Any:
    """The one value of type `returns` in an answer, be it bare, in a code fence or amid prose.

    Raises `InvalidAnswer` with what the agent has to put right.
    """
    adapter, values, faults = adapter_of(returns), list[Any](), list[tuple[int, str]]()
    for candidate in _candidates(without_thinking(answer).strip(), json.loads(schema_of(returns))):
        if isinstance(candidate, Broken):
            faults.append((len(candidate.source), f"the JSON {candidate.fault}"))
            continue
        text = json.dumps(candidate)
        try:
            value = adapter.validate_json(text)
            # No step or result could hold NaN or infinity, which a huge number also turns into.
            given = adapter.dump_python(value, exclude_unset=True, warnings=False)
            json.dumps(given, allow_nan=False, skipkeys=True, default=str)
            values.append((len(text), value))
        except ValidationError as error:
            faults.append((len(text), describe_errors(error)))
        except Exception as error:  # That check, or a validator of the user's, has tripped.
            faults.append((len(text), one_line(f"{type(error).__name__}: {error}")))
    if any(value != values[0][1] for _, value in values[1:]):
        raise InvalidAnswer(f"found {len(values)} JSON values that differ, expected exactly one")
    # The longest candidate is the likeliest to be the answer. If that one is wrong, a stray `[]`
    # or `[1]` in the prose must not be taken in its place.
    if faults and (not values or max(faults)[0] > values[0][0]):
        raise InvalidAnswer(max(faults)[1])
    if not values:
        raise InvalidAnswer("found no JSON value that fits the schema")
    return values[0][1]


def check_value(answer: str, returns: Any) -> str:
    """The supervisor's check of an answer, which is kept as it is."""
    read_value(answer, returns)
    return answer


def _candidates(text: str, schema: dict[str, Any]) -> list[object]:
    """The JSON values that may be the answer: all of the text, or else its likeliest parts."""
    whole = _parsed(text)
    if schema.get("type") == "string" and not (whole and isinstance(whole[0], str)):
        # A model often leaves out the quotes, and any code in a text is a part of that text.
        blocks = [only[1]] if (only := _FENCED.fullmatch(text)) else []
        if schema.keys() & {"enum", "const"}:  # Prose can be no part of one of a few fixed words.
            blocks = _FENCED.findall(text)
        return [v for block in blocks for v in _parsed(block) if isinstance(v, str)] or [text]
    if whole:
        return whole

    def of_the_right_kind(values: Iterable[object]) -> list[object]:
        """Without an echo of the schema, and without the arrays in an answer about an object."""
        kind = _KINDS.get(schema.get("type", ""), object)
        return [v for v in values if isinstance(v, kind | Broken) and (not schema or v != schema)]

    blocks = _FENCED.findall(text)
    return (
        of_the_right_kind(value for block in blocks for value in _parsed(block))
        or of_the_right_kind(objects_and_arrays(text))
        or _parsed(text.rpartition("\n")[2])
        or [*objects_and_arrays(text)[-1:]]  # It is of the wrong kind, and the fault will say so.
    )


def _parsed(text: str) -> list[object]:
    """The value that all of `text` is, or nothing. It is a list, since `null` is a value too."""
    with suppress(ValueError, RecursionError):
        return [json.loads(text)]
    return []
