"""The structlog pipeline behind `okstra.util.log`. It is imported only when the log is on."""

import os
import re
import shlex
from collections.abc import Mapping
from datetime import datetime

import structlog
from structlog.typing import EventDict

from okstra.util import clock
from okstra.util.errors import BadInput
from okstra.util.log import LogFormat, Logger
from okstra.util.redaction import Redactor, secrets_in_environment
from okstra.util.stderr_queue import StderrQueue
from okstra.util.text import quoted, shortened, spelled_out

_LONGEST_FIELD = 2000
_PYDANTIC_INPUT = re.compile(r", input_value=.*")
_LOGFMT = structlog.processors.LogfmtRenderer(bool_as_flag=False)


class LogOutput:
    """The destination of the debug log: a host program's logger, or else stderr."""

    def __init__(self, logger: Logger | None, log_format: LogFormat) -> None:
        if log_format not in ("text", "json"):
            raise BadInput(f'log_format: found {quoted(log_format)}, expected "text" or "json"')
        self.is_json = log_format == "json"
        self.redactor = Redactor()
        self.redactor.add(secrets_in_environment(os.environ))
        self.stderr: StderrQueue | None = None
        if logger is None:
            lines = _line_renderer(is_json=self.is_json)
            self.stderr = StderrQueue(lambda count: str(lines.debug("log.dropped", lines=count)))
            logger = _line_renderer(self.stderr, is_json=self.is_json)
        self._logger = logger

    def log(self, event: str, ids: Mapping[str, object], fields: Mapping[str, object]) -> None:
        # Ids are never redacted: they are public, and a job's `env` often repeats its own id.
        shown = {name: self._safe(value) for name, value in fields.items() if value is not None}
        entry = {_camel_case(name): value for name, value in {**ids, **shown}.items()}
        self._logger.debug(event, **entry)

    def _safe(self, value: object) -> object:
        """A number, or text with no secret and no control character. A list is a command line."""
        if isinstance(value, int | float):
            return value
        if isinstance(value, list | tuple):
            # Word by word, because quoting would change how a secret is spelt.
            text = shlex.join(self.redactor.redact(str(word)) for word in value)
        else:
            # pydantic quotes its input with the middle cut out, which no redaction could match.
            text = self.redactor.redact(_PYDANTIC_INPUT.sub("]", str(value)))
        return spelled_out(shortened(text, _LONGEST_FIELD))


def _line_renderer(queue: StderrQueue | None = None, *, is_json: bool) -> Logger:
    """A logger that puts each line in `queue`, or without one returns it.

    It is built by hand, since `structlog.wrap_logger` fills gaps from the global configuration.
    """
    render = structlog.processors.JSONRenderer() if is_json else _as_text
    return structlog.BoundLogger(queue or structlog.ReturnLogger(), [_stamped, render], {})


def _stamped(_logger: object, level: str, entry: EventDict) -> EventDict:
    """With the keys that a journal event and a JSON progress line have."""
    now = clock.now().isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {"ts": now, "level": level, "event": entry.pop("event"), **entry}


def _as_text(logger: object, level: str, entry: EventDict) -> str:
    moment = datetime.fromisoformat(entry.pop("ts")).astimezone().time()
    head = f"{moment.isoformat('milliseconds')} {entry.pop('level')} {entry.pop('event')}"
    return f"{head} {_LOGFMT(logger, level, entry)}"


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))
