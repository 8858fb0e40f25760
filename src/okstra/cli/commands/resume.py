"""`okstra resume`: go on with a run that has stopped."""

import click

from okstra import api
from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.foreground import drive
from okstra.contracts.fields import MAX_AMOUNT
from okstra.contracts.jobs import Budget
from okstra.journal.project import find_run
from okstra.observe.older_runs import older_unfinished
from okstra.tasks.hooks import TaskHooks


@click.command("resume", cls=Command)
@options.run_argument
@click.option(
    "--retry-failed",
    is_flag=True,
    help="Also run again each job that did not complete, with its retries and fallbacks restored.",
)
@click.option("--when-ready", is_flag=True, help="First wait until a usage limit has lifted.")
@click.option(
    "--provider", metavar="P[:MODEL]", help="Move the jobs that are left to this provider."
)
@click.option(
    "--budget-usd",
    type=options.AMOUNT,
    metavar="USD",
    help="A new total in US dollars for the whole run, in place of its batches' own budgets.",
)
@click.option(
    "--budget-tokens",
    type=click.IntRange(0, 2**53),
    metavar="N",
    help="A new total in tokens for the whole run, likewise.",
)
@options.detach
@options.on_finish
@options.json_or_summary
@options.log_format
@options.project_root
def command(
    run: str | None,
    retry_failed: bool,
    when_ready: bool,
    provider: str | None,
    budget_usd: float | None,
    budget_tokens: int | None,
    detach: bool,
    as_json: bool,
    log_format: str | None,
    project_root: str | None,
) -> int:
    """A completed job never runs again. If the run is still going, this joins it. It also continues
    a run whose budget was spent, once you give a higher one.

    Exits 0 if the run completed, 1 if not, and 2 for bad input.

    Examples:
        okstra resume
        okstra resume --retry-failed
        okstra resume --provider codex --budget-usd 10
    """
    budget = Budget(usd=budget_usd and min(budget_usd, MAX_AMOUNT), tokens=budget_tokens)
    layout = find_run(options.settled_root(project_root), run)
    notes = older_unfinished(layout, "resume") if run is None else []
    with terminal.stdout_kept_clean(as_json):  # A user's workflow is imported here.
        resumed = api.resume_run(
            layout,
            TaskHooks(),
            retry_failed=retry_failed,
            budget=budget,
            when_ready=when_ready,
            provider=provider,
            may_change_folder=True,
        )
    resumed.notes.extend(notes)
    return drive(resumed, detach=detach, as_json=as_json, log_format=log_format)
