from dataclasses import fields
from typing import Any, get_args

import click
from click.core import ParameterSource

from okstra.cli import run_options
from okstra.contracts.findings import TaskKind
from okstra.contracts.jobs import DEFAULT_TASK_KEY
from okstra.contracts.workflow_spec import ReviewMode
from okstra.review.request import ReviewRequest
from okstra.workflow.options import RunOptions

_OF_ANY_RUN = {
    field.name for field in (*fields(RunOptions), *fields(run_options.OutputOptions))
} - {"max_parts"}
_ALWAYS = {"task_type", "task_key", *_OF_ANY_RUN}
_OF_A_VOTE = {"workers", "rounds", "adversarial", "critic", "reproduce"}
_OF_A_QUESTION = _OF_A_VOTE | {
    *("task", "brief", "report_writer", "planner", "max_repairs", "baseline"),
    *("fail_on", "allow_incomplete", "min_workers"),
}
_OPTIONS_OF = {
    "implementation": {
        *("task", "brief", "checks", "write", "accept", "gap"),
        *("approved_plan", "approve", "implementation_option", "stage"),
        *("executor", "workers", "review", "max_fixes", "max_parts", "canary"),
    },
    "final-verification": {"source", "approved_plan", "max_parts", "min_workers", *_OF_A_VOTE},
    "release-handoff": {"source", "approved_plan"},
}


@click.command("run")
@run_options.task_type(TaskKind)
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
    choices = _those_that_apply(context, given)
    delivery = run_options.OutputOptions.taken_from(choices)
    if given["task_type"] in _OPTIONS_OF:
        from okstra.cli.implementing import start  # A question does without all of that.

        return start(delivery, **choices)
    task, key = (
        run_options.read_task(choices.pop("task"), choices.pop("brief")),
        choices.pop("task_key"),
    )
    key = DEFAULT_TASK_KEY if key is None else key
    return run_options.ask(delivery, ReviewRequest(task=task, task_key=key, **choices))


def _those_that_apply(context: click.Context, given: dict[str, Any]) -> dict[str, Any]:
    applying = _ALWAYS | _OPTIONS_OF.get(given["task_type"], _OF_A_QUESTION)
    for parameter in context.command.params:
        is_typed = context.get_parameter_source(parameter.name or "") is ParameterSource.COMMANDLINE
        if is_typed and parameter.name not in applying:
            name = parameter.get_error_hint(context).strip("'[]")
            raise click.UsageError(f"{name} does not apply to --type {given['task_type']}")
    return {name: value for name, value in given.items() if name in applying}
