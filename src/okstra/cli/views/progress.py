"""Showing progress on stderr: as a live table on a terminal, or else as text or JSON lines.

Text is written from a thread, so that a stuck terminal never stalls the run.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import anyio

from okstra.api import Run
from okstra.cli import terminal
from okstra.cli.views.narration import Narrator
from okstra.contracts import events as ev
from okstra.journal.file import JournalReader
from okstra.util import clock, log
from okstra.util.text import printable
from okstra.util.threads import in_thread

_REFRESH_SECONDS = 0.2
_DRAWING_SHARE = 0.05
# It erases from the second column: from the top left corner, tmux would keep each frame as history.
_ERASE_BELOW = "\r\x1b[2K\x1b[C\x1b[J\r"
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


class _Update(NamedTuple):
    text: str
    next_in_seconds: float = _REFRESH_SECONDS


class _View(Protocol):
    def update(self, events: Sequence[ev.Event], *, last: bool) -> _Update: ...

    def remark(self, text: str) -> str: ...


class ProgressPrinter:
    """A printer of a run's events on stderr, in the view that suits the output.

    `on_event` only collects events. `follow` prints them in batches.
    """

    def __init__(self, run: Run, log_format: str | None, *, is_quiet: bool = False) -> None:
        """With `is_quiet` it prints nothing unless given a format, and keeps its `remarks`."""
        self._is_quiet = is_quiet and log_format is None
        self.remarks: list[str] = []
        self._unshown: list[ev.Event] = []
        self._view: _View | None = None
        if log_format == "json":
            self._view = _JsonLines(run.id)
        elif not self._is_quiet:
            is_live = terminal.can_redraw(terminal.STDERR)
            self._view = (_LiveTable if is_live else _Lines)(run.journal)

    def remark(self, text: str) -> None:
        self.remarks.append(text)
        if self._view:
            terminal.write(terminal.STDERR, self._view.remark(text))

    def on_event(self, event: ev.Event) -> None:
        if self._is_quiet:
            if isinstance(event, ev.ConcurrencyLowered | ev.BudgetBlind):
                self.remarks.append(event.message)
        elif event.level != "debug":
            self._unshown.append(event)

    async def follow(self, ended: anyio.Event) -> None:
        """Print the collected events at intervals until `ended` is set, and then the rest."""
        if not (view := self._view):
            return
        with log.suppress(OSError):  # Asking a closed terminal for its size fails.
            while not ended.is_set():
                pause = await self._show(view, last=False)
                with anyio.move_on_after(pause):
                    await ended.wait()
            await self._show(view, last=True)

    async def _show(self, view: _View, *, last: bool) -> float:
        events, self._unshown = self._unshown, []
        text, pause = view.update(events, last=last)
        if text:
            await in_thread(terminal.write, terminal.STDERR, text, abandon_on_cancel=True)
        return pause


class _Lines:
    def __init__(self, journal: JournalReader) -> None:
        self._narrator = Narrator(journal)

    def update(self, events: Sequence[ev.Event], *, last: bool) -> _Update:
        lines = list(self._narrator.tell(events))
        lines += [] if last else self._narrator.break_silence(clock.now())
        return _Update("".join(f"{line.text}\n" for line in lines))

    def remark(self, text: str) -> str:
        return f"okstra: {printable(text)}\n"


class _JsonLines:
    def __init__(self, run_id: str) -> None:
        import structlog

        renderer = structlog.processors.JSONRenderer()
        self._log = structlog.wrap_logger(structlog.ReturnLogger(), [renderer], runId=run_id)

    def update(self, events: Sequence[ev.Event], *, last: bool) -> _Update:
        return _Update("".join(map(self._line, events)))

    def remark(self, text: str) -> str:
        return f"{self._log.msg('remark', level='warning', message=text)}\n"

    def _line(self, event: ev.Event) -> str:
        bulky = {"batch"} if isinstance(event, ev.BatchSubmitted) else {"inquiry"}
        facts = event.model_dump(mode="json", exclude=bulky, exclude_none=True)
        if isinstance(event, ev.BatchSubmitted):
            facts["batch"] = {"jobs": len(event.batch.jobs)}
        return f"{self._log.msg(**facts)}\n"


class _LiveTable(_Lines):
    """A bar and a table that are redrawn in place, below the steps and warnings, which stay.

    The cursor rests on an empty line above the frame. So the frame is erased whole even if the
    terminal has wrapped it since, as when a trace pane opens beside it.
    """

    def __init__(self, journal: JournalReader) -> None:
        super().__init__(journal)
        self._journal = journal

    def update(self, events: Sequence[ev.Event], *, last: bool) -> _Update:
        from okstra.cli.views import live  # Only for a terminal, as rich is slow to import.

        # This is CPU time: by the wall clock, one stall would delay the next frame for long.
        began = time.thread_time()
        lasting = [line.text for line in self._narrator.tell(events) if line.kind != "count"]
        standing = self._narrator.standing(clock.now())
        text = _ERASE_BELOW + "".join(f"{line}\n" for line in lasting)
        if not last:
            frame = "\n" + live.frame(self._journal, terminal.STDERR, standing)
            height = frame.count("\n")
            text += f"{_NO_WRAP}{frame}{_WRAP}\r\x1b[{height}A"
        return _Update(text, max(_REFRESH_SECONDS, (time.thread_time() - began) / _DRAWING_SHARE))
