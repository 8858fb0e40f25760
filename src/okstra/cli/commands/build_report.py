"""`okstra build-report`: make the report of a run that a lead has led step by step."""

import json
from pathlib import Path
from typing import get_args

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.step_commands import file_option, read_final_state, write_document
from okstra.cli.views.next_commands import with_next
from okstra.cli.views.summary import print_summary
from okstra.contracts.findings import Language
from okstra.journal.file import JournalReader
from okstra.journal.layout import REPORT_FORMATS, beside
from okstra.journal.project import find_project_root, find_run
from okstra.review.led_report import build_led_report
from okstra.supervisor.in_lead import checkpoint_beside
from okstra.tasks.publishing import publish_report
from okstra.tasks.summary import read_summary, run_arguments
from okstra.util.text import printable


@click.command("build-report", cls=Command)
@options.run_argument
@file_option("--state", "final_path", "What `okstra convergence finalize` wrote.")
@click.option(
    "--lang",
    "language",
    type=click.Choice(get_args(Language)),
    default="en",
    help="The language of the report. Default: en.",
)
@options.json_or_summary
@options.project_root
def command(
    run: str | None, final_path: Path, language: Language, as_json: bool, project_root: str | None
) -> int:
    """It takes the findings from the workers' answers, checks their citations, adds the votes and
    the cost, and renders every format. Records that do not agree exit 2 and change nothing.

    Examples:
        okstra build-report --state final.json
    """
    final = read_final_state(final_path)
    with JournalReader(layout := find_run(find_project_root(project_root), run)) as journal:
        journal.read()
        report, notes = build_led_report(layout, journal.state, final, language)
        write_document(layout.state_file("convergence"), final)  # For `validate-run`.
        publish_report(report, data := layout.report_data)
        checkpoint_beside(data, "phase-6-synthesis", "phase-7-persist", "complete")
        if options.wants_summary():
            print_summary(read_summary(journal), notes)
            return 0
    for note in notes:
        terminal.say(f"okstra: {note}")
    paths = {name: str(beside(data, name)) for name in REPORT_FORMATS}
    if as_json:
        facts = {"ok": True, "runId": layout.run_id, "reportDataPath": str(data), "paths": paths}
        terminal.emit(json.dumps(facts))
    else:
        text = printable(f"{report.verdict_card.final_conclusion}\nReport: {paths['md']}")
        terminal.emit(with_next(text, f"okstra validate-run {run_arguments(layout)}"))
    return 0
