"""The debug log: the commands that okstra runs, what it waits for, and the errors it ignores.

Every entry has a fixed event name, and its facts as fields. The log is off until `enable_logging`
is called. While it is off, each function here returns at once, and structlog, which is slow to
import, is not loaded.
"""

import contextlib
import time
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from okstra.util.log_output import LogOutput

LogFormat = Literal["text", "json"]

_output: "LogOutput | None" = None
# Not structlog's own context variables, which would add our fields to a host program's log.
_context: ContextVar[Mapping[str, object]] = ContextVar("okstra_log_context")
_NOTHING_BOUND = contextlib.nullcontext()


class Logger(Protocol):
    """A logger that takes an event name and fields, as `structlog.get_logger()` returns."""

    def debug(self, event: str, /, **fields: Any) -> object: ...


def enable_logging(logger: Logger | None = None, *, log_format: LogFormat = "text") -> None:
    """Turn on the log that `okstra --verbose` shows, for this process.

    Entries go to `logger`, with secrets already redacted. Without one they go to stderr, as
    `log_format`. structlog's global configuration is neither read nor changed.
    """
    from okstra.util.log_output import LogOutput

    global _output
    flush()
    _output = LogOutput(logger, log_format)


def output() -> "LogOutput | None":
    """Where the log goes, or None while it is off."""
    return _output


def debug(event: str, /, **fields: object) -> None:
    """Log one entry. Fields that are None are left out, and `exit_code` is shown as `exitCode`."""
    if _output:
        _output.log(event, _context.get({}), fields)


def bound(**ids: object) -> contextlib.AbstractContextManager[None]:
    """Add `ids` to each entry of this block, and of the tasks and anyio threads that it starts."""
    return _binding(ids) if _output else _NOTHING_BOUND


@contextlib.contextmanager
def _binding(ids: Mapping[str, object]) -> Iterator[None]:
    token = _context.set({**_context.get({}), **ids})
    try:
        yield
    finally:
        _context.reset(token)


@contextlib.contextmanager
def timed(event: str, /, **fields: object) -> Iterator[dict[str, object]]:
    """Log `event` when the block ends, with its duration and whatever it adds to the dict."""
    outcome: dict[str, object] = {}
    began = time.perf_counter()
    try:
        yield outcome
    except BaseException as error:
        outcome["error_type"] = type(error).__name__
        raise
    finally:
        debug(event, duration_ms=round((time.perf_counter() - began) * 1000, 1), **outcome | fields)


def swallowed(error: BaseException) -> None:
    """Log an error that was caught, and that the user will not otherwise be told about."""
    if _output:
        where = None
        if caught := error.__traceback__:  # It starts at the frame that caught the error.
            where = f"{caught.tb_frame.f_globals['__name__']}:{caught.tb_lineno}"
        debug("error.swallowed", where=where, error_type=type(error).__name__, error=error)


class suppress(contextlib.suppress):  # noqa: N801 - It is named after the class that it extends.
    """`contextlib.suppress`, which also logs the error.

    Use the plain one for control flow, such as `WouldBlock` or a file that is usually missing.
    """

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        is_suppressed = super().__exit__(kind, error, traceback)
        if error is not None and is_suppressed:
            swallowed(error)
        return is_suppressed


def hide(secrets: Iterable[str]) -> None:
    """Redact these values in every later entry."""
    if _output:
        _output.redactor.add(secrets)


def flush() -> None:
    """Wait for queued entries to be written. Call it before `os._exit`, which would lose them."""
    if _output and _output.stderr:
        _output.stderr.flush()
