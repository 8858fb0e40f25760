"""The index file of a big run: a cache of answers, each of which a fold of the journal has given.

The file is a line for each change of a job, of which the last counts, then the head, and then the
head's checksum and length. An update writes more lines and a new head over the old head. Nothing
is synced or locked, so a reader trusts no byte without its checksum.
"""

import os
import zlib
from collections.abc import Iterable
from typing import NamedTuple, Self

from pydantic_core import from_json, to_json

from okstra.contracts.base import OPEN_STATUSES, Reason, Status
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState
from okstra.util import files, log
from okstra.util.version import VERSION

_MAKER = f"okstra {VERSION}, index 1"
"""Another release may fold a journal differently, so each reads only its own index."""
_FOOTER = b"\n%08x %08x\n"
_FOOTER_BYTES = len(_FOOTER % (0, 0))
_SAFE_OPEN = os.O_NOFOLLOW | os.O_NONBLOCK


class IndexedJob(NamedTuple):
    """What a probe needs to know of a supervised job."""

    worker_id: str
    status: Status
    reason: Reason | None = None
    message: str | None = None
    result_path: str | None = None

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES


class Head(NamedTuple):
    """The end of an index: what it was made from, and the run's totals at that point."""

    journal: files.Fingerprint
    lines_size: int
    lines_checksum: int
    totals: bytes


class IndexReader:
    """A run's index, as it was when it was opened. It may be out of date."""

    def __init__(self, fd: int, head: Head) -> None:
        self._fd, self.head = fd, head

    @classmethod
    def open(cls, layout: RunLayout) -> "IndexReader | None":
        """Return None if there is none, or it is damaged, half written or another run's."""
        try:
            fd = os.open(layout.index, os.O_RDONLY | _SAFE_OPEN)
        except OSError:
            return None
        with log.suppress(OSError, ValueError, TypeError):
            return cls(fd, _read_head(fd, layout))
        os.close(fd)
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._fd)

    def jobs(self, worker_ids: Iterable[str]) -> list[IndexedJob] | None:
        """Return those jobs, or None if it cannot vouch for every one."""
        with log.suppress(OSError, ValueError, TypeError):
            lines = os.pread(self._fd, self.head.lines_size, 0)
            if zlib.crc32(lines) == self.head.lines_checksum:
                return [_find_job(lines, worker_id) for worker_id in worker_ids]
        return None


class IndexWriter:
    """A new index for a run, which replaces any other. It is of use once it has a head."""

    def __init__(self, layout: RunLayout) -> None:
        self._layout, self._lines_size, self._lines_checksum = layout, 0, 0
        layout.index.unlink(missing_ok=True)
        self._file = open(layout.index, "xb", buffering=0)  # noqa: SIM115
        self._fd = self._file.fileno()
        self._left_as = files.Fingerprint.of(os.fstat(self._fd))

    def close(self) -> None:
        self._file.close()

    @property
    def is_intact(self) -> bool:
        """Whether nobody else has deleted, replaced or changed the file."""
        return files.fingerprint(self._layout.index) == self._left_as

    def add(self, jobs: Iterable[JobState]) -> None:
        """Record the jobs as they are now. That takes the head away."""
        lines = b"".join(map(_line, jobs))
        self._write(lines)
        self._lines_size += len(lines)
        self._lines_checksum = zlib.crc32(lines, self._lines_checksum)

    def seal(self, journal: files.Fingerprint, totals: bytes) -> None:
        """Write the head, which says that the index now matches that state of the journal."""
        origin = [_MAKER, str(self._layout.journal)]
        facts = to_json([origin, journal, self._lines_size, self._lines_checksum])
        head = b"\n%b\n%b" % (facts, totals)
        self._write(head + _FOOTER % (zlib.crc32(head), len(head)))
        if self._left_as.size > (end := self._lines_size + len(head) + _FOOTER_BYTES):
            os.ftruncate(self._fd, end)
            self._left_as = files.Fingerprint.of(os.fstat(self._fd))

    def _write(self, data: bytes) -> None:
        os.lseek(self._fd, self._lines_size, os.SEEK_SET)
        files.write_all(self._fd, data)
        self._left_as = files.Fingerprint.of(os.fstat(self._fd))


def _line(job: JobState) -> bytes:
    plan = job.plan
    if job.batch is None:  # A worker inside the lead is judged by more than an index holds.
        return b"\n" + to_json((plan.worker_id, None))
    if job.reason is job.message is plan.result_path is None:
        return b"\n" + to_json((plan.worker_id, job.status.value))
    return b"\n" + to_json((plan.worker_id, job.status, job.reason, job.message, plan.result_path))


def _find_job(lines: bytes, worker_id: str) -> IndexedJob:
    """Raises `ValueError` if there is no such supervised job."""
    start = lines.rindex(b"\n[%b," % to_json(worker_id))
    end = lines.find(b"\n", start + 1)
    job = IndexedJob(*from_json(lines[start : end if end > 0 else None]))
    return job._replace(status=Status(job.status), reason=job.reason and Reason(job.reason))


def _read_head(fd: int, layout: RunLayout) -> Head:
    """Raises `ValueError` unless the head is whole, and was made by this release for this run."""
    end = os.fstat(fd).st_size - _FOOTER_BYTES
    footer = os.pread(fd, _FOOTER_BYTES, max(end, 0))
    size = int(footer.partition(b" ")[2], 16)
    head = os.pread(fd, size, end - size) if 0 < size <= end else b""
    if footer != _FOOTER % (zlib.crc32(head), len(head)):
        raise ValueError("the head of the index is damaged")
    _, facts, totals = head.split(b"\n", 2)
    origin, journal, lines_size, lines_checksum = from_json(facts)
    if origin != [_MAKER, str(layout.journal)]:
        raise ValueError("the index was made for another run, or by another release")
    return Head(files.Fingerprint(*journal), lines_size, lines_checksum, totals)
