"""`okstra implement`: make a change on a new branch, from a task or from an approved plan."""

from typing import Any

import click

from okstra.cli import run_options
from okstra.cli.command_classes import Command


@click.command(
    "implement",
    cls=Command,
    sections={
        "From a plan": "--plan --approve --implementation-option --stage",
        "Reviewing the work": "--review --workers --max-parts --no-canary",
    },
)
@run_options.pick(
    run_options.task_argument,
    run_options.brief,
    *run_options.OF_A_GOAL,
    *run_options.OF_AN_APPROVED_PLAN,
    *run_options.OF_AN_EXECUTOR,
    run_options.canary,
    run_options.workers,
    run_options.max_parts,
    run_options.instructions,
    run_options.language,
    *run_options.OF_ANY_RUN,
)
def command(**given: Any) -> int:
    """Give TASK and --check, or --plan. An agent works in a git worktree of its own, so your
    checkout stays as it is until `okstra apply`. okstra runs the checks itself.

    It is short for `okstra run --type implementation`. Exits 1 if the outcome is `failed`.

    Examples:
        okstra implement "Round half up" --check "pytest -q"
        okstra implement --plan implementation-planning-001
    """
    output = run_options.OutputOptions.taken_from(given)
    return run_options.start_task("implementation", given, output)
