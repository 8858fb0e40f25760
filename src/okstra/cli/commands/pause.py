"""`okstra pause`: let a run's running jobs end, and start no more."""

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.next_commands import as_next, with_next
from okstra.cli.views.summary import print_summary, read_snapshot
from okstra.contracts.base import Status
from okstra.journal.file import Journal
from okstra.journal.project import find_project_root, find_run
from okstra.observe.older_runs import older_unfinished
from okstra.supervisor.cancel import pause
from okstra.supervisor.interrupts import run_until_interrupted
from okstra.tasks.summary import read_summary, run_arguments
from okstra.util.text import pluralize, printable


@click.command("pause", cls=Command)
@options.run_argument
@options.json_or_summary
@options.project_root
def command(run: str | None, as_json: bool, project_root: str | None) -> int:
    """It returns at once, and exits 0. No job or retry starts until `okstra resume`, and `okstra
    wait` goes on waiting meanwhile.

    Examples:
        okstra pause
    """
    with Journal(layout := find_run(find_project_root(project_root), run)) as journal:
        notes = older_unfinished(layout, "pause") if run is None else []
        if signum := run_until_interrupted(lambda: pause(journal)):
            return 128 + signum
        if not journal.state.is_paused:
            notes.insert(0, f"{layout.run_id} has no job left to start, so it is not paused")
        if options.wants_summary():
            print_summary(read_summary(journal), notes)
            return 0
        seen = read_snapshot(journal, every_row=as_json)
    for note in notes:
        terminal.say(f"okstra: {note}")
    if as_json:
        terminal.emit(seen.model_dump_json())
    elif seen.paused:
        running, queued = seen.counts[Status.IN_PROGRESS], seen.counts[Status.QUEUED]
        jobs = f"{pluralize(running, 'job')} still running, {queued:,} queued"
        step = f"okstra resume {run_arguments(layout)}"
        terminal.emit(with_next(printable(f"{seen.run_id} is paused: {jobs}"), step))
    else:
        terminal.say(*as_next([f"okstra status {run_arguments(layout)}"]))
    return 0
