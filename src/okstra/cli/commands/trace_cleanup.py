"""`okstra trace-cleanup`: close the tmux and cmux panes of finished workers."""

import os
from pathlib import Path

import click

from okstra.backends.tmux import Tmux
from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.journal.checkpoints import CLEANUP, GATE_CLEANUP
from okstra.journal.project import find_project_root
from okstra.upkeep import panes
from okstra.util.text import pluralize, printable


@click.command("trace-cleanup", cls=Command)
@click.option(
    "--run-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Close the panes of the run in this folder, and the host's teammate panes.",
)
@click.option(
    "--reap", is_flag=True, help="Instead, close okstra's panes for every run of the project."
)
@click.option(
    "--keep",
    "kept",
    metavar="TEXT",
    multiple=True,
    help="Spare the panes whose title contains TEXT. Repeatable.",
)
@click.option("--tagged", is_flag=True, help="Leave the host's own teammate panes alone.")
@click.option(
    "--list",
    "only_list",
    is_flag=True,
    help="Print the panes that would be closed, and close none.",
)
@click.option(
    "--gate",
    is_flag=True,
    help="Record this in the journal as the clean-up before a question to the user.",
)
@options.project_root
def command(
    run_dir: Path | None,
    reap: bool,
    kept: tuple[str, ...],
    tagged: bool,
    only_list: bool,
    gate: bool,
    project_root: str | None,
) -> int:
    """It never closes the lead's pane, a running worker's, or your own. Without tmux or cmux it
    prints nothing and exits 0.

    Examples:
        okstra trace-cleanup --reap --list
        okstra trace-cleanup --reap
    """
    if reap == (run_dir is not None):
        raise click.UsageError("give either --run-dir or --reap")
    tmux = Tmux.from_environment()
    if run_dir is not None:
        if not run_dir.is_dir() and tmux.panes():
            terminal.say(f"okstra: there is no folder {run_dir}")
        found = panes.panes_of_run_dir(tmux, run_dir, tagged_only=tagged)
    elif os.environ.get("OKSTRA_WORKER_ID"):
        return 0  # The host's hooks fire in workers too, and their end is not the lead's.
    else:
        given = project_root or os.environ.get("CLAUDE_PROJECT_DIR")
        found = panes.panes_of_project(tmux, Path(given) if given else find_project_root())
    found = [pane for pane in found if not any(text in pane.title for text in kept)]
    if only_list:
        terminal.write(terminal.STDOUT, "".join(f"{p.id}\t{printable(p.title)}\n" for p in found))
        return 0
    closed = panes.close(tmux, found)
    if run_dir and (closed or gate):
        panes.journal_cleanup(run_dir, GATE_CLEANUP if gate else CLEANUP, closed)
    if closed:
        terminal.emit(f"closed {pluralize(closed, 'pane')}")
    return 0
