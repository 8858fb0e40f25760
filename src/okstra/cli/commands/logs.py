"""`okstra logs`: show a run's events and its workers' output."""

import json
import os

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.inventory import print_inventory
from okstra.cli.views.sentences import event_line
from okstra.contracts.base import LEVELS, Level
from okstra.contracts.events import Event
from okstra.journal.file import JournalReader
from okstra.journal.project import find_project_root, find_run
from okstra.observe.logs import OutputLines, read_logs
from okstra.util.text import printable


@click.command("logs", cls=Command)
@options.run_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@options.workers
@click.option(
    "--level",
    type=click.Choice(LEVELS, case_sensitive=False),
    default="info",
    metavar="LEVEL",
    show_default=True,
    help="The least level to show. Workers' output is info.",
)
@click.option(
    "--inventory", is_flag=True, help="List each run's disk use instead, the biggest first."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@options.project_root
def command(
    run: str | None,
    follow: bool,
    workers: tuple[str, ...],
    level: Level,
    inventory: bool,
    as_json: bool,
    project_root: str | None,
) -> int:
    """Each line is tagged with its worker. An agent's stream is shown as readable text.

    With --json each line is an event of the journal, or has `"event": "output"` with `workerId`,
    `attempt` and `text`.

    Examples:
        okstra logs --follow
        okstra logs --worker tests --level warning
    """
    if inventory:
        if run or follow or workers:
            raise click.UsageError(
                "--inventory covers every run, so it takes no RUN, -f or --worker"
            )
        print_inventory(find_project_root(project_root), as_json=as_json)
        return 0
    shown = LEVELS[LEVELS.index(level) :]
    with JournalReader(find_run(find_project_root(project_root), run)) as journal:
        for entry in read_logs(journal, workers, follow=follow, with_output="info" in shown):
            if entry is None:
                has_reader = not terminal.reader_is_gone(terminal.STDOUT)
            else:
                is_shown = isinstance(entry, OutputLines) or entry.level in shown
                lines = (_as_json if as_json else _as_text)(entry) if is_shown else []
                has_reader = not lines or terminal.emit("\n".join(lines))
            if not has_reader:
                return 0
        if not as_json and os.isatty(terminal.STDOUT):
            _say_what_is_next(journal)
    return 0


def _say_what_is_next(journal: JournalReader) -> None:
    # Imported late: output that goes to a pipe never needs them.
    from okstra.cli.views.next_commands import as_next
    from okstra.tasks.summary import run_arguments

    terminal.say(*as_next([f"okstra status {run_arguments(journal.layout)}"]))


def _as_text(entry: Event | OutputLines) -> list[str]:
    if isinstance(entry, Event):
        return [event_line(entry)]
    return [f"[{entry.worker_id}] | {printable(line)}" for line in entry.lines]


def _as_json(entry: Event | OutputLines) -> list[str]:
    if isinstance(entry, Event):
        return [json.dumps(entry.model_dump(mode="json"))]
    tags = {
        "event": "output",
        "level": "info",
        "workerId": entry.worker_id,
        "attempt": entry.attempt,
    }
    return [json.dumps(tags | {"text": line}) for line in entry.lines]
