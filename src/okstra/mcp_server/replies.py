"""Cutting replies to a size that fits in a model's context, however large the run is."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from okstra.util.loose_json import Json

MAX_BYTES = 40_000
"""The limit on a whole message, as it is sent."""
_ENVELOPE_BYTES = 1_000
_HEAD_BYTES = 12_000
_ENTRY_BYTES = 4_000
TEXT_BYTES = 20_000
"""The size of one page of a long text."""
PAGE_ENTRIES = 50
DRY_RUN_BYTES = 8_000
_LONGEST_TEXT, _SHORTEST_TEXT = 8_000, 16
_CHARACTERS_PER_ITEM = 16
"""When texts are cut to N characters, lists are cut to N divided by this many items."""


def as_text(reply: object) -> str:
    text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()  # A lone surrogate cannot be sent.


def whole(reply: Json) -> Json:
    """Return a reply that is not paged, cut to fit."""
    return clipped(reply, MAX_BYTES - _ENVELOPE_BYTES)


def page(
    head: Json, key: str, entries: Iterable[Json], *, total: int, offset: int, limit: int
) -> Json:
    """Return `head` with as many entries as fit under `key`. `entries` begin at `offset`."""
    head = clipped(head, _HEAD_BYTES)
    shown = list(_fitting(head, islice(entries, limit)))
    return head | position(total, offset, len(shown)) | {key: shown}


def last_page(head: Json, key: str, entries: list[Json], *, total: int) -> Json:
    """Return `head` with the last entries that fit under `key`, out of `total` in all."""
    head = clipped(head, _HEAD_BYTES)
    shown = list(_fitting(head, reversed(entries)))[::-1]
    return head | position(total, total - len(shown), len(shown)) | {key: shown}


def list_page(reply: Json, key: str, offset: int, limit: int = PAGE_ENTRIES) -> Json:
    """Return a reply in which the list under `key` has become a page."""
    head, entries = {name: reply[name] for name in reply if name != key}, reply[key]
    return page(head, key, entries[offset:], total=len(entries), offset=offset, limit=limit)


def text_page(reply: Json, key: str, offset: int) -> Json:
    """Return a reply in which the text under `key` has become a page, counted in characters."""
    head, text = {name: reply[name] for name in reply if name != key}, reply[key]
    shown = start_of(text[offset:], TEXT_BYTES)
    return clipped(head, _HEAD_BYTES) | position(len(text), offset, len(shown)) | {key: shown}


def start_of(text: str, max_bytes: int) -> str:
    """Return the longest start of a text that takes at most `max_bytes` on the wire."""
    lengths = range(1, min(len(text), max_bytes) + 1)
    return text[: bisect_right(lengths, max_bytes, key=lambda length: _size(text[:length]))]


def refusal(message: str) -> Json:
    """Turn an error into a reply. Its message is a headline, then an indented line per fault."""
    headline, *faults = message.split("\n  ")
    head = clipped({"ok": False, "error": headline}, _HEAD_BYTES)
    shown = [entry["fault"] for entry in _fitting(head, ({"fault": text} for text in faults))]
    return head | {"faultCount": len(faults), "faults": shown}


def position(total: int, offset: int, shown: int) -> Json:
    end = offset + shown
    return {"total": total, "offset": offset, "nextOffset": end if end < total else None}


def _fitting(head: Json, entries: Iterable[Json]) -> Iterator[Json]:
    room = MAX_BYTES - _ENVELOPE_BYTES - _size(head)
    for entry in entries:
        entry = clipped(entry, _ENTRY_BYTES)
        if (room := room - _size(entry)) < 0:
            return
        yield entry


def _size(value: Json | str) -> int:
    """Return a reply's size on the wire, where it is a string within JSON, so escaped twice."""
    return len(as_text(as_text(value)).encode())


def clipped(value: Json, max_bytes: int) -> Json:
    """Cut a value's longest texts and lists shorter and shorter, until it fits."""
    longest = _LONGEST_TEXT
    while True:
        cut: Json = _cut(value, longest)
        if _size(cut) <= max_bytes or longest <= _SHORTEST_TEXT:
            return cut
        longest //= 2


def _cut(value: Any, longest: int) -> Any:
    match value:
        case str() if len(value) > longest:
            return f"{value[:longest]}… ({len(value) - longest:,} more characters)"
        case list():
            kept = [_cut(item, longest) for item in value[: longest // _CHARACTERS_PER_ITEM]]
            left_out = len(value) - len(kept)
            return [*kept, f"… ({left_out:,} more)"] if left_out else kept
        case dict():
            return {key: _cut(item, longest) for key, item in value.items()}
    return value
