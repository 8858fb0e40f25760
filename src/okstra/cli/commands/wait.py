"""`okstra wait`: wait for a run to end, and print its outcome."""

import importlib
import math

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.endings import print_all, print_some
from okstra.cli.views.summary import print_run, print_summary
from okstra.contracts.base import RunStatus, Status, build_now
from okstra.contracts.events import LAST_EVENTS
from okstra.contracts.rows import Snapshot, WorkerRow
from okstra.contracts.summary import Summary
from okstra.journal.file import JournalReader
from okstra.journal.project import find_project_root, find_run
from okstra.observe.endings import Endings
from okstra.observe.older_runs import older_unfinished
from okstra.observe.waiting import RunWaiter
from okstra.tasks.summary import read_summary


@click.command("wait", cls=Command)
@options.run_argument
@click.option(
    "--timeout",
    type=options.AMOUNT,
    default=math.inf,
    metavar="SECONDS",
    help="Stop waiting after this long. The run goes on. Default: no limit.",
)
@click.option(
    "--any",
    "for_any",
    is_flag=True,
    help="Return as soon as a job has ended, and print a cursor for --after.",
)
@click.option(
    "--after", metavar="CURSOR", help="Like --any, for the jobs that ended after this cursor."
)
@options.json_or_summary
@options.project_root
def command(
    run: str | None,
    timeout: float,
    for_any: bool,
    after: str | None,
    as_json: bool,
    project_root: str | None,
) -> int:
    """It prints what `okstra dispatch` would have. A paused run has not ended.

    Exits 0 if the run completed, 1 if it did not or a worker inside the lead has stalled, 2 if
    --timeout passed, and 64 for bad usage. With --any, 0 and 1 are about the jobs that it names, if
    any.

    Examples:
        okstra wait
        okstra wait --timeout 600 --summary
        okstra wait --any --json
    """
    with JournalReader(find_run(find_project_root(project_root), run)) as journal:
        notes = older_unfinished(journal.layout, "wait") if run is None else []
        # Load what printing needs before the wait, so that we exit soon after the run ends.
        build_now(WorkerRow, Snapshot, *LAST_EVENTS)
        if not as_json:
            importlib.import_module("okstra.cli.views.table")
        endings = Endings(journal, after) if for_any or after is not None else None
        waiter = RunWaiter(journal, endings, for_summary=options.wants_summary())
        waiter.wait(timeout)
        notes += waiter.notes
        if endings is None:
            seen = _print(journal, notes, as_json=as_json)
        elif options.wants_summary():
            seen = print_some(journal, endings, notes)
        else:
            seen = print_all(journal, endings, notes, as_json=as_json)
    if endings and endings.jobs:
        return int(any(job.status is not Status.COMPLETED for job in endings.jobs))
    if seen.goes_on:
        return 1 if waiter.stalled else 2
    return int(seen.status is not RunStatus.COMPLETED)


def _print(journal: JournalReader, notes: list[str], *, as_json: bool) -> Snapshot | Summary:
    if options.wants_summary():
        print_summary(summary := read_summary(journal), notes)
        return summary
    seen = print_run(journal, as_json=as_json)
    for note in notes:
        terminal.say(f"okstra: {note}")
    return seen
