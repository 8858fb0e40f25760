"""`okstra cancel`: cancel a run, or some of its workers."""

import json

import click

from okstra import api
from okstra.cli import options, terminal
from okstra.observe.older_runs import older_unfinished
from okstra.supervisor.interrupts import run_until_interrupted
from okstra.util.text import pluralize


@click.command("cancel")
@options.run_argument
@options.workers
@options.as_json
@options.project_root
def command(
    run: str | None, workers: tuple[str, ...], as_json: bool, project_root: str | None
) -> int:
    """Cancel a run, or some of its workers. Returns once they are gone."""
    cancelled: list[str] = []
    with api.open_run(run, project_root=project_root) as opened:
        for note in older_unfinished(opened.journal.layout, "cancel") if run is None else []:
            terminal.say(f"okstra: {note}")

        async def cancel() -> None:
            cancelled.extend(await opened.cancel(*workers))

        if signum := run_until_interrupted(cancel):
            return 128 + signum
        if as_json:
            terminal.emit(
                json.dumps(opened.snapshot().model_dump(mode="json") | {"cancelled": cancelled})
            )
        else:
            terminal.emit(f"{opened.id}: {pluralize(len(cancelled), 'worker')} cancelled")
    return 0
