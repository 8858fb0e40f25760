"""The ends of a run's jobs in the order of the journal, and cursors into that order."""

import re
import zlib

from okstra.contracts.base import Status, format_time
from okstra.contracts.events import Event
from okstra.contracts.summary import EndedJob, Summary
from okstra.journal.file import JournalReader
from okstra.observe.results import result_of
from okstra.observe.summary import LAST_RESORT, fits, fitted
from okstra.util.errors import BadInput
from okstra.util.text import quoted

_CURSOR = re.compile(r"([0-9]{1,12})-[0-9a-f]{8}")
_ENDED_BYTES = 1200
"""The share of a summary that `ended` may take."""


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


def with_endings(summary: Summary, endings: Endings, run: str) -> Summary:
    """Return a fitted summary with as many ends as fit, and drop the others from `endings`.

    `run` is the arguments that name the run in the next command.
    """

    def summary_with(ended: list[EndedJob], **omitted: int) -> Summary:
        cursor, left = endings.cursor(len(ended)), len(endings.jobs) - len(ended)
        part = summary.model_copy(update={"ended": ended, "cursor": cursor})
        part.more, part.omitted = summary.goes_on or left > 0, {"ended": left, **omitted}
        if left or (summary.goes_on and not summary.paused):
            part.next = f"okstra wait {run} --any --after {cursor} --summary"
        elif not part.more:
            part.notes = [nothing_left(summary.status), *(part.notes or ())]
        return fitted(part)

    count = _how_many_fit(endings.jobs)
    # An end that is left out comes with the next call, so ends give way to the command for that.
    while (short := summary_with(endings.jobs[:count])).next == LAST_RESORT and count > 1:
        count -= 1
    if endings.jobs and not (count and fits(short.as_line())):
        # Without its item and its path one end always fits, so that the cursor always moves on.
        first, count = endings.jobs[0], 1
        bare = first.model_copy(update={"item": None, "result_path": None})
        short = summary_with(
            [bare], item=int(bool(first.item)), resultPath=int(bool(first.result_path))
        )
    del endings.jobs[count:]
    return short


def _how_many_fit(jobs: list[EndedJob]) -> int:
    size = 0
    for count, job in enumerate(jobs):
        size += len(job.model_dump_json(exclude_none=True).encode())
        if size > _ENDED_BYTES:
            return count
    return len(jobs)


def nothing_left(status: str) -> str:
    return f"No job is left to wait for: the run is {status}."
