"""`okstra completion`: print a shell's completion script."""

import click
from click.shell_completion import get_completion_class

from okstra.cli import terminal


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> int:
    """Print a shell's completion script.

    For bash, add this to ~/.bashrc: eval "$(okstra completion bash)"
    """
    if completer := get_completion_class(shell):
        terminal.emit(completer(ctx.find_root().command, {}, "okstra", "_OKSTRA_COMPLETE").source())
    return 0
