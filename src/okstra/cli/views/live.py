"""Drawing one frame of a live run, for a run in the foreground and for `watch`."""

import heapq
import os
from collections.abc import Sequence
from itertools import islice

from rich.text import Text

from okstra.cli.views import table
from okstra.cli.views.activities import job_names
from okstra.cli.views.narration import Standing
from okstra.cli.views.sentences import stopwatch
from okstra.contracts.base import Status
from okstra.journal.file import JournalReader
from okstra.journal.projection import snapshot
from okstra.journal.state import JobState, RunState
from okstra.util import clock
from okstra.util.text import printable

_URGENCY = {Status.IN_PROGRESS: 0, Status.QUEUED: 2, Status.COMPLETED: 3}
_FAILURE_URGENCY = 1
_MAX_ROUNDS_SHOWN = 4
_NARROWEST_BAR, _WIDEST_BAR = 6, 24


def frame(
    journal: JournalReader,
    fd: int,
    standing: Standing,
    *,
    above: Sequence[str] = (),
    below: Sequence[str] = (),
) -> str:
    """Draw as many workers as fit the terminal, the running and the failed ones first."""
    state, columns = journal.state, os.get_terminal_size(fd).columns or 80
    jobs: Sequence[JobState] = list(state.jobs.values())
    if state.has_open_workflow:  # The jobs that have ended have had their lines.
        jobs = [job for batch in state.unfinished_batches.values() for job in batch.jobs]
        jobs = [job for job in jobs if job.is_open]
    below = [
        *(printable(f"The next job {wait}") for wait in islice(state.waits.values(), 3)),
        *below,
    ]
    # Four lines go to the bar, the header, the count of the rest, and the cursor.
    room = max(1, (os.get_terminal_size(fd).lines or 24) - 4 - len(above) - len(below))
    if hidden := max(0, len(jobs) - room):
        jobs = heapq.nsmallest(
            room, jobs, key=lambda job: _URGENCY.get(job.status, _FAILURE_URGENCY)
        )
    run = snapshot(journal.layout, state, owned=True, only=jobs)
    names, half = job_names(state, (job.id for job in jobs)), max(8, columns // 6)
    for row in run.workers:  # Long ids often differ only at their end.
        if len(row.worker_id) > 2 * half + 1 and row.worker_id not in names:
            row.worker_id = f"{row.worker_id[:half]}…{row.worker_id[-half:]}"
    rest = [f"… and {hidden:,} more"] if hidden else []
    workers = [table.worker_table(fd, run.workers, clock.now(), names)] if jobs else []
    bar = _bar_line(standing, columns)
    return table.render(fd, *map(Text, above), bar, *workers, *map(Text, [*rest, *below]))


def _bar_line(standing: Standing, columns: int) -> Text:
    """The step, a bar, and the figures. If room is short, the bar goes first and then the words."""
    figures = "  ".join(filter(None, [standing.tally, stopwatch(standing.seconds), standing.cost]))
    title = Text(printable(standing.heading), "bold")
    width = min(_WIDEST_BAR, columns - title.cell_len - len(figures) - 4)
    if standing.total > 1 and width >= _NARROWEST_BAR:
        filled = width * standing.done // standing.total
        bar = Text.assemble(("█" * filled, "cyan"), ("░" * (width - filled), "dim"))
        return Text("  ").join([title, bar, Text(figures)])
    title.truncate(max(_NARROWEST_BAR, columns - len(figures) - 2), overflow="ellipsis")
    return Text("  ").join([title, Text(figures)])


def rounds_line(state: RunState) -> str:
    """Say how far each round has come, for a few rounds around the first unfinished one."""
    rounds = [jobs for batch in state.batches for _, jobs in sorted(batch.rounds.items())]
    if state.workflow or len(rounds) < 2:
        return ""
    current = next(
        (n for n, jobs in enumerate(rounds) if any(job.is_open for job in jobs)), len(rounds)
    )
    first = max(0, min(current - 1, len(rounds) - _MAX_ROUNDS_SHOWN))
    parts = [
        f"round {number}: {sum(not job.is_open for job in jobs):,}/{len(jobs):,}"
        for number, jobs in enumerate(rounds[first : first + _MAX_ROUNDS_SHOWN], first + 1)
    ]
    return "   ".join(parts + ["…"] * (first + _MAX_ROUNDS_SHOWN < len(rounds)))
