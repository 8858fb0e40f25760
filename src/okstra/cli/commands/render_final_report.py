"""`okstra render-final-report`: render a report again from its data file."""

import json
from pathlib import Path

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Argument, Command
from okstra.contracts.report import Report
from okstra.contracts.step_files import read_model
from okstra.journal.layout import REPORT_FORMATS, beside
from okstra.supervisor.in_lead import checkpoint_beside
from okstra.tasks.publishing import last_valid_path, render_again
from okstra.util.errors import BadInput
from okstra.util.text import printable


@click.command("render-final-report", cls=Command)
@click.argument(
    "data", cls=Argument, type=click.Path(path_type=Path), help="The report's data file."
)
@click.option(
    "--format",
    "formats",
    type=click.Choice(REPORT_FORMATS),
    multiple=True,
    help="A format to write. Repeatable. Default: all.",
)
@options.as_json
def command(data: Path, formats: tuple[str, ...], as_json: bool) -> int:
    """It checks the data, and writes each format beside the data file. Invalid data exits 2 and
    changes nothing.

    Examples:
        okstra render-final-report report.data.json --format html
    """
    try:
        report = read_model(data, Report)
    except BadInput:
        if data.name and last_valid_path(data).exists():
            terminal.say(f"okstra: the last valid data is in {last_valid_path(data)}")
        raise
    render_again(report, data, formats or REPORT_FORMATS)
    checkpoint_beside(data, "phase-6-synthesis", "phase-7-persist", "complete")
    written = {name: str(beside(data, name).absolute()) for name in formats or REPORT_FORMATS}
    terminal.emit(
        json.dumps({"ok": True, "paths": written})
        if as_json
        else printable("\n".join(written.values()))
    )
    return 0
