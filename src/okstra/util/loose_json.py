"""Lenient readers for another program's JSON, whose next version may change any shape.

A value of the wrong type is treated as missing.
"""

import json
from typing import Any

Json = dict[str, Any]
KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead from the top of a document to one value."""


def parse_object(text: str | bytes | bytearray) -> Json | None:
    """Parse a JSON object. Return None for any other value, and for text that is not JSON."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def object_at(parent: Json, key: str) -> Json:
    return value if isinstance(value := parent.get(key), dict) else {}


def objects_at(parent: Json, key: str) -> list[Json]:
    value = parent.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def nth_object_at(parent: Json, key: str, index: int) -> Json:
    value = parent.get(key)
    item = value[index] if isinstance(value, list) and index < len(value) else None
    return item if isinstance(item, dict) else {}


def as_list(value: object) -> list[object]:
    """Read a value that may be a list, one item without its list, or null."""
    return value if isinstance(value, list) else [] if value is None else [value]


def text_at(parent: Json, key: str) -> str:
    value = parent.get(key)
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def number_at(parent: Json, key: str) -> float | None:
    value = parent.get(key)
    return value if isinstance(value, int | float) and 0 <= value < 2**53 else None


def count_at(parent: Json, key: str) -> int:
    return int(number_at(parent, key) or 0)
