import json
import re

import click

from okstra.cli import options, terminal
from okstra.cli.views.inventory import entry, size_text
from okstra.rules.text import counted, quoted
from okstra.store import files
from okstra.store.project import find_project_root
from okstra.upkeep import disk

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
    """Delete the logs, prompts and results of runs that ended long ago.

    Never a report, or a run that is live or can be resumed.
    """
    root, now = find_project_root(project_root), files.now()
    old = [
        run
        for run in disk.stored_runs(root)
        if (now - run.written_at).total_seconds() >= older_than
    ]
    doomed = [run for run in old if run.has_ended]
    sizes = {run.layout: disk.size_of(run.disposable) for run in doomed}
    if yes:
        doomed = disk.delete(doomed, root)
    total = sum(sizes[run.layout] for run in doomed)
    for run in old:
        if not run.has_ended:
            terminal.say(
                f"okstra: {run.layout.run_id} is kept, as it is {run.status or 'unreadable'}"
            )
    if as_json:
        runs = [entry(run, sizes[run.layout]) for run in doomed]
        terminal.emit(json.dumps({"deleted": yes, "bytes": total, "runs": runs}))
        return 0
    amount = f"{counted(len(doomed), 'run')}, {size_text(total)}"
    last = (
        f"deleted {amount}"
        if yes
        else f"would delete {amount}" + "; add --yes to do so" * bool(doomed)
    )
    terminal.emit(
        "\n".join([*(f"{r.layout.run_id}  {size_text(sizes[r.layout])}" for r in doomed), last])
    )
    return 0
