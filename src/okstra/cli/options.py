"""Options and arguments that several commands share."""

import math
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from okstra.cli import terminal
from okstra.cli.command_classes import Argument
from okstra.util.errors import OkstraError

if TYPE_CHECKING:
    from okstra.journal.layout import RunLayout

F = TypeVar("F", bound=Callable[..., int])
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_NAMING_A_RUN = ("run", "source", "names", "report", "approved_plan")
"""The parameters of any command whose value may be a run's id."""


def seconds_in(age: str) -> float | None:
    """Read an age such as `30d`, or return None if it is not one."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", age.strip())
    return float(match[1]) * _UNIT_SECONDS[match[2]] if match else None


def _project_root(ctx: click.Context, param: click.Parameter, value: object) -> object:
    """The option may come before the command's name. Without it, a qualified id names the project.

    click reads an option that was not given after all that were, so those are known by now.
    """
    given = ctx.find_root().params.get(param.name or "") if value is None else value
    if given is not None:
        return given
    for name in _NAMING_A_RUN:
        words = ctx.params.get(name)
        if run := _qualified_run(words if isinstance(words, tuple) else [words]):
            return str(run.root)
    return None


def _qualified_run(words: Iterable[object]) -> "RunLayout | None":
    for word in words:
        if isinstance(word, str) and word.startswith(("/", "~")) and ":" in word:
            from okstra.journal.project import run_qualified_by

            with suppress(OkstraError, OSError, ValueError):  # The command says what is wrong.
                if run := run_qualified_by(word):
                    return run
    return None


def advice_to_type(message: str, arguments: list[str]) -> str:
    """If the arguments name another project's run, make the commands in `message` name it too."""
    if (run := _qualified_run(arguments)) is None:
        return message
    from okstra.journal.project import with_id_to_type

    return with_id_to_type(message, run.root, run.run_id)


def _at_any_level(ctx: click.Context, param: click.Parameter, value: object) -> object:
    """Keep the value in `ctx.meta`, which a command shares with the groups above it."""
    if value:
        ctx.meta[param.name or ""] = value
    return ctx.meta.get(param.name or "")


def run_ids(ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    from okstra.journal.project import find_project_root, list_runs

    with suppress(OkstraError, OSError):
        runs = list_runs(find_project_root(ctx.params.get("project_root")))
        return [run.run_id for run in reversed(runs) if run.run_id.startswith(typed)]
    return []


def settled_root(project_root: str | None) -> Path:
    """Find the project's root, and first undo an apply that has left its files half changed."""
    from okstra.applying.recovery import undo_cut_short_apply
    from okstra.journal.project import find_project_root

    root = find_project_root(project_root)
    for note in undo_cut_short_apply(root):
        terminal.say(f"okstra: {note}")
    return root


def find_report(reference: str, project_root: str | None, *, here_only: bool = False) -> Path:
    """Resolve a REPORT argument: a path from here or from the project root, or a run id."""
    from okstra.journal.project import find_project_root, find_run

    root = find_project_root(project_root)
    places = (Path(reference), root / reference)
    if found := next(filter(os.path.exists, places), None):
        return found
    if reference.endswith((".md", ".html", ".json")):
        return places[0]  # The file is missing, but its data file may still exist.
    return find_run(root, reference, here_only=here_only).report_data


class _Amount(click.FloatRange):
    name = "number"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        number = float(super().convert(value, param, ctx))
        if math.isnan(number):
            self.fail("nan is not a number", param, ctx)
        return number


AMOUNT = _Amount(min=0)

project_root = click.option(
    "--project-root",
    metavar="DIR",
    callback=_project_root,
    help="The project's folder. Default: the nearest one upward with .okstra/ or .git, else "
    "this one.",
)
_log_format = partial(
    click.option, "--log-format", type=click.Choice(["text", "json"]), callback=_at_any_level
)
log_format = _log_format(
    help="Write progress and the --verbose log on stderr as text, or as JSON lines."
)
debug_log_format = _log_format(
    expose_value=False, help="Write the --verbose log as text, or as JSON lines."
)
verbose = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_at_any_level,
    help="Log git and tmux commands, lock waits and ignored errors on stderr.",
)
_json = partial(click.option, "--json", "as_json", is_flag=True, help="Print one JSON object.")
as_json = _json()


def json_or_summary(function: F) -> F:
    """`--json` and `--summary`, for a command that prints a snapshot. Either sets `as_json`."""
    summary = click.option(
        "--summary",
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=_at_any_level,
        help="Print one JSON object of at most 2,000 bytes, and no progress.",
    )
    return _json(callback=lambda _ctx, _param, given: given or wants_summary())(summary(function))


def wants_summary() -> bool:
    """Whether the command that is running was given `--summary`."""
    ctx = click.get_current_context(silent=True)
    return bool(ctx and ctx.meta.get("summary"))


def _a_command(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
    if value is not None and not value.strip():
        raise click.BadParameter("expected a shell command")
    _at_any_level(ctx, param, value)


def on_finish(function: F) -> F:
    """`--on-finish` and its time limit, which `foreground.drive` gives to the run."""
    command = click.option(
        "--on-finish",
        metavar="CMD",
        expose_value=False,
        callback=_a_command,
        help="Run this shell command when the run ends or needs a person, with the summary on its "
        "stdin.",
    )
    limit = click.option(
        "--on-finish-timeout",
        type=_Amount(min=0, max=86_400, min_open=True),
        default=30,
        expose_value=False,
        callback=_at_any_level,
        metavar="SECONDS",
        help="How long that command may take, up to a day. Default: 30.",
    )
    return command(limit(function))


def finish_command() -> tuple[str, float] | None:
    """The `--on-finish` of the command that is running, with its time limit."""
    meta = ctx.meta if (ctx := click.get_current_context(silent=True)) else {}
    return (meta["on_finish"], meta["on_finish_timeout"]) if "on_finish" in meta else None


detach = click.option(
    "--detach",
    is_flag=True,
    help="Return as soon as the run has started, and let it go on in the background.",
)
trace = click.option(
    "--trace/--no-trace",
    default=True,
    help="Inside tmux, open a pane that follows each agent, or do not. On by default.",
)


def run_argument_or(default: str) -> Callable[[F], F]:
    """The RUN argument of a command that takes the run described by `default` if it is left out."""
    explanation = f"A run's id, the end of one, or its team-state file. Default: {default}."
    return click.argument(
        "run", cls=Argument, required=False, shell_complete=run_ids, help=explanation
    )


run_argument = run_argument_or("the newest run")
run_option = click.option(
    "--run",
    "--team-state",
    "run",
    metavar="RUN",
    help="The run's id, or its team-state file. Default: the newest run.",
)
workers = click.option(
    "--worker",
    "workers",
    metavar="ID",
    multiple=True,
    help="Only this worker, or this group of a forEach or a map. Repeatable.",
)
worker_with_change = click.option(
    "--worker", metavar="ID", help="Take this job's change, if several jobs of a batch have one."
)
