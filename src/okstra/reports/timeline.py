"""The attempts of a run, laid out on one axis of time."""

from dataclasses import dataclass
from datetime import timedelta

from okstra.contracts.report import AttemptSpan, Execution

THINNEST_BAR = 0.6
"""In percent. An instant attempt must still be seen."""

_MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True)
class Bar:
    attempt: AttemptSpan
    duration_ms: float
    left: float
    width: float
    """Both in percent of the axis."""


class Timeline:
    def __init__(self, jobs: list[Execution]) -> None:
        attempts = [attempt for job in jobs for attempt in job.attempts]
        moments = [at for span in attempts for at in (span.started_at, span.ended_at) if at]
        self._bounds = (min(moments), max(moments)) if moments else None

    @property
    def span_ms(self) -> float:
        return (self._bounds[1] - self._bounds[0]) / _MILLISECOND if self._bounds else 0

    def bars(self, job: Execution) -> list[Bar]:
        """An attempt that never ended runs to the end of the axis."""
        if not self._bounds:
            return []
        start, end = self._bounds
        percent_per_ms = 100 / (self.span_ms or 1)
        bars = []
        for attempt in job.attempts:
            took = ((attempt.ended_at or end) - attempt.started_at) / _MILLISECOND
            width = max(took * percent_per_ms, THINNEST_BAR)
            left = min((attempt.started_at - start) / _MILLISECOND * percent_per_ms, 100 - width)
            bars.append(Bar(attempt, took, round(left, 2), round(width, 2)))
        return bars

    def busy_ms(self, job: Execution) -> float:
        return sum(bar.duration_ms for bar in self.bars(job))
