"""`okstra cancel`: cancel a run, or some of its workers."""

import json

import click

from okstra import api
from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.next_commands import after_run, with_next
from okstra.cli.views.summary import print_summary, read_snapshot, run_to_type
from okstra.observe.older_runs import older_unfinished
from okstra.supervisor.interrupts import run_until_interrupted
from okstra.tasks.summary import read_summary
from okstra.util.text import pluralize


@click.command("cancel", cls=Command)
@options.run_argument
@options.workers
@options.json_or_summary
@options.project_root
def command(
    run: str | None, workers: tuple[str, ...], as_json: bool, project_root: str | None
) -> int:
    """It returns once the workers' processes are gone.

    Examples:
        okstra cancel
        okstra cancel dispatch-002 --worker tests
    """
    cancelled: list[str] = []
    with api.open_run(run, project_root=project_root) as opened:
        notes = older_unfinished(opened.journal.layout, "cancel") if run is None else []
        for note in [] if options.wants_summary() else notes:
            terminal.say(f"okstra: {note}")

        async def cancel() -> None:
            cancelled.extend(await opened.cancel(*workers))

        signum = run_until_interrupted(cancel)
        for note in opened.notes:
            terminal.say(f"okstra: {note}")
        if signum:
            return 128 + signum
        if options.wants_summary():
            summary = read_summary(opened.journal)
            summary.cancelled = cancelled
            print_summary(summary, notes)
        elif as_json:
            terminal.emit(
                json.dumps(opened.snapshot().model_dump(mode="json") | {"cancelled": cancelled})
            )
        else:
            seen = read_snapshot(opened.journal, every_row=False)
            commands = after_run(seen, opened.journal.state, run_to_type(seen))
            text = f"{opened.id}: {pluralize(len(cancelled), 'worker')} cancelled"
            terminal.emit(with_next(text, *commands))
    return 0
