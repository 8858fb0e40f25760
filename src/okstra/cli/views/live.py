"""Drawing one frame of a live run, for `dispatch` on a terminal and for `watch`."""

import heapq
import os
from collections.abc import Sequence
from itertools import islice

from rich.text import Text

from okstra.cli.views import table
from okstra.contracts.base import Status
from okstra.journal.file import JournalReader
from okstra.journal.projection import snapshot
from okstra.journal.state import JobState, RunState
from okstra.util import clock
from okstra.util.text import printable

_URGENCY = {Status.IN_PROGRESS: 0, Status.QUEUED: 2, Status.COMPLETED: 3}
_FAILURE_URGENCY = 1
_MAX_ROUNDS_SHOWN = 4


def frame(
    journal: JournalReader, fd: int, *, above: Sequence[str] = (), below: Sequence[str] = ()
) -> str:
    """Draw as many workers as fit the terminal, the running and the failed ones first."""
    jobs: Sequence[JobState] = list(journal.state.jobs.values())
    below = [
        *(printable(f"the next job {wait}") for wait in islice(journal.state.waits.values(), 3)),
        *below,
    ]
    # Four lines go to the headline, the header, the count of the rest, and the cursor.
    room = max(1, (os.get_terminal_size(fd).lines or 24) - 4 - len(above) - len(below))
    if hidden := max(0, len(jobs) - room):
        jobs = heapq.nsmallest(
            room, jobs, key=lambda job: _URGENCY.get(job.status, _FAILURE_URGENCY)
        )
    run = snapshot(journal.layout, journal.state, owned=True, only=jobs)
    half = max(8, (os.get_terminal_size(fd).columns or 80) // 6)
    for row in run.workers:  # Long ids often differ only at their end.
        if len(row.worker_id) > 2 * half + 1:
            row.worker_id = f"{row.worker_id[:half]}…{row.worker_id[-half:]}"
    rest = [f"… and {hidden:,} more"] if hidden else []
    workers = [table.worker_table(run.workers, clock.now())] if jobs else []
    return table.render(
        fd, table.headline(run), *map(Text, above), *workers, *map(Text, [*rest, *below])
    )


def rounds_line(state: RunState) -> str:
    """Say how far each round has come, for a few rounds around the first unfinished one."""
    rounds = [jobs for batch in state.batches for _, jobs in sorted(batch.rounds.items())]
    current = next(
        (n for n, jobs in enumerate(rounds) if any(job.is_open for job in jobs)), len(rounds)
    )
    first = max(0, min(current - 1, len(rounds) - _MAX_ROUNDS_SHOWN))
    parts = [
        f"round {number}: {sum(not job.is_open for job in jobs):,}/{len(jobs):,}"
        for number, jobs in enumerate(rounds[first : first + _MAX_ROUNDS_SHOWN], first + 1)
    ]
    return "   ".join(parts + ["…"] * (first + _MAX_ROUNDS_SHOWN < len(rounds)))
