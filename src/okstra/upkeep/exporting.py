"""Exporting a run: reading its journal, and handing on each span once it has ended."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from okstra.contracts.base import RunStatus
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.observe.watcher import FileWatcher
from okstra.upkeep.spans import Trace, TraceSpan

SPANS_IN_A_REQUEST = 512
_OWNER_POLL_SECONDS = 0.5
"""A supervisor that is killed writes nothing, so its lock has to be looked at."""


class Exported(NamedTuple):
    """The id of a run's trace, and the status that the run had when its export ended."""

    trace_id: str | None
    status: RunStatus


def export_run(
    layout: RunLayout, send: Callable[[Sequence[TraceSpan]], None], *, follow: bool
) -> Exported:
    """Send every span that has ended or, with `follow`, go on until the run has ended too."""
    trace, unsent = Trace(layout), list[TraceSpan]()

    def flush() -> None:
        if unsent:
            send(unsent)
            unsent.clear()

    def add(spans: Iterable[TraceSpan]) -> None:
        for span in spans:
            unsent.append(span)
            if len(unsent) == SPANS_IN_A_REQUEST:
                flush()

    with JournalReader(layout) as journal:
        journal.listener = lambda event: add(trace.take(event, journal.state))
        while True:
            watcher = FileWatcher([str(layout.journal)])
            owned = journal.catch_up()
            status = journal.state.status(owned=owned)
            if has_ended := status is not RunStatus.IN_PROGRESS:
                add(trace.finish(journal.state, status))
            flush()
            if has_ended or not follow:
                return Exported(trace.id, status)
            watcher.wait(_OWNER_POLL_SECONDS)
