"""`okstra error-log`: add an error that the lead observed to a run's error log."""

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Group
from okstra.contracts.records import ErrorRecord
from okstra.journal.environments import Environments
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_project_root, find_run
from okstra.journal.selection import select_worker
from okstra.util import clock, files, log
from okstra.util.errors import BadInput
from okstra.util.text import printable, redact


@click.group("error-log", cls=Group)
def command() -> None:
    """This is for a lead agent that has seen an error which okstra could not see.

    Examples:
        okstra error-log append-observed --type timeout --message "No answer"
    """


@command.command("append-observed")
@options.run_option
@click.option("--worker", "--agent", "worker_id", metavar="ID", help="The worker that it concerns.")
@click.option(
    "--error-type",
    "--type",
    "--kind",
    required=True,
    metavar="TYPE",
    help="The kind of error, such as contract-violation.",
)
@click.option("--message", required=True, help="What was observed.")
@click.option("--phase", metavar="NAME", help="The phase of the workflow in which it happened.")
@click.option(
    "--exit-code", type=int, metavar="N", help="The exit code of the command that failed."
)
@options.as_json
@options.project_root
def append_observed(
    run: str | None,
    worker_id: str | None,
    error_type: str,
    message: str,
    phase: str | None,
    exit_code: int | None,
    as_json: bool,
    project_root: str | None,
) -> int:
    """Append one error that the lead has observed.

    Examples:
        okstra error-log append-observed --type timeout --message "No answer"
    """
    layout = find_run(find_project_root(project_root), run)
    if worker_id is not None:
        _require_known_worker(layout, worker_id)
    record = ErrorRecord(
        ts=clock.now(),
        run_id=layout.run_id,
        source="lead-observed",
        worker_id=worker_id,
        error_type=error_type,
        message=redact(message, Environments(layout).all_secrets()),
        phase=phase,
        exit_code=exit_code,
    ).model_dump_json()
    files.append_line(layout.errors_log, record.encode())
    files.sync(layout.errors_log)
    terminal.emit(record if as_json else printable(f"recorded in {layout.errors_log}"))
    return 0


def _require_known_worker(layout: RunLayout, worker_id: str) -> None:
    try:
        with JournalReader(layout) as journal:
            journal.catch_up()
    except BadInput as error:
        log.swallowed(error)
        return  # A damaged journal may be the very error that is being recorded.
    select_worker(journal.state, worker_id)
