"""Answering from a big run's index in place of folding its journal, and keeping that index up.

An index is used only if it was made from the journal as it is now, or as it was at some moment
since the question was asked. In every other case the journal is folded, so the index changes how
long an answer takes, and never the answer.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime
from typing import NamedTuple, Self, TypeVar

from pydantic import ValidationError

from okstra.contracts.base import Model
from okstra.journal.file import JournalReader
from okstra.journal.index_file import IndexedJob, IndexReader, IndexWriter
from okstra.journal.state import Hold, Pause
from okstra.observe.totals import Totals, totals_of
from okstra.util import clock, files, locks, log

T = TypeVar("T")

MIN_INDEXED_BYTES = 128 * 1024
"""A smaller journal is folded in a few milliseconds, so it gets no index."""
_JOBS_AT_ONCE = 2000
_MOST_LOOKED_UP = 200
"""Each look-up searches the whole index, so more of them would take longer than a fold."""
_POLL_SECONDS = 0.003
_BYTES_FOR_A_SECOND_OF_PATIENCE = 40 * 2**20
"""A reader waits for a supervisor's next update for a fraction of what a fold would take."""


class IndexedJobs(NamedTuple):
    """Some jobs from an index, with what a probe needs to know of their run."""

    jobs: list[IndexedJob]
    owned: bool
    paused: bool


class _StoredTotals(Model):
    """A run's totals with a supervisor and without one, since a kill is not journaled."""

    owned: Totals
    unowned: Totals
    valid_from: datetime | None
    valid_until: datetime | None
    """What is said of a usage limit depends on whether it has lifted by now."""

    @classmethod
    def of(cls, journal: JournalReader) -> Self:
        layout, state, now = journal.layout, journal.state, clock.now()
        limits: list[Pause | Hold] = [*state.pauses.values(), *state.holds.values()]
        ends = [limit.until for limit in limits if limit.until]
        return cls(
            owned=totals_of(layout, state, owned=True),
            unowned=totals_of(layout, state, owned=False),
            valid_from=max((end for end in ends if end <= now), default=None),
            valid_until=min((end for end in ends if end > now), default=None),
        )

    def is_valid_at(self, now: datetime) -> bool:
        has_expired = self.valid_until is not None and self.valid_until <= now
        return (self.valid_from or now) <= now and not has_expired


class IndexKeeper:
    """Brings a run's index up to the state of an open journal, by writing only what has changed."""

    def __init__(self, journal: JournalReader) -> None:
        self._journal = journal
        self._start_over()

    def close(self) -> None:
        self._journal.state.tally.changed = None
        self._writer.close()

    def add_some(self) -> bool:
        """Write as many changed jobs as suit one turn of a loop. Return whether more are left."""
        # After a failed append the journal has a new state, which knows nothing of our list.
        if self._journal.state.tally.changed is not self._changed or not self._writer.is_intact:
            with closing(self._writer):
                self._start_over()
        some, self._changed[-_JOBS_AT_ONCE:] = self._changed[-_JOBS_AT_ONCE:], []
        self._writer.add(dict.fromkeys(some))
        return bool(self._changed)

    def seal(self, folded: files.Fingerprint) -> None:
        """Call it as soon as no job is left, if the state has all that the `folded` file had."""
        self._writer.seal(folded, _StoredTotals.of(self._journal).model_dump_json().encode())

    def _start_over(self) -> None:
        state = self._journal.state
        self._writer = IndexWriter(self._journal.layout)
        self._changed = state.tally.changed = list(state.jobs.values())


def write_index(journal: JournalReader, folded: files.Fingerprint) -> None:
    """Make a big run's index anew, if the journal has not changed since it was `folded`."""
    if folded.size >= MIN_INDEXED_BYTES and journal.fingerprint == folded:
        with log.suppress(OSError), closing(IndexKeeper(journal)) as keeper:
            while keeper.add_some():
                pass
            keeper.seal(folded)


def fold_and_index(journal: JournalReader) -> bool:
    """`JournalReader.catch_up`, which spares the next reader a long fold."""
    before, is_long = journal.fingerprint, journal.unread_bytes >= MIN_INDEXED_BYTES
    owned = journal.catch_up()
    if is_long:
        write_index(journal, before)
    return owned


def current_totals(journal: JournalReader) -> Totals:
    """Return the run's totals. The journal is folded if that is quick, or there is no index."""
    if totals := indexed_totals(journal):
        return totals
    owned = fold_and_index(journal)
    return totals_of(journal.layout, journal.state, owned=owned)


def indexed_totals(journal: JournalReader) -> Totals | None:
    def read(index: IndexReader, owned: bool) -> Totals | None:
        stored = _StoredTotals.model_validate_json(index.head.totals)
        if not stored.is_valid_at(clock.now()):
            return None
        return stored.owned if owned else stored.unowned

    return _from_index(journal, read)


def indexed_jobs(journal: JournalReader, worker_ids: Sequence[str]) -> IndexedJobs | None:
    """Return those supervised jobs, if the index has them all."""

    def read(index: IndexReader, owned: bool) -> IndexedJobs | None:
        if (jobs := index.jobs(dict.fromkeys(worker_ids))) is None:
            return None
        stored = _StoredTotals.model_validate_json(index.head.totals)
        return IndexedJobs(jobs, owned, bool(stored.owned.snapshot.paused))

    return _from_index(journal, read) if 0 < len(worker_ids) <= _MOST_LOOKED_UP else None


def _from_index(journal: JournalReader, read: Callable[[IndexReader, bool], T | None]) -> T | None:
    """Call `read` with a current index, and with whether a supervisor owns the run."""
    if (unread := journal.unread_bytes) < MIN_INDEXED_BYTES or journal.is_deleted:
        return None
    asked_at = journal.fingerprint
    deadline = time.monotonic() + unread / _BYTES_FOR_A_SECOND_OF_PATIENCE
    while True:
        index = IndexReader.open(journal.layout)
        # In this order: a journal that is unchanged afterwards was the same when the lock was free.
        owned, now = locks.is_held(journal.layout.owner_lock), journal.fingerprint
        if index:
            with index:
                made_from = index.head.journal
                if made_from == now or (owned and _lies_between(asked_at, made_from, now)):
                    with log.suppress(ValidationError):
                        return read(index, owned)
                    return None
        if not owned or time.monotonic() >= deadline:
            return None
        time.sleep(_POLL_SECONDS)


def _lies_between(
    first: files.Fingerprint, middle: files.Fingerprint, last: files.Fingerprint
) -> bool:
    return all(low <= value <= high for low, value, high in zip(first, middle, last, strict=True))
