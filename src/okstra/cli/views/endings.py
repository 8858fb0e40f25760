"""What `wait --any` prints: the jobs that have ended, and the cursor to go on from."""

import json

from okstra.cli import terminal
from okstra.cli.views.summary import read_snapshot
from okstra.contracts.rows import Snapshot
from okstra.contracts.summary import EndedJob, Summary
from okstra.journal.file import JournalReader
from okstra.observe.endings import Endings
from okstra.observe.summary import LAST_RESORT, fits, fitted
from okstra.observe.totals import totals_of
from okstra.tasks.summary import run_arguments, summary_of
from okstra.util.text import printable, quoted

_ENDED_BYTES = 1200
"""The share of a summary that `ended` may take."""


def print_all(
    journal: JournalReader, endings: Endings, notes: list[str], *, as_json: bool
) -> Snapshot:
    """Print every end, and return the state of the run that was printed with them."""
    seen = read_snapshot(journal, every_row=as_json)
    cursor, run = endings.cursor(len(endings.jobs)), run_arguments(journal.layout)
    if as_json:
        ended = [job.model_dump(mode="json") for job in endings.jobs]
        own = {"ended": ended, "cursor": cursor, "more": seen.goes_on}
        terminal.emit(json.dumps(seen.model_dump(mode="json") | own))
    else:
        lines = [*map(_line, endings.jobs), f"Cursor: {cursor}"]
        if seen.goes_on:
            lines.append(f"Next:   okstra wait {run} --any --after {cursor}")
        else:
            lines += [_nothing_left(seen.status), f"Next:   okstra status {run}"]
        terminal.emit(printable("\n".join(lines)))
    for note in notes:
        terminal.say(f"okstra: {note}")
    return seen


def print_some(journal: JournalReader, endings: Endings, notes: list[str]) -> Summary:
    """Print a summary with as many ends as fit, and drop the others from `endings`."""
    # Not from the index, which could say that the run is over before we have read its last ends.
    owned, layout = journal.catch_up(), journal.layout
    summary = summary_of(layout, totals_of(layout, journal.state, owned=owned))
    run = run_arguments(layout)
    summary.notes = [*notes, *(summary.notes or ())]

    def giving(ended: list[EndedJob], **omitted: int) -> Summary:
        cursor, left = endings.cursor(len(ended)), len(endings.jobs) - len(ended)
        part = summary.model_copy(update={"ended": ended, "cursor": cursor})
        part.more, part.omitted = summary.goes_on or left > 0, {"ended": left, **omitted}
        if left or (summary.goes_on and not summary.paused):
            part.next = f"okstra wait {run} --any --after {cursor} --summary"
        elif not part.more:
            part.notes = [_nothing_left(summary.status), *(part.notes or ())]
        return fitted(part)

    count = _how_many_fit(endings.jobs)
    # An end that is left out comes with the next call, so ends give way to the command for that.
    while (short := giving(endings.jobs[:count])).next == LAST_RESORT and count > 1:
        count -= 1
    if endings.jobs and not (count and fits(short.as_line())):
        # Without its item and its path one end always fits, so that the cursor always moves on.
        first, count = endings.jobs[0], 1
        bare = first.model_copy(update={"item": None, "result_path": None})
        short = giving([bare], item=int(bool(first.item)), resultPath=int(bool(first.result_path)))
    terminal.emit(short.as_line())
    del endings.jobs[count:]
    return summary


def _how_many_fit(jobs: list[EndedJob]) -> int:
    size = 0
    for count, job in enumerate(jobs):
        size += len(job.model_dump_json(exclude_none=True).encode())
        if size > _ENDED_BYTES:
            return count
    return len(jobs)


def _nothing_left(status: str) -> str:
    return f"No job is left to wait for: the run is {status}."


def _line(job: EndedJob) -> str:
    item = None if job.item is None else quoted(job.item, 300)
    return "  ".join(filter(None, [job.worker_id, item, job.status, job.result_path or job.reason]))
