"""What a host tells its hooks. Every session pays for these imports: keep them few."""

import json
import os
import sys

_MAX_EVENT_BYTES = 2**20


def is_inside_worker() -> bool:
    """A worker's session fires the hooks too, and must leave the lead's things alone."""
    return bool(os.environ.get("OKSTRA_WORKER_ID"))


def hook_field(name: str) -> str | None:
    """A text field of the JSON object on stdin, which this consumes. None if there is none."""
    if sys.stdin is None or sys.stdin.isatty():
        return None
    try:
        value = json.loads(sys.stdin.buffer.read(_MAX_EVENT_BYTES))[name]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
    return value if isinstance(value, str) and value and "\0" not in value else None
