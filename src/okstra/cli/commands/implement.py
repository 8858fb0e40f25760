"""`okstra implement`: make a change on a new branch, from a task or from an approved plan."""

from typing import Any

import click

from okstra.cli import run_options


@click.command("implement")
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
    """Make a change on a new branch, and prove it with checks.

    Give TASK and --check, or --plan. An executor works in a worktree of its own, so your checkout
    stays as it is, and okstra runs the checks itself. The reviewers are --workers, else the
    configured roster, else the agent CLIs that are logged in. Exit 1 if the outcome is `failed`.

    \b
    Example:
      okstra implement "Round totals half up" --check "pytest -q"
    """
    output = run_options.OutputOptions.taken_from(given)
    return run_options.start_task("implementation", given, output)
