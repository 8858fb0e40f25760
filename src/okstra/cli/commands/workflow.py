"""`okstra workflow`: run an async Python function of the user's as a durable workflow."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from okstra.cli import run_options, terminal
from okstra.cli.command_classes import Argument, Command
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


@click.command("workflow", cls=Command)
@click.argument(
    "import_path",
    cls=Argument,
    metavar="FILE.py:FUNCTION",
    help="A function `async def name(ctx, ...)`. It may also be named as package.module:FUNCTION.",
)
@click.option(
    "--arg",
    "arguments",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_by_name,
    help="An argument for the function, read as its parameter's type. Repeat it for a list.",
)
@run_options.options_of_any_run
def command(import_path: str, **choices: Any) -> int:
    """okstra records each step, so `okstra resume` goes on from the last one that finished.
    --access, --network, --no-sandbox and --mcp-config are the defaults for each `ctx.ask`.

    Exits 0 once the function has returned, and 1 if it raised. With --json it prints the run's
    snapshot, with `result`, `traceback`, or `stopped` if a budget or a limit kept jobs back.

    Examples:
        okstra workflow triage.py:main --arg limit=5
    """
    output = run_options.OutputOptions.taken_from(choices)
    with terminal.stdout_kept_clean(output.as_json):
        function = import_workflow(import_path, Path.cwd())
    given = run_options.without_unset(choices)
    request = WorkflowRequest(function=function, import_path=import_path, **given)
    return output.start(request, WorkflowCall(function))
