"""The wall clock, read in one place so that a test can replace it."""

import time
from datetime import UTC, datetime


def now() -> datetime:
    """The time, to the millisecond that files keep."""
    return datetime.fromtimestamp(time.time_ns() // 1_000_000 / 1000, UTC)
