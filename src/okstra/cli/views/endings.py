"""What `wait --any` prints: the jobs that have ended, and the cursor to go on from."""

import json

from okstra.cli import terminal
from okstra.cli.views.next_commands import as_next
from okstra.cli.views.summary import read_snapshot
from okstra.contracts.rows import Snapshot
from okstra.contracts.summary import EndedJob, Summary
from okstra.journal.file import JournalReader
from okstra.observe.endings import Endings, nothing_left, with_endings
from okstra.tasks.summary import read_whole_summary, run_arguments
from okstra.util.text import printable, quoted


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
        wait_again = f"okstra wait {run} --any --after {cursor}"
        if seen.paused:
            resume = f"okstra resume {run} --detach"
            lines += ["The run is paused, so no more jobs start.", *as_next([resume, wait_again])]
        elif seen.goes_on:
            lines += as_next([wait_again])
        else:
            lines += [nothing_left(seen.status), *as_next([f"okstra status {run}"])]
        terminal.emit(printable("\n".join(lines)))
    for note in notes:
        terminal.say(f"okstra: {note}")
    return seen


def print_some(journal: JournalReader, endings: Endings, notes: list[str]) -> Summary:
    """Print a summary with as many ends as fit, and drop the others from `endings`."""
    summary = read_whole_summary(journal)
    summary.notes = [*notes, *(summary.notes or ())]
    terminal.emit(with_endings(summary, endings, run_arguments(journal.layout)).as_line())
    return summary


def _line(job: EndedJob) -> str:
    item = None if job.item is None else quoted(job.item, 300)
    return "  ".join(filter(None, [job.worker_id, item, job.status, job.result_path or job.reason]))
