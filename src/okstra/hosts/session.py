"""Reading what a host passes to its hooks. Every session imports this, so keep it light."""

import json
import os
import sys

_MAX_EVENT_BYTES = 2**20


def is_inside_worker() -> bool:
    """Whether this is a worker's session, whose hooks must not touch the lead's runs or panes."""
    return bool(os.environ.get("OKSTRA_WORKER_ID"))


def hook_field(name: str) -> str | None:
    """Read the JSON object on stdin, and return one of its text fields, or None if it has none."""
    if sys.stdin is None or sys.stdin.isatty():
        return None
    try:
        value = json.loads(sys.stdin.buffer.read(_MAX_EVENT_BYTES))[name]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
    return value if isinstance(value, str) and value and "\0" not in value else None
