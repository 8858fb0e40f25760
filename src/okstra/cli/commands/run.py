"""`okstra run`: start a run of any task type in the table."""

from typing import Any

import click

from okstra.cli import run_options
from okstra.tasks.table import TASK_TYPES


@click.command("run")
@run_options.task_type(TASK_TYPES)
@run_options.question_options
@run_options.pick(
    *run_options.OF_A_GOAL,
    *run_options.OF_AN_APPROVED_PLAN,
    *run_options.OF_AN_EXECUTOR,
    run_options.canary,
)
@run_options.once("--from", "source", metavar="RUN", help="The run to verify, or to hand off.")
@click.pass_context
def command(context: click.Context, /, **given: Any) -> int:
    """Put a question to several workers, plan a change, or implement one.

    For a question or a plan, they examine the project blind, code checks their citations, and they
    vote on each other's findings. The workers are the configured roster, else the agent CLIs that
    are logged in, else the installed analysers. Exit 0 once a report is made, and 1 if no worker
    answered, fewer than --min-workers did, or --fail-on is met.

    An implementation takes TASK and --check, or --plan, and ends in a branch. That,
    final-verification and release-handoff exit 1 if their outcome is `failed`.
    """
    output = run_options.OutputOptions.taken_from(given)
    choices = run_options.those_that_apply(context, given)
    return run_options.start_task(given["task_type"], choices, output)
