"""The format of a handoff and of a manifest, and the faults of a file against it."""

from collections.abc import Iterable

from okstra.contracts import handoff as limits
from okstra.contracts.handoff import Diagnostic
from okstra.handoff.shapes import (
    UNKNOWN_KEY,
    CheckedString,
    IntegerOrNull,
    ListOf,
    OneOf,
    Record,
    Text,
    matching,
)
from okstra.handoff.times import is_real_moment

_TEXT = Text(limits.LONGEST_TEXT)
_PATH = Text(limits.LONGEST_PATH)
_PATHS = ListOf(_PATH, unique=True)

_ID = matching(
    rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{limits.LONGEST_ID - 1}}}",
    f'an ASCII letter or digit, then up to {limits.LONGEST_ID - 1} of those or ".", "_" and "-"',
)
_MOMENT = CheckedString("schema_format", is_real_moment, "a real date and time, with a zone")
_TASK = Record({"title": Text(limits.LONGEST_TITLE), "objective": Text(limits.LONGEST_OBJECTIVE)})
_SCOPE = Record({"paths": ListOf(_PATH, non_empty=True, unique=True)}, {"excludes": _PATHS})
_SOURCE = Record(
    {"path": _PATH, "rev": Text(limits.LONGEST_REVISION)},
    {"hash": matching("sha(256|512):[0-9A-Fa-f]+", '"sha256:" or "sha512:", then hex digits')},
)
_BLOCKER = Record({"reason": _TEXT, "needed": _TEXT})
_STATE = Record({"done": ListOf(_TEXT), "next": ListOf(_TEXT), "blocked": ListOf(_BLOCKER)})
_RISK = Record(
    {"severity": OneOf("low", "medium", "high"), "description": _TEXT}, {"mitigation": _TEXT}
)
_CHECK = Record(
    {"check": _TEXT, "status": OneOf("pass", "fail", "not_run"), "summary": _TEXT},
    {"exit_code": IntegerOrNull()},
)

_HANDOFF = Record(
    required={
        "version": OneOf(limits.VERSION),
        "profile": OneOf("minimal", "full"),
        "id": _ID,
        "created_at": _MOMENT,
        "task": _TASK,
        "state": _STATE,
        "risks": ListOf(_RISK),
        "verification": ListOf(_CHECK),
    },
    optional={
        "scope": _SCOPE,
        "sources": ListOf(_SOURCE, non_empty=True),
        "ext": Record(allows_other_keys=True),
    },
)
_MANIFEST = Record(
    {
        "version": OneOf(limits.VERSION),
        "task_id": Text(limits.LONGEST_ID),
        "read": _PATHS,
        "write": _PATHS,
        "validation": ListOf(_TEXT, unique=True),
    }
)


def handoff_faults(value: object) -> list[Diagnostic]:
    return _in_order([*_HANDOFF.faults(value, ()), *_gaps_of_a_full_profile(value)])


def manifest_faults(value: object) -> list[Diagnostic]:
    return _in_order(_MANIFEST.faults(value, ()))


def _gaps_of_a_full_profile(value: object) -> list[Diagnostic]:
    if not isinstance(value, dict) or value.get("profile") != "full":
        return []
    gaps = [
        Diagnostic("schema_required", (key,), 'missing, and required by the profile "full"')
        for key in ("scope", "sources")
        if key not in value
    ]
    whole = Diagnostic("schema_if", (), 'the profile "full" needs both "scope" and "sources"')
    return [whole, *gaps] if gaps else []


def _in_order(faults: Iterable[Diagnostic]) -> list[Diagnostic]:
    """An unknown key sorts by its name. Only then is the name hidden, since it is input."""
    return [
        fault._replace(place=(*fault.place[:-1], "@unknown"))
        if fault.code == UNKNOWN_KEY
        else fault
        for fault in sorted(faults, key=lambda fault: (fault.pointer, fault.code))
    ]
