"""A run's events and its workers' output as one stream. It reads files, so it slows no worker."""

import codecs
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from okstra.contracts import events as ev
from okstra.contracts.base import RunStatus
from okstra.journal.environments import Environments
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout, attempt_name
from okstra.journal.selection import select_workers
from okstra.providers.base import Decoder, DisplayText
from okstra.providers.registry import provider_named
from okstra.util.text import redact

_POLL_SECONDS = 0.05
_READ_BYTES = 64 * 1024
_LONGEST_LINE = 64 * 1024
_UNFINISHED_LINE_SECONDS = 1


class OutputLines(NamedTuple):
    """Some lines of output from one attempt of a worker."""

    worker_id: str
    attempt: int
    lines: list[str]


def read_logs(
    journal: JournalReader, worker_ids: Sequence[str], *, follow: bool, with_output: bool
) -> Iterator[ev.Event | OutputLines | None]:
    """Yield a run's events and output, and None whenever there is nothing new.

    With `follow`, it goes on until the run ends.
    """
    events, owned = journal.observe()
    chosen = {job.id for job in select_workers(journal.state, worker_ids)} if worker_ids else None
    tails = _Tails(journal)
    while True:
        for event in events:
            if chosen and event.worker_id not in chosen:
                continue
            # An attempt's output comes before the event that ends it, or that starts the next.
            if isinstance(event, ev.AttemptStarted | ev.AttemptEnded):
                yield from tails.finish(event.worker_id)
            yield event
            if isinstance(event, ev.AttemptStarted) and with_output:
                tails.begin(event)
        if not follow or journal.state.status(owned=owned) is not RunStatus.IN_PROGRESS:
            for worker_id in list(tails.open):
                yield from tails.finish(worker_id)
            return
        outputs = [output for tail in tails.open.values() if (output := tail.read())]
        yield from outputs
        if not outputs:
            yield None
            time.sleep(_POLL_SECONDS)
        events, owned = journal.observe()


class _Tails:
    def __init__(self, journal: JournalReader) -> None:
        self._journal = journal
        self._environments = Environments(journal.layout)
        self.open: dict[str, _Tail] = {}

    def begin(self, event: ev.AttemptStarted) -> None:
        batch, decoder = self._journal.state.jobs[event.worker_id].batch, None
        if event.provider and batch:
            provider = provider_named(event.provider, batch.plan.providers.get(event.provider))
            decoder = provider.decoder(event.model) if provider.streams_events else None
        secrets = self._environments.secrets_of(event.worker_id)
        self.open[event.worker_id] = _Tail(self._journal.layout, event, decoder, secrets)

    def finish(self, worker_id: str) -> Iterator[OutputLines]:
        if tail := self.open.pop(worker_id, None):
            yield from tail.read_to_end()


class _Tail:
    """A reader of one attempt's log, a bounded piece at a time."""

    def __init__(
        self,
        layout: RunLayout,
        started: ev.AttemptStarted,
        decoder: Decoder | None,
        secrets: list[str],
    ) -> None:
        log = layout.worker(started.worker_id).log
        self._path = layout.root / log
        self._kept_path = layout.root / attempt_name(log, started.attempt)
        self._started, self._decoder, self._secrets = started, decoder, secrets
        self._file: BinaryIO | None = None
        self._text = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unfinished = ""
        self._grew_at = time.monotonic()

    def read(self) -> OutputLines | None:
        file = self._opened()
        if file and (data := file.read(_READ_BYTES)):
            self._grew_at = time.monotonic()
            return self._output(data)
        if self._unfinished and time.monotonic() - self._grew_at > _UNFINISHED_LINE_SECONDS:
            return self._output(b"")
        return None

    def read_to_end(self) -> Iterator[OutputLines]:
        if file := self._opened():
            with file:
                # Stop at the present end, since a running worker may write faster than we read.
                position, end = file.tell(), file.seek(0, 2)
                file.seek(position)
                while file.tell() < end and (data := file.read(_READ_BYTES)):
                    yield self._output(data)
            yield self._output(b"")

    def _opened(self) -> BinaryIO | None:
        if self._file is None:
            with suppress(OSError):
                self._file = self._path.open("rb", buffering=0)
            # Try the archived name second: if it exists, the usual name may be the next attempt's
            # by now.
            with suppress(OSError):
                kept = self._kept_path.open("rb", buffering=0)
                if self._file:
                    self._file.close()
                self._file = kept
        return self._file

    def _output(self, data: bytes) -> OutputLines:
        """Split new data into redacted lines. Empty data flushes an unfinished last line."""
        if self._decoder:
            said = (n.text for n in self._decoder.feed_stdout(data) if isinstance(n, DisplayText))
            lines = [line for text in said for line in redact(text, self._secrets).split("\n")]
        else:
            text = redact(self._unfinished + self._text.decode(data), self._secrets)
            *lines, self._unfinished = text.split("\n")
            if self._unfinished and (not data or len(self._unfinished) >= _LONGEST_LINE):
                lines.append(self._unfinished)
                self._unfinished = ""
        return OutputLines(
            self._started.worker_id, self._started.attempt, [line.rstrip("\r") for line in lines]
        )
