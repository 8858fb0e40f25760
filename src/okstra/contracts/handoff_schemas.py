"""The JSON Schemas of a handoff and of a manifest, which `okstra lint` checks files against.

They are written out, and not generated from models, because the format names each fault after the
keyword that found it. A `description` completes the sentence "expected ..." in a diagnostic.
"""

from typing import Any

from okstra.contracts import handoff as limits

Schema = dict[str, Any]


def _text(longest: int) -> Schema:
    return {"type": "string", "minLength": 1, "maxLength": longest}


def _matching(pattern: str, description: str) -> Schema:
    # Python's `$` also matches before a final line break, and JavaScript's does not.
    return {"type": "string", "pattern": rf"^{pattern}$(?!\n)", "description": description}


def _list(items: Schema, **keywords: object) -> Schema:
    return {"type": "array", "items": items, **keywords}


def _object(required: dict[str, Schema], optional: dict[str, Schema] | None = None) -> Schema:
    return {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }


_TEXT = _text(limits.LONGEST_TEXT)
_PATH = _text(limits.LONGEST_PATH)
_PATHS = _list(_PATH, uniqueItems=True)

_ID = _matching(
    f"[A-Za-z0-9][A-Za-z0-9._-]{{0,{limits.LONGEST_ID - 1}}}",
    f'an ASCII letter or digit, then up to {limits.LONGEST_ID - 1} of those or ".", "_" and "-"',
)
_DATE_TIME = {
    "type": "string",
    "format": "date-time",
    "description": "a real date and time, with a zone",
}
_TASK = _object(
    {"title": _text(limits.LONGEST_TITLE), "objective": _text(limits.LONGEST_OBJECTIVE)}
)
_SCOPE = _object({"paths": _PATHS | {"minItems": 1}}, {"excludes": _PATHS})
_SOURCE = _object(
    {"path": _PATH, "rev": _text(limits.LONGEST_REVISION)},
    {"hash": _matching("sha(256|512):[0-9A-Fa-f]+", '"sha256:" or "sha512:", then hex digits')},
)
_BLOCKER = _object({"reason": _TEXT, "needed": _TEXT})
_STATE = _object({"done": _list(_TEXT), "next": _list(_TEXT), "blocked": _list(_BLOCKER)})
_RISK = _object(
    {"severity": {"enum": ["low", "medium", "high"]}, "description": _TEXT}, {"mitigation": _TEXT}
)
_CHECK = _object(
    {"check": _TEXT, "status": {"enum": ["pass", "fail", "not_run"]}, "summary": _TEXT},
    {"exit_code": {"type": ["integer", "null"], "description": "an integer or null"}},
)

HANDOFF = _object(
    required={
        "version": {"const": limits.VERSION},
        "profile": {"enum": ["minimal", "full"]},
        "id": _ID,
        "created_at": _DATE_TIME,
        "task": _TASK,
        "state": _STATE,
        "risks": _list(_RISK),
        "verification": _list(_CHECK),
    },
    optional={"scope": _SCOPE, "sources": _list(_SOURCE, minItems=1), "ext": {"type": "object"}},
) | {
    "if": {"properties": {"profile": {"const": "full"}}, "required": ["profile"]},
    "then": {"required": ["scope", "sources"]},
}

MANIFEST = _object(
    {
        "version": {"const": limits.VERSION},
        "task_id": _text(limits.LONGEST_ID),
        "read": _PATHS,
        "write": _PATHS,
        "validation": _list(_TEXT, uniqueItems=True),
    }
)
