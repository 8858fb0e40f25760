"""The two standards that `created_at` is held to: a lenient format, and then RFC 3339."""

import calendar
import re

from okstra.handoff.values import WHITE_SPACE

_MOMENT = re.compile(
    rf"(\d{{4}})-(\d\d)-(\d\d)(?P<separator>[T{WHITE_SPACE}])(\d\d):(\d\d):(\d\d)(?:\.\d+)?"
    r"(?P<zone>Z|(?P<sign>[+-])(?P<hours>[01]\d|2[0-3])(?::?(?P<minutes>[0-5]\d))?)",
    re.ASCII | re.IGNORECASE,
)
_MINUTES_A_DAY = 24 * 60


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
