"""White space, paths and timestamps, as the handoff format defines them.

Paths are compared as text: case matters, globs are not expanded, and the disk is not read.
"""

import calendar
import re
from collections.abc import Container

# This is JavaScript's white space, since the format is defined in JavaScript. Python's lacks
# U+FEFF, and adds U+001C to U+001F.
WHITE_SPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)

_ROOTED = re.compile(r"[/\\]|[A-Za-z]:")
_DATETIME = re.compile(
    rf"(\d{{4}})-(\d\d)-(\d\d)(?P<separator>[T{WHITE_SPACE}])(\d\d):(\d\d):(\d\d)(?:\.\d+)?"
    r"(?P<zone>Z|(?P<sign>[+-])(?P<hours>[01]\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?)",
    re.ASCII | re.IGNORECASE,
)
_MINUTES_A_DAY = 24 * 60


def trimmed(text: str) -> str:
    return text.strip(WHITE_SPACE)


def parts_of(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def normalised(path: str) -> str | None:
    """Return a relative path in normal form, or None if it is absolute, empty or has ".."."""
    parts = parts_of(path)
    return None if _ROOTED.match(path) or ".." in parts or not parts else "/".join(parts)


def is_under(path: str, folders: Container[str | None]) -> bool:
    """Whether a normalised path is one of `folders`, or lies in one."""
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return bool(path)


def is_valid_datetime(text: str) -> bool:
    """Whether the text is a real date and time, in the schema's lenient format.

    `datetime` cannot decide this: it refuses leap seconds and the year 0, and accepts forms that
    the format does not.
    """
    if not (found := _DATETIME.fullmatch(text)):
        return False
    year, month, day, hour, minute, second = map(int, found.group(1, 2, 3, 5, 6, 7))
    if not (1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]):
        return False
    offset = int(found["hours"] or 0) * 60 + int(found["minutes"] or 0)
    utc_minute = hour * 60 + minute + (offset if found["sign"] == "-" else -offset)
    may_leap = (utc_minute + 1) % _MINUTES_A_DAY == 0
    return hour < 24 and minute < 60 and second < (61 if may_leap else 60)


def is_rfc_3339(text: str) -> bool:
    """Whether a text that passes `is_valid_datetime` also has the stricter form of RFC 3339."""
    found = _DATETIME.fullmatch(text)
    if not found or found["separator"] not in "Tt":
        return False
    return not found["sign"] or ":" in found["zone"]
