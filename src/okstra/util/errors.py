"""Errors that okstra shows to its user. Any other exception is a bug in okstra."""

from collections.abc import Sequence
from typing import NamedTuple


class Fault(NamedTuple):
    """One problem with an input: where it is, and what to do about it."""

    message: str
    job: str | None = None
    key: str | None = None
    found: str | None = None
    expected: str | None = None
    suggestion: str | None = None

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.job and f"job {self.job}", self.key]))
        text = f"{place}: {self.message}" if place else self.message
        return f'{text}. Did you mean "{self.suggestion}"?' if self.suggestion else text


class OkstraError(Exception):
    """The base of every error that okstra raises on purpose."""


class BadInput(OkstraError):
    """The request was refused, and nothing was started or changed."""

    def __init__(self, headline: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__("\n  ".join([headline, *map(str, faults)]))
        self.faults = list(faults)

    @classmethod
    def listing(cls, source: str, faults: Sequence[Fault]) -> "BadInput":
        count = "1 fault" if len(faults) == 1 else f"{len(faults)} faults"
        return cls(f"{source}: {count}, nothing was started", faults)


class RunHalted(OkstraError):
    """The run could not go on, as on a full disk. Its workers are gone, and it can be resumed."""


class InvalidAnswer(Exception):
    """A worker's answer is not what its job asked for. Its next attempt is shown this message."""


def describe_os_error(error: OSError) -> str:
    cause = error.strerror or str(error)
    path = error.filename2 or error.filename
    return f"{path}: {cause}" if path else cause


def describe_error(error: Exception) -> str:
    """Word an error for a message, which may be an `OSError` or one of okstra's own."""
    return describe_os_error(error) if isinstance(error, OSError) else str(error)


OUT_OF_THREADS = "the system allows no more threads or processes (see `ulimit -u` and pids.max)"


def is_out_of_threads(error: BaseException) -> bool:
    """Whether a thread could not be started. Python has no type of its own for that."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_out_of_threads, error.exceptions))
    return isinstance(error, RuntimeError) and "can't start new thread" in str(error)
