"""Comparing documents by their content: a digest, and the differences from a recomputed one."""

import json
from collections.abc import Iterator
from typing import Any

from okstra.contracts.base import Model
from okstra.util.text import digest_of, quoted


def content_digest(document: Model, only: dict[str, Any] | None = None) -> str:
    """Digest a document. Defaults are left out, so that adding a field keeps old digests valid."""
    content = document.model_dump(mode="json", include=only, exclude_defaults=True)
    return digest_of(json.dumps(content, sort_keys=True, separators=(",", ":")))


def document_differences(found: Model, expected: Model, place: str = "") -> Iterator[str]:
    return differences(found.model_dump(mode="json"), expected.model_dump(mode="json"), place)


def differences(found: Any, expected: Any, place: str) -> Iterator[str]:
    """Yield a line for each place at which two JSON values differ."""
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
