"""Turning an event into a line of the journal, and back.

A batch is one line, which may have 100,000 jobs. pydantic would hold several copies of such a line
at once, so its jobs go through it a few at a time.
"""

import re
from contextlib import suppress
from functools import cache
from typing import get_args

from pydantic import TypeAdapter, ValidationError

from okstra.contracts import events as ev
from okstra.contracts.batch import PlannedJob

_JOBS_AT_ONCE, _BYTES_AT_ONCE = 500, 256 * 1024
_START_OF_JOBS = b'"batch":{"jobs":['
_NEXT_JOB = b',{"workerId":'
"""Neither of these can be part of a string, in which their quotes would be escaped."""
_EVENT_NAME = re.compile(rb'\{"seq":[0-9]+,"ts":"[^"]+","event":"([^"]+)"')
_EVENT_TYPES: dict[bytes, type[ev.Event]] = {
    kind.model_fields["event"].default.encode(): kind for kind in get_args(get_args(ev.AnyEvent)[0])
}


@cache
def _any_event() -> TypeAdapter[ev.AnyEvent]:
    return TypeAdapter(ev.AnyEvent)


@cache
def _jobs() -> TypeAdapter[list[PlannedJob]]:
    return TypeAdapter(list[PlannedJob])


def add_line(lines: bytearray, event: ev.Event) -> None:
    if isinstance(event, ev.BatchSubmitted) and len(jobs := event.batch.jobs) > _JOBS_AT_ONCE:
        frame = event.model_dump_json(exclude={"batch": {"jobs": {"__all__"}}}).encode()
        head, start, tail = frame.partition(_START_OF_JOBS)
        lines += head + start
        for first in range(0, len(jobs), _JOBS_AT_ONCE):
            lines += _jobs().dump_json(jobs[first : first + _JOBS_AT_ONCE])[1:-1] + b","
        lines[-1:] = tail
    else:
        lines += event.__pydantic_serializer__.to_json(event)
    lines += b"\n"


def event_in(line: bytes) -> ev.Event:
    """Parse by the type that the line names, as building every type's validator is a slow start."""
    if not ((named := _EVENT_NAME.match(line)) and (kind := _EVENT_TYPES.get(named[1]))):
        return _any_event().validate_json(line)
    if kind is ev.BatchSubmitted and len(line) > _BYTES_AT_ONCE:
        with suppress(ValidationError):  # A cut may have fallen inside a job, so try it whole.
            return _batch_in(line)
    event: ev.Event = kind.__pydantic_validator__.validate_json(line)
    return event


def _batch_in(line: bytes) -> ev.BatchSubmitted:
    """Parse the line with only its first and its last job, and then the jobs between them."""
    start, stop = line.find(_NEXT_JOB), line.rfind(_NEXT_JOB)
    event = ev.BatchSubmitted.model_validate_json(line[:start] + line[stop:])
    while start < stop:
        cut = line.find(_NEXT_JOB, min(start + _BYTES_AT_ONCE, stop))
        event.batch.jobs[-1:-1] = _jobs().validate_json(b"[%b]" % line[start + 1 : cut])
        start = cut
    return event
