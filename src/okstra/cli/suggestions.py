"""What a user probably meant by a command, a flag or a choice that does not exist."""

import io
import shlex
from collections.abc import Collection, Mapping
from itertools import takewhile

import click

from okstra.cli.command_classes import Command
from okstra.cli.command_table import SUMMARIES
from okstra.util.text import nearest, printable

_COMMANDS_OF_OTHER_TOOLS: Mapping[tuple[str, ...], str] = {
    ("status --all", "ps"): "ls list runs jobs queue history",
    ("cancel",): "stop kill abort terminate",
    ("logs",): "log tail output",
    ("watch",): "attach follow top monitor",
    ("show",): "view cat report findings open",
    ("status",): "info inspect state st",
    ("resume",): "continue unpause recover",
    ("resume --retry-failed",): "retry rerun restart",
    ("run", "dispatch"): "start exec add submit batch",
    ("prune",): "clean cleanup gc rm remove delete",
    ("init",): "setup install",
    ("init --remove",): "uninstall",
    ("doctor",): "check config login auth providers agents",
    ("dismiss",): "ignore suppress",
    ("apply",): "merge",
    ("review --pr N",): "pr",
    ("cost",): "usage spend",
    ("--version",): "version",
}
_FLAGS_OF_OTHER_TOOLS: Mapping[tuple[str, ...], str] = {
    ("--workers", "--provider"): "--model --models --agent --agents --provider --providers -m -w",
    ("--concurrency",): "--jobs --parallel -j",
    ("--detach",): "--background --bg --async -d",
    ("--dry-run",): "-n",
    ("--staged",): "--cached",
    ("--base",): "--branch --against",
    ("--follow",): "--tail --watch",
    ("--json",): "--format --output",
    ("--yes",): "--force -f -y",
    ("--all",): "-a",
    ("--project-root",): "--cwd --dir --repo -C",
    ("--version",): "-V",
}


def with_suggestion(error: click.ClickException, arguments: list[str]) -> str:
    """Return the error as click shows it, and then what to type instead, if anything is close."""
    guesses = _guesses(error, arguments) if isinstance(error, click.UsageError) else []
    if isinstance(error, click.UsageError) and hasattr(error, "possibilities"):
        # click's own guesses depend on its version, and know nothing of other tools' words.
        error = click.UsageError(error.message, error.ctx)
    error.show(shown := io.StringIO())
    hint = f"Did you mean {' or '.join(f'`{guess}`' for guess in guesses)}?" if guesses else ""
    return f"{shown.getvalue()}{hint or _right_form(error)}".removesuffix("\n")


def _right_form(error: click.ClickException) -> str:
    """An example of the command, if it was given too few or too many arguments."""
    command = error.ctx.command if isinstance(error, click.UsageError) and error.ctx else None
    examples = command.examples if isinstance(command, Command) else []
    typed = [line.strip() for line in examples if line.strip().startswith("okstra ")]
    if "unexpected extra argument" in error.message:
        with_quotes = (f"Put several words in quotes, as in: {one}" for one in typed if '"' in one)
        return next(with_quotes, "")
    return f"For example: {typed[0]}" if typed and isinstance(error, click.MissingParameter) else ""


def _guesses(error: click.UsageError, arguments: list[str]) -> list[str]:
    if error.ctx is None:
        return []
    if isinstance(error, click.NoSuchOption):
        return _flags_like(error.option_name, error.ctx, arguments)
    if isinstance(error, click.BadParameter):
        if error.param and isinstance(error.param.type, click.Choice):
            return _close(_refused_word(error, arguments), error.param.type.choices)
    elif isinstance(group := error.ctx.command, click.Group) and "No such command" in error.message:
        return _commands_like(_refused_word(error, arguments), group, error.ctx)
    return []


def _refused_word(error: click.UsageError, arguments: list[str]) -> str:
    """Find the argument that the message quotes first, as the error has no field for it."""
    words = (part for word in arguments for part in (word, word.partition("=")[2]))
    quoted = [word for word in words if repr(word) in error.message]
    return min(quoted, key=lambda word: error.message.index(repr(word)), default="")


def _commands_like(typed: str, group: click.Group, ctx: click.Context) -> list[str]:
    guesses = _close(typed, group.list_commands(ctx))
    if ctx.parent is None:
        guesses = _meant_elsewhere(typed.lower(), _COMMANDS_OF_OTHER_TOOLS) or guesses
    elif typed == "help":
        guesses = ["--help"]
    return [f"{ctx.command_path} {guess}" for guess in guesses]


def _flags_like(typed: str, ctx: click.Context, arguments: list[str]) -> list[str]:
    flags = [
        flag
        for option in ctx.command.get_params(ctx)
        if isinstance(option, click.Option) and not option.hidden
        for flag in (*option.opts, *option.secondary_opts)
    ]
    names = [word.partition("=")[0] for word in arguments]
    # click reads `-json` as `-j -s -o -n`, and names only the first letter that it does not know.
    if with_one_dash := [f"-{name}" for name in names if name[:1] == "-" and f"-{name}" in flags]:
        return with_one_dash[:1]
    if ctx.parent is None and (name := next((n for n in names if n in SUMMARIES), None)):
        assert isinstance(ctx.command, click.Group)
        command = ctx.command.get_command(ctx, name)
        if command and any(typed in parameter.opts for parameter in command.params):
            return [f"{ctx.command_path} {name} {typed}"]
    usual = [flag for flag in _meant_elsewhere(typed, _FLAGS_OF_OTHER_TOOLS) if flag in flags]
    long_flags = [flag.removeprefix("--") for flag in flags if flag.startswith("--")]
    guesses = usual or [f"--{name}" for name in _close(typed.lstrip("-"), long_flags)]
    may_be_the_checks = "--check" in flags and not (guesses and typed.startswith("--"))
    return (_quoted_check(typed, flags, arguments) if may_be_the_checks else []) or guesses


def _quoted_check(typed: str, flags: Collection[str], arguments: list[str]) -> list[str]:
    """`--check` with all of its command, if the unknown flag seems to be a part of that."""
    for at in (at for at, word in enumerate(arguments) if word == "--check"):
        words = list(takewhile(lambda word: word not in flags, arguments[at + 1 :]))
        if any(word.startswith(typed) for word in words[1:]) and " " not in words[0]:
            return [printable(shlex.join(["--check", shlex.join(words)]))]
    return []


def _meant_elsewhere(typed: str, table: Mapping[tuple[str, ...], str]) -> list[str]:
    return [
        ours for guesses, theirs in table.items() if typed in theirs.split() for ours in guesses
    ]


def _close(typed: str, candidates: Collection[str]) -> list[str]:
    """Return the few candidates that start with `typed`, or else the one that is most like it."""
    word = typed[:200].lower()
    longer = [name for name in candidates if word and name.startswith(word)]
    if 0 < len(longer) <= 3:
        return longer
    guess = nearest(word, candidates)
    return [guess] if guess else []
