"""The wall clock, read in one place so that a test can replace it."""

import time
from datetime import UTC, datetime


def now() -> datetime:
    """Return the time in UTC, cut to the milliseconds that stored files keep."""
    return datetime.fromtimestamp(time.time_ns() // 1_000_000 / 1000, UTC)
