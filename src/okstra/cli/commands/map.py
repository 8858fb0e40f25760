"""`okstra map`: run one prompt or command for each of many items."""

import os
import sys
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast, get_args

import click

from okstra.cli import options
from okstra.cli.command_classes import Argument, Command
from okstra.cli.commands import dispatch
from okstra.contracts.documents import ParsedDocument
from okstra.contracts.jobs import Access
from okstra.intake.batches import NamedDocument
from okstra.intake.items import files_matching, read_items
from okstra.util.text import quoted


@click.command("map", context_settings={"allow_extra_args": True}, cls=Command)
@click.argument(
    "prompt", cls=Argument, required=False, help="What the agent is to do with each item."
)
@click.option("--provider", metavar="PROVIDER[:MODEL]", help="The agent that gets PROMPT.")
@click.option(
    "--command",
    "shell_command",
    metavar="CMD",
    help="A shell command to run for each item, in place of an agent.",
)
@click.option(
    "--glob",
    metavar="GLOB",
    help="Take the files that match as the items. Default: the lines of stdin.",
)
@click.option("-0", "--null", is_flag=True, help="Items on stdin end in NUL, as from find -print0.")
@click.option(
    "--name",
    metavar="ID",
    default="map",
    help="A name for this group of jobs. A second map into one run needs another. Default: map.",
)
@click.option(
    "--access",
    type=click.Choice(get_args(Access)),
    help="Whether agents may only read, also edit files, or also run commands in a sandbox. "
    "Default: read.",
)
@click.option(
    "--worktree", is_flag=True, help="Give each job a git worktree and a branch of its own."
)
@click.option(
    "--timeout",
    type=options.AMOUNT,
    metavar="SECONDS",
    help="How long one attempt may take. Default: 2400.",
)
@click.option(
    "--retries",
    type=click.IntRange(0),
    metavar="N",
    help="How often to try a failed job again. Default: 1 for an agent, 0 for a command.",
)
def command(
    prompt: str | None,
    provider: str | None,
    shell_command: str | None,
    glob: str | None,
    null: bool,
    name: str,
    access: Access | None,
    worktree: bool,
    timeout: float | None,
    retries: int | None,
    **of_dispatch: Any,
) -> int:
    """Give --provider and PROMPT, or --command. `{item}` in either stands for the item, and is
    always one word of a command. The jobs run in this folder, and GLOB starts here.

    Exits 0 if every job completed, 1 if not, and 2 for bad input, with nothing started.

    Examples:
        okstra map --provider claude --glob '*.py' "Explain {item}"
        git ls-files '*.sh' | okstra map --command 'sh -n {item}'
    """
    _refuse_stray_words(prompt, glob)
    if (provider is None) == (shell_command is None):
        raise click.UsageError("give either --provider with a PROMPT, or --command")
    if provider is not None and prompt is None:
        raise click.UsageError('--provider needs a PROMPT, such as "Summarise {item}"')
    if glob is not None and null:
        raise click.UsageError("--null is for items on standard input, so it cannot go with --glob")
    root, here = options.settled_root(of_dispatch["project_root"]), Path.cwd()
    folder = here if here.is_relative_to(root) else root
    cli, _, model = (provider or "").partition(":")
    job = {
        "workerId": name,
        "forEach": {"items": _from_stdin(null) if glob is None else files_matching(glob, folder)},
        "command": shell_command,
        "provider": cli or None,
        "model": model or None,
        "prompt": prompt,
        "cwd": str(folder.relative_to(root)),
        "access": access,
        "worktree": worktree,
        "timeoutSeconds": timeout,
        "retries": retries,
    }
    assert dispatch.command.callback
    jobs = NamedDocument(ParsedDocument([job]), "okstra map")
    return int(dispatch.command.callback(jobs, has_read_stdin=glob is None, **of_dispatch))


command.params += [param for param in dispatch.command.params if isinstance(param, click.Option)]


def _refuse_stray_words(prompt: str | None, glob: str | None) -> None:
    """Catch a glob that the shell has expanded, whose second file would pass for the prompt."""
    extra = click.get_current_context().args
    if glob and prompt and os.path.exists(glob) and os.path.exists(extra[0] if extra else prompt):
        raise click.UsageError("the shell has expanded the glob; quote it, as in --glob '*.py'")
    if extra:
        raise click.UsageError(f"unexpected argument {quoted(extra[0])}; quote PROMPT and GLOB")


def _from_stdin(nul_separated: bool) -> list[str]:
    if os.isatty(0):
        raise click.UsageError("give --glob, or pipe the items in, as in `ls | okstra map …`")
    stream = cast(BufferedIOBase, sys.stdin.buffer)
    return read_items(stream, "standard input", nul_separated=nul_separated)
