"""The entry point of the `okstra` command: finding a command, signals and exit codes."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Group
from okstra.cli.command_table import ALIASES, GROUPS, SUMMARIES
from okstra.util.errors import (
    OUT_OF_THREADS,
    BadInput,
    OkstraError,
    describe_os_error,
    is_out_of_threads,
)
from okstra.util.version import VERSION

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_WAITERS = ("wait", "worker-liveness")
"""For these commands exit 2 means "not yet", so bad usage exits 64 instead."""


class _LazyGroup(Group):
    """A group that imports only the command that runs. Imports dominate a short command's time."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def summaries(self) -> Mapping[str, Mapping[str, str]]:
        return GROUPS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from okstra.cli.verbose import add_log_options  # Imported late: `--version` has no log.

        name = ALIASES.get(cmd_name, cmd_name)
        if name not in SUMMARIES:
            return None
        module = importlib.import_module(f"okstra.cli.commands.{name.replace('-', '_')}")
        command: click.Command = module.command
        command.short_help = SUMMARIES[name]
        add_log_options(command)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = sorted(name for name in SUMMARIES if name.startswith(incomplete))
        flags = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=SUMMARIES[name]) for name in names), *flags]


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, message="okstra %(version)s")
@options.project_root
@options.verbose
@options.log_format
def okstra(**_: object) -> None:
    """Run coding agents and commands side by side, and lose no work.

    To begin, go to a git checkout that has a change, and type these in turn.

    Examples:
        okstra doctor     # See which agents are ready
        okstra review     # Review your uncommitted work
        okstra fix F-001  # Fix a finding, on a branch
        okstra apply      # Take the fix into your checkout
    """


def main() -> NoReturn:
    if sys.getfilesystemencoding() != "utf-8":  # Stored paths are UTF-8, whatever the locale.
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]])
    gc.set_threshold(50_000)  # Most of what we allocate lives on, so collecting often is waste.
    terminal.fill_closed_descriptors()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, we could not wait for a child.
    for signum in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, _exit_on_signal)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _exit_on_signal)
    code = _run(sys.argv[1:])
    terminal.flush()
    os._exit(code)  # Tearing the interpreter down would add tens of milliseconds to every wait.


def _exit_on_signal(signum: int, _frame: object) -> NoReturn:
    raise SystemExit(128 + signum)


def _run(arguments: list[str]) -> int:
    name = next((word for word in arguments if word in SUMMARIES or word in ALIASES), None)
    bad_input = 64 if name in _WAITERS else 2
    wants_json = name == "worker-liveness" or ("--json" in arguments and name != "logs")
    try:
        _refuse_undecodable(arguments)
        # The arguments are the context's object, for a command that tells how to repeat it.
        return int(okstra.main(arguments, "okstra", standalone_mode=False, obj=arguments) or 0)
    except SystemExit as request:
        return request.code if isinstance(request.code, int) else 1
    except click.ClickException as error:
        from okstra.cli.suggestions import with_suggestion

        text = with_suggestion(error, arguments)
        code, failure = bad_input, OkstraError(error.format_message())
    except OkstraError as error:
        text = f"okstra: {options.advice_to_type(str(error), arguments)}"
        code, failure = bad_input if isinstance(error, BadInput) else 1, error
    except OSError as error:
        failure = OkstraError(describe_os_error(error))
        code, text = 1, f"okstra: {failure}"
    except (RuntimeError, ExceptionGroup) as error:
        if not is_out_of_threads(error):
            raise
        code, text, failure = 1, f"okstra: {OUT_OF_THREADS}", OkstraError(OUT_OF_THREADS)
    if "--summary" in arguments:
        from okstra.cli import short_output  # Imported late: it loads the contracts.

        terminal.say(f"okstra: {short_output.error_text(failure)}")
        with suppress(OSError):
            terminal.emit(short_output.error_line(failure))
        return code
    terminal.say(text)
    if wants_json:
        terminal.emit_error(failure)
    return code


def _refuse_undecodable(arguments: list[str]) -> None:
    for word in arguments:
        if any("\udc80" <= char <= "\udcff" for char in word):
            raise BadInput(f"the argument {word!a} is not UTF-8 text")
