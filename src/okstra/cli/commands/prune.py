import json
import re

import click

from okstra.cli import options, terminal
from okstra.cli.views.inventory import entry, size_text
from okstra.rules.text import counted, quoted
from okstra.store import files
from okstra.store.project import find_project_root
from okstra.upkeep import disk, idle_worktrees

_AGE = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _seconds(_ctx: click.Context, _param: click.Parameter, text: str) -> float:
    if (match := _AGE.fullmatch(text.strip())) is None:
        raise click.BadParameter(
            f"found {quoted(text)}, expected a number and s, m, h, d or w, such as 30d"
        )
    return float(match[1]) * _UNIT_SECONDS[match[2]]


@click.command("prune")
@click.option("--older-than", metavar="AGE", default="30d", show_default=True, callback=_seconds)
@click.option("--yes", is_flag=True, help="Delete them. Without it, they are only listed.")
@options.as_json
@options.project_root
def command(older_than: float, yes: bool, as_json: bool, project_root: str | None) -> int:
    """Delete the logs, prompts and results of runs that ended long ago, and idle worktrees.

    Never a report, a branch, a run that is live or can be resumed, or work that is on no branch.
    """
    root, now = find_project_root(project_root), files.now()
    stored = disk.stored_runs(root)
    old = [run for run in stored if (now - run.written_at).total_seconds() >= older_than]
    doomed = [run for run in old if run.has_ended]
    sizes = {run.layout: disk.size_of(run.disposable) for run in doomed}
    worktrees, kept = idle_worktrees.sweep(root, stored, older_than, release=yes)
    if yes:
        doomed = disk.delete(doomed, root)
    total = sum(sizes[run.layout] for run in doomed) + sum(found.size for found in worktrees)
    for run in old:
        if not run.has_ended:
            terminal.say(
                f"okstra: {run.layout.run_id} is kept, as it is {run.status or 'unreadable'}"
            )
    for sentence in kept:
        terminal.say(f"okstra: {sentence}")
    if as_json:
        runs = [entry(run, sizes[run.layout]) for run in doomed]
        folders = [
            {"folder": str(w.folder), "branch": w.branch, "bytes": w.size} for w in worktrees
        ]
        terminal.emit(
            json.dumps({"deleted": yes, "bytes": total, "runs": runs, "worktrees": folders})
        )
        return 0
    lines = [f"{run.layout.run_id}  {size_text(sizes[run.layout])}" for run in doomed]
    lines += [f"{found.folder}  {size_text(found.size)}" for found in worktrees]
    also = f" and {counted(len(worktrees), 'worktree')}" if worktrees else ""
    amount = f"{counted(len(doomed), 'run')}{also}, {size_text(total)}"
    hint = "; add --yes to do so" if lines else ""
    terminal.emit(
        "\n".join([*lines, f"deleted {amount}" if yes else f"would delete {amount}{hint}"])
    )
    return 0
