"""Detection of the machine's having slept while a waiter followed its workers."""

import time
from datetime import datetime

from okstra.observe.liveness import LivenessLimits, Moment
from okstra.util import clock

_LEAST_SLEEP_SECONDS = 1
_SHARE_OF_A_GRACE = 0.1
"""The share of a grace period that a delay must exceed to count as sleep.

A shorter one is put down to load, or a busy machine could keep a dead worker alive.
"""


class SleepDetector:
    """A waiter's clock, which takes a probe far later than planned to mean that the machine slept.

    That also covers a paused virtual machine and a clock that was set forward, which a comparison
    with the monotonic clock would not.
    """

    def __init__(self, limits: LivenessLimits | None = None) -> None:
        limits = limits or LivenessLimits()
        grace = min(limits.launch_grace, limits.max_idle)
        self._least_sleep = max(_LEAST_SLEEP_SECONDS, grace * _SHARE_OF_A_GRACE)
        self._looked_at, self._cpu_then = clock.now(), time.process_time()
        self._planned_seconds = 0.0
        self._woke_at: datetime | None = None

    def plan_to_wait(self, seconds: float) -> float:
        """Record how long the waiter itself will sleep before its next probe, and return that."""
        self._planned_seconds += seconds
        return seconds

    def now(self) -> Moment:
        now, cpu = clock.now(), time.process_time()
        explained = self._planned_seconds + cpu - self._cpu_then
        if (now - self._looked_at).total_seconds() - explained > self._least_sleep:
            self._woke_at = now
        self._looked_at, self._cpu_then, self._planned_seconds = now, cpu, 0
        return Moment(now, self._woke_at)
