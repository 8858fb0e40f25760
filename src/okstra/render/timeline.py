"""The attempts of a run, laid out on one axis of time."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from okstra.contracts.report import Execution
from okstra.contracts.rows import AttemptSpan

THINNEST_BAR = 0.6
"""In percent. An instant attempt must still be seen."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Bar:
    attempt: AttemptSpan
    duration_ms: int
    left: float
    width: float
    """Both in percent of the axis."""


class Timeline:
    def __init__(self, jobs: list[Execution]) -> None:
        attempts = [attempt for job in jobs for attempt in job.attempts]
        moments = [_ms(at) for span in attempts for at in (span.started_at, span.ended_at) if at]
        self._start, self._end = min(moments, default=0), max(moments, default=0)
        self.span_ms = self._end - self._start

    def bars(self, job: Execution) -> list[Bar]:
        return [self._bar(attempt) for attempt in job.attempts]

    def busy_ms(self, job: Execution) -> int:
        return sum(bar.duration_ms for bar in self.bars(job))

    def _bar(self, attempt: AttemptSpan) -> Bar:
        """An attempt that never ended runs to the end of the axis."""
        start = _ms(attempt.started_at)
        took = (_ms(attempt.ended_at) if attempt.ended_at else self._end) - start
        percent_per_ms = 100 / (self.span_ms or 1)
        width = max(took * percent_per_ms, THINNEST_BAR)
        left = min((start - self._start) * percent_per_ms, 100 - width)
        return Bar(attempt, took, round(left, 2), round(width, 2))


def _ms(moment: datetime) -> int:
    """Cut as a stored time is, so that a report renders alike before and after it is stored."""
    return (moment - _EPOCH) // timedelta(milliseconds=1)
