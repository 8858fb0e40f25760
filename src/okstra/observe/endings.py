"""The ends of a run's jobs in the order of the journal, and cursors into that order."""

import re
import zlib

from okstra.contracts.base import Status, format_time
from okstra.contracts.events import Event
from okstra.contracts.summary import EndedJob
from okstra.journal.file import JournalReader
from okstra.observe.results import result_of
from okstra.util.errors import BadInput
from okstra.util.text import quoted

_CURSOR = re.compile(r"([0-9]{1,12})-[0-9a-f]{8}")


class Endings:
    """The ends of jobs that come after a cursor, gathered as a journal is read from its start.

    A cursor is the number of ends before it, with a checksum that ties that number to the run.
    A journal only grows, so a cursor means the same to every reader, and stays good for ever.
    """

    def __init__(self, journal: JournalReader, after: str | None) -> None:
        """Give it a journal that has not been read yet. Raises `BadInput` for a bad cursor."""
        self.jobs: list[EndedJob] = []
        self._journal, self._start = journal, 0
        if after is not None:
            if (match := _CURSOR.fullmatch(after := after.strip())) is None:
                raise BadInput(f"--after: {quoted(after)} is no cursor that `wait --any` printed")
            self._start = int(match[1])
        journal.listener = self._on_event
        journal.catch_up()
        if after and (after != self.cursor(0) or self._start > len(journal.state.closed)):
            raise BadInput(
                f"--after: {after} is not a cursor of {journal.layout.run_id}; "
                "name the run that it came from, or leave --after out to start over"
            )

    def cursor(self, given: int) -> str:
        """The cursor after the first `given` of `jobs`."""
        count, created_at = self._start + given, self._journal.state.created_at
        # The time tells this run from a deleted one that had the same id.
        identity = f"{self._journal.layout.run_id} {created_at and format_time(created_at)} {count}"
        return f"{count}-{zlib.crc32(identity.encode()):08x}"

    def _on_event(self, _: Event) -> None:
        """Note each end at once, since a later resume may queue the same job again."""
        layout = self._journal.layout
        for job in self._journal.state.closed[self._start + len(self.jobs) :]:
            is_completed = job.status is Status.COMPLETED
            self.jobs.append(
                EndedJob(
                    worker_id=job.id,
                    item=job.plan.item,
                    status=job.status,
                    reason=job.reason,
                    attempt=max(job.attempt, 1),
                    result_path=str(result_of(layout, job.plan)) if is_completed else None,
                )
            )
