"""`okstra help`: show the help of a command."""

import click

from okstra.cli.command_classes import Argument, Command
from okstra.cli.command_table import SUMMARIES


def _command_names(ctx: click.Context, _param: click.Parameter, typed: str) -> list[str]:
    return [] if ctx.params.get("names") else [name for name in SUMMARIES if name.startswith(typed)]


@click.command("help", cls=Command)
@click.argument(
    "names",
    cls=Argument,
    metavar="[COMMAND]...",
    nargs=-1,
    shell_complete=_command_names,
    help="A command, and perhaps one of its subcommands. With none, all commands are listed.",
)
@click.pass_context
def command(ctx: click.Context, names: tuple[str, ...]) -> int:
    """`okstra COMMAND --help` prints the same.

    Examples:
        okstra help review
        okstra help goal revise
    """
    ctx = ctx.find_root()
    for word in names:
        if not isinstance(ctx.command, click.Group):
            break
        name, found, _ = ctx.command.resolve_command(ctx, [word])
        assert found  # An unknown name has raised the usual error.
        ctx = click.Context(found, parent=ctx, info_name=name)
    click.echo(ctx.get_help())
    return 0
