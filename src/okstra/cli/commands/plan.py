"""`okstra plan`: have several workers examine a task, and write a verified plan for it."""

from typing import Any

import click

from okstra.cli import run_options
from okstra.cli.command_classes import Command


@click.command("plan", cls=Command)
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
    """Each agent examines the project alone, one of them writes the plan, and the others vote on
    each of its items. No file of yours is changed. `okstra approve` and `okstra implement --plan`
    come next.

    It is short for `okstra run --type implementation-planning`, and exits as that does.

    Examples:
        okstra plan "Stop charging checkout twice"
        okstra plan --brief ticket.md --planner claude
    """
    output = run_options.OutputOptions.taken_from(given)
    return run_options.start_task("implementation-planning", given, output)
