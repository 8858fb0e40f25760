"""Telling a worker that could read nothing from one that made a slip."""

from okstra.contracts.base import Reason
from okstra.journal.retry import Failure
from okstra.util.text import one_line

_FORGIVEN_FAILURES = 1
"""How many failed reads are harmless. A prompt often holds all that is needed."""


class ReadCounter:
    """A count of a worker's reads, to tell one that could read nothing from one that slipped.

    A search that finds nothing is a success.
    """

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
