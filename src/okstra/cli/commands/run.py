"""`okstra run`: start a run of any task type in the table."""

from dataclasses import MISSING, fields
from typing import Any, get_args

import click

from okstra.cli import options, run_options
from okstra.contracts.workflow_spec import ReviewMode
from okstra.tasks.table import TASK_TYPES, task_type_named


@click.command("run")
@run_options.task_type(TASK_TYPES)
@run_options.question_options
@click.option("--check", "checks", metavar="CMD", multiple=True, help="Exits 0 once it is done.")
@click.option("--write", metavar="GLOB", multiple=True, help="What may be edited. Default: all.")
@click.option("--accept", metavar="TEXT", multiple=True, help="An acceptance criterion.")
@run_options.once("--gap", metavar="TEXT", help="A question for a scout, before the work begins.")
@run_options.once("--approved-plan", metavar="REPORT", help="The plan to implement.")
@click.option("--approve", is_flag=True, help="Approve it first, as `okstra approve` would.")
@run_options.once("--implementation-option", metavar="NAME", help="Default: the approved one.")
@run_options.once(
    "--stage", type=click.IntRange(1), metavar="N", help="Only this stage of the plan."
)
@run_options.once("--executor", metavar="PROVIDER[:MODEL]", help="Who edits the files.")
@click.option("--review", type=click.Choice(get_args(ReviewMode)), default="auto")
@click.option("--max-fixes", type=click.IntRange(0, 20), default=2, help="A stage. Default: 2.")
@click.option(
    "--no-canary",
    "canary",
    flag_value=False,
    default=True,
    help="Skip the proof that a check depends on the change.",
)
@run_options.once("--from", "source", metavar="RUN", help="The run to verify, or to hand off.")
@click.pass_context
def command(context: click.Context, /, **given: Any) -> int:
    """Put a question to several workers, plan a change, or implement one.

    For a question or a plan, they examine the project blind, code checks their citations, and they
    vote on each other's findings. The workers are the configured roster, else the agent CLIs that
    are logged in, else the installed analysers. Exit 0 once a report is made, and 1 if no worker
    answered, fewer than --min-workers did, or --fail-on is met.

    An implementation takes TASK and --check, or --approved-plan, and ends in a branch. That,
    final-verification and release-handoff exit 1 if their outcome is `failed`.
    """
    output = run_options.OutputOptions.taken_from(given)
    choices = run_options.those_that_apply(context, given)
    request = task_type_named(given["task_type"]).request
    needs_task = any(field.name == "task" and field.default is MISSING for field in fields(request))
    if needs_task or choices.keys() & {"task", "brief"}:
        choices["task"] = run_options.read_task(choices.get("task"), choices.pop("brief", None))
    if "approved_plan" in choices:
        choices["approved_plan"] = options.find_report(choices["approved_plan"], str(output.root))
    return output.start(request(**choices))
