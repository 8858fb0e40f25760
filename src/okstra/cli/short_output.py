"""What `--summary` prints besides a run's summary: errors, dry runs and lists, all as short."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from okstra.observe.summary import cut_to_bytes, fits
from okstra.util.errors import BadInput, OkstraError
from okstra.util.text import printable

_ERROR_BYTES = 600
_FAULT_BYTES = 300


def _line(facts: Mapping[str, Any]) -> str:
    return printable(json.dumps(facts, ensure_ascii=False, separators=(",", ":")))


def _fullest(count: int, line_with: Callable[[int], str]) -> str:
    """The line with as many of `count` entries as fit."""
    kept = 0
    while kept < count and fits(line_with(kept + 1)):
        kept += 1
    return line_with(kept)


def _omitting(**counts: int) -> dict[str, Any]:
    omitted = {name: count for name, count in counts.items() if count}
    return {"omitted": omitted} if omitted else {}


def _cut(text: str, most: int) -> tuple[str, int]:
    """The start of a text, and how many characters it has lost."""
    text = printable(text)
    kept = cut_to_bytes(text, most)
    return (text, 0) if kept == text else (f"{kept}…", len(text) - len(kept))


def _headline(error: OkstraError) -> tuple[str, int]:
    has_faults = isinstance(error, BadInput) and error.faults
    return _cut(str(error).partition("\n")[0] if has_faults else str(error), _ERROR_BYTES)


def error_text(error: OkstraError) -> str:
    """An error for stderr. Its faults are on stdout alone, so that a lead reads them once."""
    return _headline(error)[0]


def error_line(error: OkstraError) -> str:
    faults = error.faults if isinstance(error, BadInput) else []
    headline, lost = _headline(error)

    def line_with(count: int) -> str:
        listed, characters = [], lost
        for fault in faults[:count]:
            # The message already says what was found and what was expected.
            brief = fault._replace(
                job=fault.job and fault.job.strip('"'), found=None, expected=None
            )
            cuts = {key: _cut(text, _FAULT_BYTES) for key, text in brief._asdict().items() if text}
            listed.append({key: text for key, (text, _) in cuts.items()})
            characters += sum(cut for _, cut in cuts.values())
        omitted = _omitting(faults=len(faults) - count, characters=characters)
        return _line({"ok": False, "error": headline, "faults": listed} | omitted)

    return _fullest(len(faults), line_with)


def list_line(key: str, entries: list[dict[str, Any]], rest: Mapping[str, Any]) -> str:
    """An object with the first of `entries` under `key`, and with all of `rest`."""

    def line_with(count: int) -> str:
        return _line({key: entries[:count], **rest} | _omitting(**{key: len(entries) - count}))

    return _fullest(len(entries), line_with)


def dry_run_line(facts: Mapping[str, Any]) -> str:
    """What a dry run would print as JSON, less its biggest values. Their entries are counted."""
    kept = {"ok": True, "dryRun": True, **facts}
    omitted: dict[str, int] = {}
    sizes = {key: len(_line({key: value}).encode()) for key, value in facts.items()}
    for key in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if fits(_line(kept | _omitting(**omitted))):
            break
        value = kept.pop(key)
        omitted[key] = len(value) if isinstance(value, list | dict) else 1
    return _line(kept | _omitting(**omitted))
