"""`--verbose`, `--log-format` and `OKSTRA_LOG`, which turn on the debug log of any command."""

import os
import sys
from collections.abc import Callable
from functools import wraps

import click

from okstra.cli import options, terminal
from okstra.util import log
from okstra.util.text import quoted
from okstra.util.version import VERSION


def add_log_options(command: click.Command) -> None:
    """Give a command and its subcommands both options, so that they may stand anywhere."""
    names = {param.name for param in command.params}
    if "verbose" in names:  # click asks for a command more than once.
        return
    options.verbose(command)
    if "log_format" not in names:
        options.debug_log_format(command)
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_log_options(subcommand)
    elif command.callback:
        command.callback = _after_starting_the_log(command.callback)


def _after_starting_the_log(callback: Callable[..., object]) -> Callable[..., object]:
    """Start the log just before `callback`, since only then have all the options been read."""

    @wraps(callback)
    def run(**arguments: object) -> object:
        _start_log(click.get_current_context())
        return callback(**arguments)

    return run


def _start_log(ctx: click.Context) -> None:
    # Removed, so that workers do not inherit it. An okstra that a worker runs would otherwise
    # mix its log into that worker's output, which may be the job's result.
    setting = os.environ.pop("OKSTRA_LOG", "")
    level = setting.strip().lower()
    log_format = ctx.meta.get("log_format", "text")
    if ctx.meta.get("verbose") or level == "debug":
        log.enable_logging(log_format=log_format)
        python = sys.version.split()[0]
        log.debug("okstra.start", command=ctx.command_path, version=VERSION, python=python)
    if level not in ("", "off", "debug"):
        terminal.say(
            f'okstra: OKSTRA_LOG is ignored: found {quoted(setting)}, expected "debug" or "off"',
            as_json=log_format == "json",
        )
