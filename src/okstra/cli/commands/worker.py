"""`okstra worker`: record the start, heartbeats and end of a worker that runs inside the lead."""

import json
from collections.abc import Callable
from typing import TypeVar

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Group
from okstra.contracts.base import OPEN_STATUSES, Status
from okstra.contracts.jobs import DEFAULT_TASK_KEY, DEFAULT_TASK_TYPE
from okstra.contracts.rows import WorkerRow
from okstra.journal.file import Journal
from okstra.journal.project import find_project_root, find_run, list_runs, reserve_run
from okstra.supervisor import in_lead
from okstra.supervisor.interrupts import run_until_interrupted
from okstra.util.text import printable

F = TypeVar("F", bound=Callable[..., int])


@click.group("worker", cls=Group)
def command() -> None:
    """A subagent of your host is not a process that okstra starts. These steps give it a row in the
    run, so that okstra can show it and wait for it.

    Examples:
        okstra worker start --worker scout
        okstra worker finish --worker scout
    """


def _common_options(function: F) -> F:
    worker = click.option(
        "--worker",
        "worker_id",
        metavar="ID",
        required=True,
        help="The worker's id, which is unique in the run.",
    )
    return options.run_option(worker(options.as_json(options.project_root(function))))


@command.command()
@_common_options
@click.option("--role", metavar="LABEL", help="Its label in the list of workers.")
@click.option("--model", metavar="NAME", help="The model that it runs on.")
@click.option("--duty", "duty_id", metavar="DUTY", help="Its duty, such as analysis.")
@click.option("--prompt-path", metavar="PATH", help="Where its prompt is kept.")
@click.option(
    "--result-path",
    "--result",
    metavar="PATH",
    help="Where it writes its result. Default: under worker-results/.",
)
def start(
    run: str | None, worker_id: str, as_json: bool, project_root: str | None, **details: str | None
) -> int:
    """Register a worker, and print where it must write.

    In a project with no run yet, this makes one.

    Examples:
        okstra worker start --worker scout --json
    """
    in_lead.check_worker_id(worker_id)
    root = find_project_root(project_root)
    if run is None and not list_runs(root):
        layout = reserve_run(root, DEFAULT_TASK_KEY, DEFAULT_TASK_TYPE)
    else:
        layout = find_run(root, run)
    with Journal(layout) as journal:
        row = in_lead.start(journal, worker_id, **details)
        paths = f"\n  result: {row.result_path}\n  audit sidecar: {row.audit_sidecar_path}"
        _print(journal, row, as_json, paths)
    return 0


@command.command()
@_common_options
@click.option(
    "--step",
    "--message",
    "step",
    default="working",
    metavar="TEXT",
    show_default=True,
    help="What it is doing.",
)
def heartbeat(
    run: str | None, worker_id: str, as_json: bool, project_root: str | None, step: str
) -> int:
    """Record that a worker is still alive.

    This adds a PROGRESS line to the worker's audit sidecar.

    Examples:
        okstra worker heartbeat --worker scout --step "Reading"
    """
    with Journal(find_run(find_project_root(project_root), run)) as journal:
        _print(journal, in_lead.heartbeat(journal, worker_id, step), as_json)
    return 0


@command.command()
@_common_options
@click.option(
    "--status",
    type=click.Choice([status.value for status in Status if status not in OPEN_STATUSES]),
    default="completed",
    show_default=True,
    metavar="STATUS",
    help="How it ended.",
)
@click.option("--message", "--reason", "message", help="What went wrong.")
def finish(
    run: str | None,
    worker_id: str,
    as_json: bool,
    project_root: str | None,
    status: str,
    message: str | None,
) -> int:
    """Record that a worker has ended.

    Exits 1 if it is said to have completed but has left no result.

    Examples:
        okstra worker finish --worker scout
    """
    with Journal(find_run(find_project_root(project_root), run)) as journal:
        row = in_lead.finish(journal, worker_id, Status(status), message)
        _print(journal, row, as_json, f" ({row.reason}): {row.message}" if row.reason else "")
        if journal.state.owes_on_finish and not journal.state.needs_supervisor:
            from okstra.tasks.on_finish import run_if_due  # Imported late: few runs have one.

            run_until_interrupted(
                lambda: run_if_due(journal, lambda note: terminal.say(f"okstra: {note}"))
            )
    return int(row.status != status)


def _print(journal: Journal, row: WorkerRow, as_json: bool, more: str = "") -> None:
    layout = journal.layout
    if as_json:
        run = {"runId": layout.run_id, "teamStatePath": str(layout.team_state)}
        terminal.emit(json.dumps(run | row.model_dump(mode="json")))
    else:
        terminal.emit(printable(f"{layout.run_id}: {row.worker_id} is {row.status}{more}"))
