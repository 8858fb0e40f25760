"""Progress on stderr: a live table on a terminal, otherwise plain or JSON lines.

The view follows the journal in a thread of its own, so a stuck terminal never stalls the run.
"""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import anyio

from okstra.cli import terminal
from okstra.cli.views.sentences import event_line
from okstra.contracts import events as ev
from okstra.errors import OkstraError
from okstra.store.journal import JournalReader, JournalTail
from okstra.store.layout import RunLayout

_REFRESH_SECONDS = 0.2
_UP_AND_ERASE = "\r\x1b[A\x1b[2K"


class _View(Protocol):
    def show(self, events: Sequence[ev.Event], journal: JournalReader, *, last: bool) -> float:
        """Return the seconds until the next call."""

    def remark(self, text: str) -> None: ...


class Progress:
    def __init__(self, layout: RunLayout, since: int, log_format: str | None) -> None:
        """Events up to `since` are history, which `logs` shows."""
        self._layout, self._since = layout, since
        self._finishing = threading.Event()
        self._patience: anyio.CancelScope | None = None
        self._view: _View = _Lines()
        if log_format == "json":
            self._view = _JsonLines(layout.run_id)
        elif os.isatty(terminal.STDERR) and os.environ.get("TERM") != "dumb":
            self._view = _LiveTable()

    def remark(self, text: str) -> None:
        self._view.remark(text)

    async def follow(self) -> None:
        """Show events until `finish`. Shielded, so that an interrupt's last ones show too."""
        with anyio.CancelScope(shield=True) as self._patience:
            await anyio.to_thread.run_sync(self._follow, abandon_on_cancel=True)

    def finish(self, *, within: float) -> None:
        self._finishing.set()
        if self._patience:
            self._patience.deadline = anyio.current_time() + within

    def _follow(self) -> None:
        reader = JournalReader if isinstance(self._view, _LiveTable) else JournalTail
        # Trouble with the journal is the supervisor's to report.
        with suppress(OSError, OkstraError), reader(self._layout) as journal:
            while True:
                last = self._finishing.is_set()
                events = [
                    event
                    for event in journal.read()
                    if event.seq > self._since and event.level != "debug"
                ]
                pause = self._view.show(events, journal, last=last)
                if last:
                    return
                self._finishing.wait(pause)


class _Lines:
    def show(self, events: Sequence[ev.Event], journal: JournalReader, *, last: bool) -> float:
        terminal.write(terminal.STDERR, "".join(f"{event_line(event)}\n" for event in events))
        return _REFRESH_SECONDS

    def remark(self, text: str) -> None:
        terminal.say(f"okstra: {text}")


class _JsonLines:
    def __init__(self, run_id: str) -> None:
        import structlog

        renderer = structlog.processors.JSONRenderer()
        self._log = structlog.wrap_logger(structlog.ReturnLogger(), [renderer], runId=run_id)

    def show(self, events: Sequence[ev.Event], journal: JournalReader, *, last: bool) -> float:
        for event in events:
            facts = event.model_dump(mode="json", exclude_none=True)
            facts.pop("inquiry", None)
            if isinstance(event, ev.BatchSubmitted):
                facts["batch"] = {"jobs": len(event.batch.jobs)}
            terminal.write(terminal.STDERR, self._log.msg(**facts) + "\n")
        return _REFRESH_SECONDS

    def remark(self, text: str) -> None:
        terminal.write(
            terminal.STDERR, self._log.msg("remark", level="warning", message=text) + "\n"
        )


class _LiveTable(_Lines):
    """Redrawn in place, below any lines that deserve to stay."""

    def __init__(self) -> None:
        self._height = 0

    def show(self, events: Sequence[ev.Event], journal: JournalReader, *, last: bool) -> float:
        from okstra.cli.views import live  # Only for a terminal, as rich is slow to import.

        began = time.monotonic()
        lasting = (e for e in events if e.level != "info" or isinstance(e, ev.SessionOpened))
        erase = _UP_AND_ERASE * self._height
        frame = "" if last else live.frame(journal, terminal.STDERR) + "\n"
        self._height = frame.count("\n")
        terminal.write(
            terminal.STDERR, erase + "".join(f"{event_line(e)}\n" for e in lasting) + frame
        )
        return max(_REFRESH_SECONDS, 20 * (time.monotonic() - began))
