"""`okstra dispatch`: check a batch of jobs, and run it."""

import json
from pathlib import Path
from typing import get_args

import click

from okstra import api
from okstra.cli import options, short_output, terminal
from okstra.cli.command_classes import Argument, Command
from okstra.cli.foreground import drive
from okstra.cli.views.next_commands import after_dry_run
from okstra.contracts.backends import BackendName
from okstra.contracts.batch import PlannedBatch, PlannedJob, Route
from okstra.contracts.jobs import MAX_CONCURRENCY
from okstra.intake.batches import Jobs, read_batch
from okstra.intake.resolve import CheckedBatch, Overrides
from okstra.journal.file import JournalReader
from okstra.journal.state import RunState
from okstra.util.text import one_line, pluralize, quoted


@click.command("dispatch", cls=Command)
@click.argument(
    "jobs", cls=Argument, help="A jobs file in JSON, JSON Lines, TOML or YAML, or - for stdin."
)
@click.option(
    "--run",
    metavar="RUN",
    help="Add the jobs to this run, whether it is live or not. Default: a new run.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, MAX_CONCURRENCY),
    metavar="N",
    help="How many jobs run at a time. Default: the jobs file's, else 8.",
)
@click.option(
    "--backend",
    type=click.Choice(get_args(BackendName)),
    metavar="NAME",
    help="Where the workers run: as plain processes (cli-wrapper), in panes, or on a Ray "
    "cluster. It holds for every job.",
)
@options.detach
@options.on_finish
@click.option(
    "--request-id",
    metavar="KEY",
    help="If KEY was used in this project before, join that run and start nothing.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Check the jobs and show what would run, without writing anything.",
)
@click.option("--keep-panes", is_flag=True, help="Leave the last round's tmux or cmux panes open.")
@options.trace
@options.json_or_summary
@options.log_format
@options.project_root
def command(
    jobs: Jobs,
    run: str | None,
    concurrency: int | None,
    backend: BackendName | None,
    detach: bool,
    request_id: str | None,
    dry_run: bool,
    keep_panes: bool,
    trace: bool,
    as_json: bool,
    log_format: str | None,
    project_root: str | None,
    has_read_stdin: bool = False,
) -> int:
    """The whole file is checked before anything starts. `okstra worker-dispatch` is another name
    for this command.

    Exits 0 if every job completed, 1 if not, and 2 for bad input, with nothing started.

    Examples:
        okstra dispatch jobs.yaml
        okstra dispatch jobs.json --dry-run
        okstra dispatch jobs.json --detach --json
    """
    if request_id is not None and not (request_id.strip() and request_id.isprintable()):
        raise click.BadParameter("expected some printable text", param_hint="--request-id")
    root = options.settled_root(project_root)
    if dry_run:
        checked = _check_only(jobs, root, run, Overrides(concurrency, backend, keep_panes, trace))
        if options.wants_summary():
            facts = {"taskKey": checked.task_key, "jobCount": len(checked.plan.jobs)}
            terminal.emit(short_output.dry_run_line(facts | {"notes": checked.warnings}))
            return 0
        for warning in checked.warnings:
            terminal.say(f"okstra: {warning}")
        if as_json:
            terminal.emit(_plan_as_json(checked))
        else:
            terminal.emit(after_dry_run(_plan_as_text(checked.plan), has_read_stdin=has_read_stdin))
        return 0
    submitted = api.submit(
        jobs,
        project_root=root,
        run=run,
        request_id=request_id,
        concurrency=concurrency,
        backend=backend,
        keep_panes=keep_panes,
        trace=trace,
    )
    return drive(submitted, detach=detach, as_json=as_json, log_format=log_format)


def _check_only(jobs: Jobs, root: Path, run: str | None, overrides: Overrides) -> CheckedBatch:
    intake = read_batch(jobs, root, run, overrides)
    if intake.into is None:
        return intake.check(RunState())
    with JournalReader(intake.into) as journal:
        journal.refresh()
        return intake.check(journal.state)


def _plan_as_json(checked: CheckedBatch) -> str:
    head = {"ok": True, "dryRun": True, "taskKey": checked.task_key, "taskType": checked.task_type}
    return json.dumps(head | checked.plan.model_dump(mode="json"))


def _plan_as_text(plan: PlannedBatch) -> str:
    lines = [
        f"{pluralize(len(plan.jobs), 'job')}, {plan.concurrency} at a time; nothing was started"
    ]
    for job in sorted(plan.jobs, key=lambda job: (job.round, -job.priority)):
        after = f"  (after {', '.join(job.depends_on)})" if job.depends_on else ""
        item = "" if job.item is None else f" {quoted(job.item)}"
        lines.append(
            one_line(f"round {job.round}: {job.worker_id}{item}: {_what_runs(job)}{after}")
        )
    return "\n".join(lines)


def _what_runs(job: PlannedJob) -> str:
    if job.provider:
        return str(Route(job.provider, job.model))
    from okstra.providers.shell_scripts import reference_to  # Only a dry run needs it.

    return " ".join(job.command or []).replace(reference_to("OKSTRA_ITEM"), '"$OKSTRA_ITEM"')
