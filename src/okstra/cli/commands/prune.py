"""`okstra prune`: delete the files of old runs, and idle worktrees."""

import json
import shlex
from typing import NamedTuple

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.inventory import entry, size_text
from okstra.cli.views.next_commands import typed_arguments, with_next
from okstra.journal.project import find_project_root
from okstra.upkeep import disk, idle_worktrees
from okstra.util import clock
from okstra.util.text import pluralize, printable, quoted


def _seconds(_ctx: click.Context, _param: click.Parameter, text: str) -> float:
    if (seconds := options.seconds_in(text)) is None:
        raise click.BadParameter(
            f"found {quoted(text)}, expected a number and s, m, h, d or w, such as 30d"
        )
    return seconds


@click.command("prune", cls=Command)
@click.option(
    "--older-than",
    metavar="AGE",
    default="30d",
    show_default=True,
    callback=_seconds,
    help="Only the runs whose last event is older than this: a number and then s, m, h, d or w.",
)
@click.option("--yes", is_flag=True, help="Delete them. Without it, they are only listed.")
@options.as_json
@options.project_root
def command(older_than: float, yes: bool, as_json: bool, project_root: str | None) -> int:
    """It lists the runs that ended long ago, and with --yes deletes their journals, logs, prompts
    and results. It also removes idle worktrees that hold nothing unsaved.

    It never deletes a report or a plan's votes, a result at a `resultPath` of your own, a branch, a
    run that is live or can be resumed, or work that is on no branch. A report whose run is gone can
    no longer be validated.

    A run whose costs cannot be saved first is kept, and the exit code is then 1.

    Examples:
        okstra prune
        okstra prune --older-than 7d --yes
    """
    root, now = find_project_root(project_root), clock.now()
    stored = disk.stored_runs(root)
    old = [run for run in stored if (now - run.written_at).total_seconds() >= older_than]
    to_delete = [run for run in old if run.has_ended]
    sizes = {run.layout: disk.size_of(run.disposable) for run in to_delete}
    worktrees, kept = idle_worktrees.sweep(root, stored, older_than, release=yes)
    unsaved: list[str] = []
    if yes:
        to_delete, unsaved = disk.delete(to_delete, root)
    for run in old:
        if not run.has_ended:
            status = run.status or "unreadable"
            terminal.say(f"okstra: {run.layout.run_id} is kept, as it is {status}")
    for sentence in [*kept, *unsaved]:
        terminal.say(f"okstra: {sentence}")
    pruned = _Pruned([(run, sizes[run.layout]) for run in to_delete], worktrees, is_deleted=yes)
    terminal.emit(pruned.as_json() if as_json else printable(pruned.as_text()))
    return 1 if unsaved else 0


class _Pruned(NamedTuple):
    runs: list[tuple[disk.StoredRun, int]]
    """The runs, each with its size in bytes."""
    worktrees: list[idle_worktrees.IdleWorktree]
    is_deleted: bool

    @property
    def size(self) -> int:
        return sum(size for _, size in self.runs) + sum(idle.size for idle in self.worktrees)

    def as_json(self) -> str:
        runs = [entry(run, size) for run, size in self.runs]
        worktrees = [
            {"folder": str(idle.folder), "branch": idle.branch, "bytes": idle.size}
            for idle in self.worktrees
        ]
        return json.dumps(
            {"deleted": self.is_deleted, "bytes": self.size, "runs": runs, "worktrees": worktrees}
        )

    def as_text(self) -> str:
        lines = [f"{run.layout.run_id}  {size_text(size)}" for run, size in self.runs]
        lines += [f"{idle.folder}  {size_text(idle.size)}" for idle in self.worktrees]
        also = f" and {pluralize(len(self.worktrees), 'worktree')}" if self.worktrees else ""
        amount = f"{pluralize(len(self.runs), 'run')}{also}, {size_text(self.size)}"
        text = "\n".join([*lines, f"{'deleted' if self.is_deleted else 'would delete'} {amount}"])
        if self.is_deleted or not lines:
            return text
        return with_next(text, shlex.join(["okstra", *typed_arguments(), "--yes"]))
