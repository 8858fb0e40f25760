"""Telling a worker that could read nothing from one that made a slip."""

from okstra.contracts.base import Reason
from okstra.journal.retry import Failure
from okstra.util.text import one_line

_FORGIVEN_FAILURES = 1
"""A prompt often holds all that is needed, so one wrong path proves nothing."""


class Reads:
    """A tally of a worker's attempts to read. A search that finds nothing is a success."""

    def __init__(self) -> None:
        self.has_succeeded = False
        self._failures = 0
        self._first_error = ""

    def succeeded(self) -> None:
        self.has_succeeded = True

    def failed(self, error: str) -> None:
        self._failures += 1
        self._first_error = self._first_error or one_line(error, 300)

    def fault(self) -> Failure | None:
        if self.has_succeeded or self._failures <= _FORGIVEN_FAILURES:
            return None
        return Failure(
            Reason.RESULT_MISSING,
            f"all {self._failures} of its reads failed, so its answer does not count. "
            f"The first: {self._first_error or 'no cause was given'}",
        )
