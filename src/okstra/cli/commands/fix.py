"""`okstra fix`: fix the findings of a review on a branch, and prove each by a test."""

from typing import Any

import click

from okstra.cli import run_options
from okstra.contracts.findings import SEVERITIES
from okstra.tasks.fix_request import MAX_PASSES, FixRequest


@click.command("fix")
@click.argument("findings", metavar="[F-NNN]...", nargs=-1)
@run_options.once("--from", "source", metavar="RUN", help="The review. Default: the newest.")
@click.option("--until-clean", is_flag=True, help="Review the fix, and fix again.")
@click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES, case_sensitive=False),
    help="Clean means nothing open at or above it. Default: the review's, else low.",
)
@click.option("--max-passes", type=click.IntRange(1, MAX_PASSES), metavar="N", help="Default: 3.")
@run_options.pick(
    *(run_options.checks, run_options.write, *run_options.OF_AN_EXECUTOR),
    *(run_options.workers, run_options.instructions, run_options.language, run_options.max_parts),
    *run_options.OF_ANY_RUN,
)
def command(findings: tuple[str, ...], **given: Any) -> int:
    """Fix findings of a review, and prove each by a test.

    An executor works on the very code that was reviewed, uncommitted work included, on a branch
    of its own. Your checkout is not touched. With no ids, it takes every open confirmed finding.

    okstra runs the executor's test without the fix and with it. Unless it fails and then passes,
    the outcome is `conditional`. Exit 1 if the outcome is `failed`, or if --until-clean ends
    with code that is not clean.

    \b
    Example: okstra fix F-001 F-002 --check "pytest -q"
    """
    output = run_options.OutputOptions.taken_from(given)
    ids = [name for word in findings for name in word.split(",") if name or word == ""]
    return output.start(FixRequest(findings=ids, **run_options.without_unset(given)))
