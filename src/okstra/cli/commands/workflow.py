"""`okstra workflow`: run an async Python function of the user's as a durable workflow."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from okstra.cli import run_options, terminal
from okstra.user_workflow.arguments import TypedWords
from okstra.user_workflow.importing import import_workflow
from okstra.user_workflow.task import WorkflowCall, WorkflowRequest
from okstra.util.text import quoted


def _by_name(
    _ctx: click.Context, _param: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, TypedWords]:
    words = defaultdict(list)
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"found {quoted(pair)}, expected NAME=VALUE")
        words[name.replace("-", "_")].append(value)
    return {name: TypedWords(values) for name, values in words.items()}


@click.command("workflow")
@click.argument("import_path", metavar="FILE.py:FUNCTION")
@click.option(
    "--arg",
    "arguments",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_by_name,
    help="An argument, read as its parameter's type. Repeat it for a list.",
)
@run_options.options_of_any_run
def command(import_path: str, **choices: Any) -> int:
    """Run a durable workflow of your own, written in Python.

    FUNCTION is `async def name(ctx, ...)`, and may also be named as package.module:FUNCTION. Exit 0
    once it has returned, and 1 if it raised. `okstra resume` goes on from its last finished step.
    """
    output = run_options.OutputOptions.taken_from(choices)
    with terminal.stdout_kept_clean(output.as_json):
        function = import_workflow(import_path, Path.cwd())
    given = run_options.without_unset(choices)
    request = WorkflowRequest(function=function, import_path=import_path, **given)
    return output.start(request, WorkflowCall(function))
