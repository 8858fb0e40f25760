"""`okstra fix`: fix the findings of a review on a branch, and prove each by a test."""

from typing import Any

import click

from okstra.cli import run_options
from okstra.cli.command_classes import Argument, Command
from okstra.contracts.findings import SEVERITIES
from okstra.tasks.fix_request import MAX_PASSES, FixRequest


@click.command(
    "fix",
    cls=Command,
    sections={
        "Fixing until it is clean": "--until-clean --fail-on --max-passes",
        "Reviewing the fix": "--review --workers --max-parts",
    },
)
@click.argument(
    "findings",
    cls=Argument,
    metavar="[F-NNN]...",
    nargs=-1,
    help="The findings to fix. Default: every open confirmed finding.",
)
@run_options.once(
    "--from", "source", metavar="RUN", help="The review whose findings to fix. Default: the newest."
)
@click.option(
    "--until-clean",
    is_flag=True,
    help="Review the fix and fix again, until nothing at or above --fail-on is open.",
)
@click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES, case_sensitive=False),
    metavar="SEVERITY",
    help="The least severity that keeps the code from being clean. Default: the review's, else "
    "low.",
)
@click.option(
    "--max-passes",
    type=click.IntRange(1, MAX_PASSES),
    metavar="N",
    help="The most passes of fixing and reviewing. Default: 3.",
)
@run_options.pick(
    *(run_options.checks, run_options.write, *run_options.OF_AN_EXECUTOR),
    *(run_options.workers, run_options.instructions, run_options.language, run_options.max_parts),
    *run_options.OF_ANY_RUN,
)
def command(findings: tuple[str, ...], **given: Any) -> int:
    """An agent works on the very code that was reviewed, uncommitted work included, on a branch of
    its own. Your checkout is not touched until `okstra apply`.

    okstra runs the agent's test without the fix and with it. Unless it fails and then passes, the
    outcome is `conditional`.

    Exits 1 if the outcome is `failed`, or if --until-clean ends with code that is not clean. Exits
    2 for a finding that is unknown, outvoted, dismissed or stale.

    Examples:
        okstra fix
        okstra fix F-001 F-002 --check "pytest -q"
        okstra fix --until-clean --fail-on high
    """
    output = run_options.OutputOptions.taken_from(given)
    ids = [name for word in findings for name in word.split(",") if name or word == ""]
    return output.start(FixRequest(findings=ids, **run_options.without_unset(given)))
