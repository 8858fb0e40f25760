"""`okstra ps`: list the live and unfinished runs of every project."""

import shlex
from collections.abc import Iterator

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.next_commands import as_next, with_next
from okstra.cli.views.sentences import duration, spending
from okstra.contracts.base import RunStatus
from okstra.contracts.machine import ListedRun
from okstra.journal.active_runs import count_damaged_entries, forget_deleted_runs
from okstra.journal.project import find_project_root, okstra_home
from okstra.observe.machine_runs import list_machine_runs
from okstra.util import clock
from okstra.util.text import pluralize, printable


@click.command("ps", cls=Command, sections={"Which runs": "--project-root"})
@click.option("--forget", is_flag=True, help="Stop mentioning the runs that have been deleted.")
@options.as_json
@click.option("--project-root", metavar="DIR", help="List only the runs of this project.")
def command(forget: bool, as_json: bool, project_root: str | None) -> int:
    """Each id that it prints works from any folder, wherever a command takes RUN. Exits 0 whatever
    the runs' state.

    Examples:
        okstra ps
        okstra ps --json
    """
    if forget:
        terminal.say(f"okstra: {pluralize(forget_deleted_runs(), 'deleted run')} forgotten")
    found = list_machine_runs()
    if project_root is not None:
        root = str(find_project_root(project_root))
        found.runs = [run for run in found.runs if run.project_root == root]
        found.problems = [run for run in found.problems if run.project_root == root]
    for problem in found.problems:
        step = "; `okstra ps --forget` drops it from this list" * (problem.reason == "deleted")
        terminal.say(printable(f"okstra: {problem.id}: {problem.message}{step}"))
    if damaged := count_damaged_entries():
        terminal.say(
            f"okstra: {okstra_home() / 'active.jsonl'} has {pluralize(damaged, 'damaged line')}, "
            "so a run that is not live may be missing here; `okstra ps --forget` drops the damage"
        )
    if as_json:
        terminal.emit(found.model_dump_json())
    elif found.runs:
        terminal.emit("\n".join(map(printable, _lines(found.runs))))
    else:
        terminal.say(with_next("okstra: no run is live or unfinished", "okstra status --all"))
    return 0


def _lines(runs: list[ListedRun]) -> Iterator[str]:
    """Not a table that fits itself to the terminal, since an id that is cut short is of no use."""
    names, now = [shlex.quote(run.id) for run in runs], clock.now()
    width = max(map(len, names))
    yield f"{'RUN':{width}}  {'STATE':11}  {'AGE':8}  WORKERS"
    for name, run in zip(names, runs, strict=True):
        counts = [f"{count:,} {status}" for status, count in run.counts.items() if count]
        age = duration((now - run.created_at).total_seconds())
        state = "paused" if run.paused else run.status
        yield f"{name:{width}}  {state:11}  {age:8}  {', '.join(counts + spending(run.usage))}"
        yield from (f"  the next job {wait}" for wait in run.waits)
        if run.message:
            yield f"  {run.message}"
    verb = "watch" if runs[0].status is RunStatus.IN_PROGRESS else "status"
    yield from as_next([f"okstra {'resume' if runs[0].paused else verb} {names[0]}"])
