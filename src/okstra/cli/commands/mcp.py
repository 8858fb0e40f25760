"""`okstra mcp`: start the MCP server."""

import signal

import click

from okstra.cli import options
from okstra.cli.command_classes import Command
from okstra.journal.project import find_project_root
from okstra.util.errors import BadInput

_INSTALL = "for okstra[mcp], run pip install '.[mcp]' in a clone of okstra"


@click.command("mcp", cls=Command)
@options.project_root
def command(project_root: str | None) -> int:
    """Your agent starts this command, and talks to it on stdin and stdout. A tool has the name of
    its command, such as dispatch, review or wait. A run outlives the server.

    Examples:
        claude mcp add okstra -- okstra mcp
    """
    root = find_project_root(project_root)
    try:
        from okstra.mcp_server.server import serve
    except ImportError as error:
        if not (error.name or "").startswith("mcp"):
            raise
        raise BadInput(f"`okstra mcp` needs the MCP SDK, version 2; {_INSTALL}") from None
    # The server has nothing to clean up, and an exception would wait for the thread reading stdin.
    for signum in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(signum) != signal.SIG_IGN:
            signal.signal(signum, signal.SIG_DFL)
    serve(root)
    return 0
