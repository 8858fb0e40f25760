"""`okstra run`: start a run of any task type in the table."""

from typing import Any

import click

from okstra.cli import run_options
from okstra.cli.command_classes import Command
from okstra.tasks.table import TASK_TYPES


@click.command(
    "run",
    cls=Command,
    sections={
        "Findings": "--fail-on --allow-incomplete --baseline --report-writer --max-parts",
        "Planning": "--planner --max-repairs",
        "Implementing": "--check --write --accept --gap --plan --approve --implementation-option "
        "--stage --executor --review --max-fixes --no-canary --from",
    },
)
@run_options.task_type(TASK_TYPES)
@run_options.question_options
@run_options.pick(
    *run_options.OF_A_GOAL,
    *run_options.OF_AN_APPROVED_PLAN,
    *run_options.OF_AN_EXECUTOR,
    run_options.canary,
)
@run_options.once(
    "--from",
    "source",
    metavar="RUN",
    help="For final-verification and release-handoff: the run to verify or hand off. Default: "
    "the one last at work.",
)
@click.pass_context
def command(context: click.Context, /, **given: Any) -> int:
    """By default, several agents look for the defects that TASK describes, in the whole project.
    Each works alone, okstra checks the lines that they cite, and they vote on each other's
    findings. With no agent logged in, the installed analysers stand in.

    `okstra ask`, `okstra plan` and `okstra implement` are short for three of the other types. An
    option that does not apply to the type is refused.

    Exits 0 once a report is made, and 1 if no worker answered, fewer than --min-workers did, or
    --fail-on is met. The types implementation, final-verification and release-handoff exit 1 if
    their outcome is `failed`. With --json it prints the run's snapshot, with `reportDataPath`.

    Examples:
        okstra run "Why is checkout charged twice?"
        okstra run "Speed up search" --type improvement-discovery
        okstra run --type final-verification
    """
    output = run_options.OutputOptions.taken_from(given)
    choices = run_options.those_that_apply(context, given)
    return run_options.start_task(given["task_type"], choices, output)
