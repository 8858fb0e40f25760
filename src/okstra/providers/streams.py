"""Building blocks for the decoders of JSON Lines streams."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime

from okstra.contracts.base import Reason
from okstra.journal.retry import Failure
from okstra.providers.base import AnswerPart, DisplayText, Notice, ProgressNotice
from okstra.providers.failures import failure_from_stderr
from okstra.providers.spending import RequestTally
from okstra.util.loose_json import Json, parse_object, text_at
from okstra.util.text import one_line

MAX_EVENT_BYTES = 4 * 2**20
MAX_DRAFT_BYTES = 16 * 2**20
_HEAD_BYTES = 512
_STDERR_TAIL_BYTES = 8 * 1024
_SESSION_ID_CHARACTERS = 200
_SHOWN_LINE_CHARACTERS = 4096
_EXITS_AFTER_A_SIGNAL = {129: -1, 130: -2, 137: -9, 143: -15}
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
            ends_session=True,  # In the same session it could repeat that answer, and read nothing.
        )


class LineSplitter:
    """A splitter of bytes into lines of bounded length.

    It splits on the newline byte alone, because U+2028 and its kin are legal inside JSON strings.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._partial = bytearray()
        self._skipping = False
        self.skipped_head = b""
        """The start of the last line that was too long."""

    def feed(self, data: bytes) -> Iterator[bytes | None]:
        """Yield each whole line, or None for one past the cap. Empty data ends the last line."""
        *ended, rest = (data or b"\n").split(b"\n")
        for piece in ended:
            self._take(piece)
            line = None if self._skipping else bytes(self._partial)
            self._partial.clear()
            self._skipping = False
            yield line
        self._take(rest)

    def _take(self, piece: bytes) -> None:
        if self._skipping:
            return
        if len(self._partial) + len(piece) > self._max_bytes:
            self.skipped_head = bytes(self._partial[:_HEAD_BYTES] + piece[:_HEAD_BYTES])
            self._skipping = True
            self._partial.clear()
        else:
            self._partial += piece


class DisplayBuffer:
    """A buffer that shows a stream's text a line at a time, since its pieces break anywhere."""

    def __init__(self) -> None:
        self._rest = ""

    def add(self, text: str) -> Iterator[Notice]:
        lines, newline, self._rest = (self._rest + text).rpartition("\n")
        if newline:
            yield DisplayText(lines)
        if len(self._rest) > _SHOWN_LINE_CHARACTERS:
            yield from self.flush()

    def flush(self) -> Iterator[Notice]:
        rest, self._rest = self._rest, ""
        if rest:
            yield DisplayText(rest)


class StderrTail:
    """The last few kilobytes of a CLI's stderr, from which a failure is explained."""

    def __init__(self) -> None:
        self._data = b""

    def add(self, data: bytes) -> None:
        self._data = (self._data + data)[-_STDERR_TAIL_BYTES:]

    def __str__(self) -> str:
        return self._data.decode(errors="replace")


class AnswerBuffer:
    """A buffer for text that is the answer unless a tool call follows it."""

    def __init__(self) -> None:
        self._data = bytearray()
        self.has_gap = False
        """Whether an event that held a part of the text could not be decoded."""

    def __str__(self) -> str:
        return self._data.decode()

    def add(self, text: str) -> None:
        if len(self._data) <= MAX_DRAFT_BYTES:
            self._data += text.encode()

    def extend(self, other: "AnswerBuffer") -> None:
        self.add(str(other))
        self.has_gap |= other.has_gap

    def answer(self) -> AnswerPart:
        return AnswerPart(bytes(self._data))

    def fault(self) -> Failure | None:
        if len(self._data) > MAX_DRAFT_BYTES:
            limit = f"{MAX_DRAFT_BYTES // 2**20} MiB"
            return Failure(Reason.RESULT_INVALID, f"its answer is larger than the limit of {limit}")
        if self.has_gap:
            cause = f"an event was damaged, or larger than {MAX_EVENT_BYTES // 2**20} MiB"
            return Failure(Reason.RESULT_MISSING, f"a part of its answer was lost: {cause}")
        if not self._data.strip():
            return Failure(Reason.RESULT_MISSING, "its answer was empty")
        return None


class EventDecoder(ABC):
    """The base class for the decoder of a stream that has one JSON object on each line."""

    _answer_event: re.Pattern[bytes] | None = None
    """A pattern for the start of an event that holds text of the answer."""

    def __init__(self) -> None:
        self._draft = AnswerBuffer()
        self._reads = ReadCounter()
        self._lines = LineSplitter(MAX_EVENT_BYTES)
        self._stderr = StderrTail()
        self.tally = RequestTally()
        """What it has spent so far, if the stream tells that before its end."""

    @property
    def session_id(self) -> str | None:
        """The id by which its transcript is found, for a provider that `keeps_transcripts`."""
        return None

    @abstractmethod
    def _decode(self, event: Json) -> Iterator[Notice]: ...

    def feed_stdout(self, data: bytes) -> list[Notice]:
        notices: list[Notice] = []
        for line in self._lines.feed(data):
            if line is None:
                if not self._note_loss(self._lines.skipped_head):
                    self._reads.succeeded()  # Only what a tool has read gets so large.
                notices += [
                    ProgressNotice(),
                    DisplayText("[an event too large to show; it is in the log]"),
                ]
            elif text := line.decode(errors="replace").strip():
                event = parse_object(text)
                if event is None and text.startswith("{"):
                    self._note_loss(line[:_HEAD_BYTES])
                notices += [DisplayText(text)] if event is None else self._decode(event)
        return notices

    def _note_loss(self, head: bytes) -> bool:
        """Record a lost event by its first bytes. Return whether it held a part of the answer."""
        is_answer = bool(self._answer_event and self._answer_event.search(head))
        self._draft.has_gap |= is_answer
        return is_answer

    def feed_stderr(self, data: bytes) -> list[Notice]:
        self._stderr.add(data)
        return [DisplayText(data.decode(errors="replace").rstrip("\n"))]

    def _unfinished(self, exit_code: int, now: datetime) -> Failure:
        """Return the failure of a stream that ended without its final event."""
        code = _EXITS_AFTER_A_SIGNAL.get(exit_code, exit_code)
        failure = failure_from_stderr(code, str(self._stderr), now)
        return failure or Failure(Reason.RESULT_MISSING, "it exited without a final answer")


def session_id_at(event: Json, key: str) -> str | None:
    return text_at(event, key)[:_SESSION_ID_CHARACTERS] or None


def answer(text: str) -> AnswerPart:
    return AnswerPart(text.encode())


def cut_short(cause: str) -> Failure:
    return Failure(Reason.PROVIDER_ERROR, f"its answer was cut short ({one_line(cause, 100)})")


def tool_call(name: str, arguments: object) -> list[Notice]:
    name, shown = one_line(name, 60), json.dumps(arguments, ensure_ascii=False)
    return [ProgressNotice(step=f"tool {name}"), DisplayText(f"[{name}] {one_line(shown, 200)}")]
