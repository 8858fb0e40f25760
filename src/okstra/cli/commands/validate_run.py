"""`okstra validate-run`: check that a run's report follows from its records."""

import json
import shlex
from pathlib import Path

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views.next_commands import as_next
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_project_root, find_run, run_of_file
from okstra.tasks.summary import run_arguments
from okstra.tasks.validate_run import RunValidator
from okstra.user_workflow.task import enter_folder
from okstra.util.errors import BadInput, Fault
from okstra.util.text import pluralize, printable


@click.command("validate-run", cls=Command)
@options.run_argument
@options.as_json
@options.project_root
def command(run: str | None, as_json: bool, project_root: str | None) -> int:
    """It recomputes what the report claims. For a workflow of your own, it imports and replays the
    function, and compares the result. RUN may also be any file of the run, such as its report.

    Exits 1, with the status `contract-violated`, and lists every failure. With --json they are
    under `failures`.

    Examples:
        okstra validate-run
    """
    layout = _find(find_project_root(project_root), run)
    with JournalReader(layout) as journal:
        try:
            events = journal.read()
        except BadInput as damage:
            failures = [Fault(str(damage), key="journal")]
        else:
            workflow = journal.state.workflow
            if workflow and workflow.spec.function:
                enter_folder(layout.root, workflow.spec.function)
            with terminal.stdout_kept_clean(as_json):  # The replay runs a user's own workflow too.
                failures = RunValidator(layout, journal.state, events).failures()
    status = "contract-violated" if failures else "valid"
    if as_json:
        listed = [{"check": failure.key, "message": failure.message} for failure in failures]
        verdict = {"ok": not failures, "runId": layout.run_id, "status": status}
        terminal.emit(json.dumps(verdict | {"failures": listed}))
    else:
        count = f", {pluralize(len(failures), 'failure')}" if failures else ""
        headline = f"{layout.run_id}: {status}{count}"
        terminal.emit(printable("\n  ".join([headline, *map(str, failures)])))
        if remedy := _remedy(layout, {failure.key for failure in failures}):
            terminal.say(*as_next([remedy]))
    return int(bool(failures))


def _remedy(layout: RunLayout, failed: set[str | None]) -> str | None:
    """The command that mends what these checks have found, or else tells more about it."""
    if not failed or "journal" in failed:  # No other command can read a damaged journal.
        return None
    if failed == {"renderings"}:
        return shlex.join(["okstra", "render-final-report", str(layout.report_data)])
    return f"okstra {'status' if 'run' in failed else 'logs'} {run_arguments(layout)}"


def _find(root: Path, run: str | None) -> RunLayout:
    files = (Path(run), root / run) if run else ()
    return next(filter(None, map(run_of_file, files)), None) or find_run(root, run)
