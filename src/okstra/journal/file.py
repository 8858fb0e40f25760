"""The journal: the truth about a run, and its queue. Any number of processes read and append."""

import fcntl
import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Self

from pydantic import ValidationError

from okstra.contracts import events as ev
from okstra.contracts.base import FORMAT_VERSION
from okstra.journal import fold, transitions
from okstra.journal.layout import RunLayout
from okstra.journal.lines import add_line, event_in
from okstra.journal.state import RunState
from okstra.util import clock, files, locks
from okstra.util.errors import BadInput, RunHalted
from okstra.util.text import quoted

_OPENING_LINES = 2
"""The run's creation, and its first batch or its workflow."""
READ_AHEAD_BYTES = 256 * 1024
"""How much of a journal the event loop folds in one turn."""
_BOOKMARK_BYTES = 4096


class JournalDeleted(RunHalted):
    """The error for a run whose journal has been deleted, so that nothing can resume it."""

    def __init__(self, layout: RunLayout) -> None:
        super().__init__(
            f"{layout.journal} was deleted during the run, as by `git clean -fdx`. That ends its "
            "workers, and what they had recorded is lost. Start the run again, and clean with "
            "`git clean -fdx -e .okstra`"
        )


class JournalBusy(Exception):
    """The error for a try at the append lock while somebody else holds it."""


class ReadAhead(NamedTuple):
    """Lines of a journal that have been read and parsed, but not yet folded into its state."""

    offset: int
    lines: list[tuple[int, ev.Event | None]]
    """For each line, its size with the newline, and its event unless it is blank."""


class Bookmark(NamedTuple):
    """The state of a journal that was closed, and what it takes to recognise the file again."""

    state: RunState
    offset: int
    fingerprint: files.Fingerprint
    last_bytes: bytes
    """The bytes just before `offset`. They hold a `seq` and a time, or the end of a batch."""


class JournalReader:
    """An open journal that is read as it grows. `state` is the fold of the events read so far."""

    _OPEN_FLAGS = os.O_RDONLY

    def __init__(self, layout: RunLayout) -> None:
        self.layout = layout
        self.state = RunState()
        self._fd = os.open(layout.journal, self._OPEN_FLAGS)
        self._offset = 0
        self.listener: Callable[[ev.Event], None] | None = None
        """It is called once for each event, when that has been read or written."""
        self._listened_seq = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self._fd)

    @property
    def fingerprint(self) -> files.Fingerprint:
        return files.Fingerprint.of(os.fstat(self._fd))

    def bookmark(self) -> Bookmark:
        """Note how far the journal has been read. Read no more of it afterwards."""
        return Bookmark(self.state, self._offset, self.fingerprint, self._before(self._offset))

    def skip_to(self, mark: Bookmark) -> None:
        """Take over the state of an earlier reader, if the file has at most grown since."""
        now, then = self.fingerprint, mark.fingerprint
        has_grown = now.inode == then.inode and now.size > then.size
        if (now == then or has_grown) and self._before(mark.offset) == mark.last_bytes:
            self.state, self._offset, self._listened_seq = mark.state, mark.offset, mark.state.seq

    def _before(self, offset: int) -> bytes:
        size = min(offset, _BOOKMARK_BYTES)
        return os.pread(self._fd, size, offset - size)

    def read(self) -> list[ev.Event]:
        """Fold in and return what is new."""
        return list(self._new_events())

    def refresh(self) -> None:
        """`read`, for whoever needs only the state: a big run's events are costly to keep."""
        for _ in self._new_events():
            pass

    def observe(self) -> tuple[list[ev.Event], bool]:
        """What is new, and whether a supervisor owns the run, both as of one moment."""
        events = self.read()
        while not locks.is_held(self.layout.owner_lock):
            # A supervisor may have finished, or begun, between the read and the look at its lock.
            if not (later := self.read()):
                return events, False
            events += later
        return events, True

    def catch_up(self) -> bool:
        """`observe`, for whoever needs only the state."""
        self.refresh()
        _, owned = self.observe()
        return owned

    @property
    def unread_bytes(self) -> int:
        return os.fstat(self._fd).st_size - self._offset

    def read_ahead(self) -> ReadAhead:
        """Parse some of the unread lines. This changes nothing, so any thread may call it."""
        offset, lines = self._offset, []
        with suppress(ValidationError):  # `read` will come to that line, and explain the damage.
            for line in self._next_lines(offset):
                lines.append((len(line) + 1, None if _is_blank(line) else event_in(line)))
        return ReadAhead(offset, lines)

    def fold_in(self, ahead: ReadAhead) -> list[ev.Event]:
        """Fold in and return what `read_ahead` has parsed, unless a `read` has come in between."""
        if ahead.offset != self._offset:
            return []
        for size, event in ahead.lines:
            self._advance(size, event)
        return [event for _, event in ahead.lines if event]

    def sync(self) -> None:
        with files.errors_naming_path(self.layout.journal):
            os.fsync(self._fd)

    @property
    def is_deleted(self) -> bool:
        return not os.fstat(self._fd).st_nlink

    def _new_events(self) -> Iterator[ev.Event]:
        """Fold in and yield new events. A last line with no newline is torn, or still coming."""
        found = os.fstat(self._fd)
        if not found.st_nlink:
            raise JournalDeleted(self.layout)
        if (size := found.st_size) <= self._offset:
            return
        while self._offset < size and (lines := self._next_lines(self._offset)):
            for line in lines:
                event = None if _is_blank(line) else self._parse(line)
                self._advance(len(line) + 1, event)
                if event:
                    yield event

    def _next_lines(self, offset: int) -> list[bytes]:
        """Return some whole lines from `offset` on, or one long one."""
        data = os.pread(self._fd, READ_AHEAD_BYTES, offset)
        end = offset
        while b"\n" not in data and len(data) == READ_AHEAD_BYTES:
            end += READ_AHEAD_BYTES
            data = os.pread(self._fd, READ_AHEAD_BYTES, end)
        if end == offset or b"\n" not in data:
            return data.split(b"\n")[:-1]
        # It is read again in one piece, because a writer may replace a torn line between two reads.
        size = end - offset + data.index(b"\n")
        return os.pread(self._fd, size + 1, offset).split(b"\n")[:-1]

    def _parse(self, line: bytes) -> ev.Event:
        try:
            return event_in(line)
        except ValidationError:
            raise self._damage(_why_unreadable(line)) from None

    def _advance(self, size: int, event: ev.Event | None) -> None:
        if event:
            self._apply(event)
        self._offset += size
        if event:
            self._call_listener(event)

    def _apply(self, event: ev.Event) -> None:
        if event.seq != self.state.seq + 1:
            raise self._damage(f"its seq is {event.seq}, so a line is missing or repeated")
        if isinstance(event, ev.WorkflowStarted):
            self._refuse_newer_rules(event.inquiry.workflow_version)
        if not transitions.is_allowed(self.state, event):
            raise self._damage(f"{event.event} cannot follow the lines before it")
        fold.apply(self.state, event)

    def _refuse_newer_rules(self, version: int) -> None:
        """Going on under older rules could pass work that the run's own rules would fail."""
        from okstra.contracts.workflow_spec import WORKFLOW_VERSION  # A batch never needs it.

        if version > WORKFLOW_VERSION:
            raise BadInput(
                f"{self.layout.run_id} was started by a newer okstra: it has workflow version "
                f"{version}, and this one knows versions up to {WORKFLOW_VERSION}. "
                "Nothing was changed. Upgrade okstra to open it."
            )

    def _call_listener(self, event: ev.Event) -> None:
        if event.seq > self._listened_seq:  # After a failed write, the file is read anew.
            self._listened_seq = event.seq
            if self.listener:
                self.listener(event)

    def _damage(self, why: str) -> BadInput:
        line = self.state.seq + 1
        way_on = "To go on from before that line, keep a copy and cut it there"
        if line <= _OPENING_LINES:
            way_on = "No work is recorded before that line, so it cannot be cut there"
        return BadInput(
            f"{self.layout.journal}, line {line}: the journal is damaged or unreadable: {why}. "
            f"Nothing was changed. {way_on}."
        )


def _is_blank(line: bytes) -> bool:
    return not line or line.isspace()


def _why_unreadable(line: bytes) -> str:
    with suppress(ValueError, AttributeError, RecursionError):
        version = json.loads(line).get("schemaVersion", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            return f"it has format version {quoted(version)}, which needs a newer okstra"
        return "it is not an event that this okstra knows"
    return "it is not a JSON object"


class Journal(JournalReader):
    """An open journal that can also be appended to, under a lock that all its writers share."""

    _OPEN_FLAGS = os.O_RDWR | os.O_APPEND
    _lock_depth = 0

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[RunState]:
        """Hold the append lock. The state is current, and nobody else can change it.

        Every writer waits for the block, so do nothing slow in it. Without `wait`, a lock that
        is held raises `JournalBusy`, even if this object holds it for a thread.
        """
        if self._lock_depth and not wait:
            raise JournalBusy
        if not self._lock_depth:
            self.refresh()  # Most of it, before anybody has to wait for us.
            try:
                fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not wait:
                    raise JournalBusy from None
                locks.acquire(self._fd, self.layout.journal)
        self._lock_depth += 1
        try:
            self.refresh()
            yield self.state
        finally:
            # In this order, because a thread may be releasing what the event loop wants next.
            if self._lock_depth == 1:
                fcntl.flock(self._fd, fcntl.LOCK_UN)
            self._lock_depth -= 1

    def append(self, events: Iterable[ev.Event]) -> list[bool]:
        """Append, in one write, each event that the state admits. Say of each whether it did."""
        with self.locked():
            with files.errors_naming_path(self.layout.journal):
                if self.is_torn:
                    os.ftruncate(self._fd, self._offset)
            admitted, written = self._write(events)
        for event in written:
            self._call_listener(event)
        return admitted

    def append_if_free(self, events: Iterable[ev.Event]) -> list[bool] | None:
        """`append`, if there is no lock to wait for and nothing to read first. Otherwise None."""
        if self._lock_depth:
            return None
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        try:
            found = os.fstat(self._fd)
            if found.st_size != self._offset or not found.st_nlink:
                return None
            admitted, written = self._write(events)
        finally:
            fcntl.flock(self._fd, fcntl.LOCK_UN)
        for event in written:
            self._call_listener(event)
        return admitted

    @property
    def is_torn(self) -> bool:
        """Whether a writer died in the middle of a line. Ask under the lock."""
        return self.unread_bytes > 0

    def _write(self, events: Iterable[ev.Event]) -> tuple[list[bool], list[ev.Event]]:
        """Fold and write the events that are admitted. Return which were, and those events."""
        state, stamp = self.state, clock.now()
        admitted, written, lines = [], [], bytearray()
        try:
            for event in events:
                admitted.append(transitions.may_append(state, event, stamp))
                if admitted[-1]:
                    event.seq, event.ts = state.seq + 1, stamp
                    add_line(lines, event)
                    fold.apply(state, event)
                    written.append(event)
            self._write_lines(lines)
        except BaseException:
            self.state, self._offset = RunState(), 0  # It is ahead of the file: fold anew.
            raise
        return admitted, written

    def _write_lines(self, lines: bytearray) -> None:
        try:
            files.write_all(self._fd, lines)
        except OSError as error:
            error.filename = str(self.layout.journal)
            if self._offset == 0:  # Its first line alone would pass for a run with no work.
                os.ftruncate(self._fd, 0)
            raise
        self._offset += len(lines)
