"""`okstra completion`: print a shell's completion script."""

import click
from click.shell_completion import get_completion_class

from okstra.cli import terminal
from okstra.cli.command_classes import Argument, Command


@click.command("completion", cls=Command)
@click.argument(
    "shell",
    cls=Argument,
    type=click.Choice(["bash", "zsh", "fish"]),
    help="Your shell: bash, zsh or fish.",
)
@click.pass_context
def command(ctx: click.Context, shell: str) -> int:
    """To complete commands, flags and run ids with Tab, put the line for your shell into ~/.bashrc,
    ~/.zshrc or ~/.config/fish/config.fish.

    Examples:
        eval "$(okstra completion bash)"
        eval "$(okstra completion zsh)"
        okstra completion fish | source
    """
    if completer := get_completion_class(shell):
        terminal.emit(completer(ctx.find_root().command, {}, "okstra", "_OKSTRA_COMPLETE").source())
    return 0
