"""`okstra plan`: have several workers examine a task, and write a verified plan for it."""

from typing import Any

import click

from okstra.cli import run_options


@click.command("plan")
@run_options.pick(
    run_options.task_argument,
    run_options.brief,
    *run_options.OF_A_VOTE,
    *run_options.OF_PLANNING,
    run_options.instructions,
    run_options.language,
    *run_options.OF_ANY_RUN,
)
def command(**given: Any) -> int:
    """Write a plan for a change, which other workers verify.

    The workers examine the project blind, one of them writes the plan, and the others vote on each
    of its items. No file of yours is changed. The workers are the configured roster, else the agent
    CLIs that are logged in. `okstra approve` and `okstra implement --plan` come next.

    \b
    Example:
      okstra plan "Stop charging checkout twice"
    """
    output = run_options.OutputOptions.taken_from(given)
    return run_options.start_task("implementation-planning", given, output)
