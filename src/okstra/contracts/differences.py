"""Listing the differences between a stored document and the one recomputed from its records."""

from collections.abc import Iterator
from typing import Any

from okstra.contracts.base import Model
from okstra.util.text import quoted


def document_differences(found: Model, expected: Model, place: str = "") -> Iterator[str]:
    return differences(found.model_dump(mode="json"), expected.model_dump(mode="json"), place)


def differences(found: Any, expected: Any, place: str) -> Iterator[str]:
    if found == expected:
        return
    if isinstance(found, dict) and isinstance(expected, dict):
        for key in expected | found:
            yield from differences(found.get(key), expected.get(key), f"{place}.{key}")
    elif isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        for index, (item, other) in enumerate(zip(found, expected, strict=True)):
            label = item.get("findingId", index) if isinstance(item, dict) else index
            yield from differences(item, other, f"{place}[{label}]")
    else:
        place = place.removeprefix(".")
        yield f"{place}: found {quoted(found, 80)}, recomputed as {quoted(expected, 80)}"
