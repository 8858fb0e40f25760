"""Paths and white space, as the format understands them. No globs, no disk, and case counts."""

import calendar
import re
from collections.abc import Container

# JavaScript's, since the format is defined there. Python's lacks U+FEFF and adds U+001C to U+001F.
WHITE_SPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)

_ROOTED = re.compile(r"[/\\]|[A-Za-z]:")
_MOMENT = re.compile(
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
    """None if it is invalid."""
    parts = parts_of(path)
    return None if _ROOTED.match(path) or ".." in parts or not parts else "/".join(parts)


def is_under(path: str, folders: Container[str | None]) -> bool:
    """Whether a normalised path is one of `folders`, or lies in one."""
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return bool(path)


def is_real_moment(text: str) -> bool:
    """`datetime` would refuse a leap second and the year 0, and accept much that is no moment."""
    if not (found := _MOMENT.fullmatch(text)):
        return False
    year, month, day, hour, minute, second = map(int, found.group(1, 2, 3, 5, 6, 7))
    if not (1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]):
        return False
    offset = int(found["hours"] or 0) * 60 + int(found["minutes"] or 0)
    utc_minute = hour * 60 + minute + (offset if found["sign"] == "-" else -offset)
    may_leap = (utc_minute + 1) % _MINUTES_A_DAY == 0
    return hour < 24 and minute < 60 and second < (61 if may_leap else 60)


def is_rfc_3339(text: str) -> bool:
    """Of a text that is a real moment."""
    found = _MOMENT.fullmatch(text)
    if not found or found["separator"] not in "Tt":
        return False
    return not found["sign"] or ":" in found["zone"]
