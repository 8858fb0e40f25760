"""`okstra status`: show a run's workers, or list the project's runs."""

import gc
import json
from pathlib import Path

import click

from okstra.cli import options, short_output, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.next_commands import with_next
from okstra.cli.views.summary import (
    has_failed,
    print_as_json,
    print_snapshot,
    print_summary,
    read_snapshot,
    run_to_type,
)
from okstra.contracts.base import RunStatus
from okstra.contracts.rows import Snapshot
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_run, list_runs
from okstra.tasks.summary import read_summary
from okstra.util import clock
from okstra.util.errors import BadInput


@click.command("status", cls=Command)
@options.run_argument
@click.option("--all", "all_runs", is_flag=True, help="List the project's runs, newest first.")
@click.option("--failed", is_flag=True, help="Show only what did not complete.")
@options.json_or_summary
@options.project_root
def command(
    run: str | None, all_runs: bool, failed: bool, as_json: bool, project_root: str | None
) -> int:
    """Exits 0 whatever the run's state. With --json it prints the run's snapshot, or with --all a
    list under `runs`.

    Examples:
        okstra status
        okstra status --all
        okstra status dispatch-002 --failed
    """
    root = options.settled_root(project_root)
    if all_runs and run:
        raise click.UsageError("--all lists every run, so it takes no RUN")
    if all_runs:
        _list_runs(root, only_failed=failed, as_json=as_json)
        return 0
    gc.disable()  # Everything that we read lives until we exit, so collecting is wasted.
    if options.wants_summary():
        with JournalReader(find_run(root, run)) as journal:
            print_summary(read_summary(journal))
        return 0
    if as_json:
        with JournalReader(find_run(root, run)) as journal:
            print_as_json(journal, only_failed=failed)
        return 0
    with JournalReader(find_run(root, run)) as journal:
        seen = read_snapshot(journal, every_row=False)
    if failed:
        seen.workers = list(filter(has_failed, seen.workers))
    print_snapshot(seen, journal.state)
    return 0


def _snapshot_of(layout: RunLayout) -> Snapshot:
    with JournalReader(layout) as journal:
        return read_snapshot(journal, every_row=False)


def _list_runs(root: Path, *, only_failed: bool, as_json: bool) -> None:
    runs, damaged = [], 0
    for layout in reversed(list_runs(root)):
        try:
            runs.append(_snapshot_of(layout))
        except BadInput as error:  # One damaged journal must not hide the other runs.
            if not options.wants_summary():
                terminal.say(f"okstra: {error}")
            damaged += 1
    if only_failed:
        runs = [
            run for run in runs if run.status not in (RunStatus.COMPLETED, RunStatus.IN_PROGRESS)
        ]
    if options.wants_summary():
        entries = [
            {"runId": run.run_id, "status": run.status} | ({"paused": True} if run.paused else {})
            for run in runs
        ]
        terminal.emit(short_output.list_line("runs", entries, {"unreadable": damaged}))
    elif as_json:
        terminal.emit(
            json.dumps({"runs": [run.model_dump(mode="json", exclude={"workers"}) for run in runs]})
        )
    elif not runs:
        kind = "other" if damaged else "such"
        step = "okstra status --all" if only_failed else "okstra review"
        terminal.say(with_next(f"okstra: there is no {kind} run in {root}", step))
    else:
        from okstra.cli.views import table

        listed = table.render(terminal.STDOUT, table.run_table(runs, clock.now()))
        terminal.emit(with_next(listed, f"okstra status {run_to_type(runs[0])}"))
