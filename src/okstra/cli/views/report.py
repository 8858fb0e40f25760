"""A report or a finding as `okstra show` prints it, with what has happened since."""

import os
from pathlib import Path

from okstra.cli import terminal
from okstra.cli.views.after_report import after_report, naming
from okstra.cli.views.next_commands import as_next
from okstra.contracts.report import Finding, Report
from okstra.journal.layout import beside
from okstra.journal.project import id_to_type
from okstra.render.plain_text import TerminalFormat
from okstra.tasks import render
from okstra.tasks.reports import StoredReport, is_review
from okstra.tasks.since_report import SinceReport
from okstra.util.text import join_limited, one_line, printable

_WIDEST = 140


def report_text(root: Path, stored: StoredReport, since: SinceReport) -> str:
    report, news = stored.report, []
    if since.changed:
        news.append(
            f"Stale: the code of {join_limited(since.changed)} has changed. Your checkout differs "
            "there from what was reviewed."
        )
    news += [f"Dismissed since: {name}: {why}" for name, why in since.dismissed.items()]
    page = str(beside(stored.layout.report_data, "html")).removeprefix(os.path.join(Path.cwd(), ""))
    commands = after_report(root, report, {*since.dismissed, *since.changed})
    if not commands and since.changed:
        commands = [_review_again(report)]
    run = id_to_type(root, report.meta.run_id)
    last = [*map(one_line, news), f"Page:   {printable(page)}"]
    last += as_next(commands or [f"okstra show {run} --open"])
    return "\n".join([render.as_text(report, _screen()), "", *last])


def finding_text(root: Path, report: Report, finding: Finding, since: SinceReport) -> str:
    name, named = finding.finding_id, naming(root, report, finding)
    news, commands = [], [f"okstra fix {named}", f'okstra dismiss {named} --reason "TEXT"']
    if finding.is_outvoted:  # It does not count, so there is nothing to fix or to dismiss.
        commands = []
    if finding in report.fixed_findings:
        news, commands = ["Fixed: this review found that the code no longer has it."], []
    elif where := since.changed.get(name):
        news.append(
            f"Stale: the code at {where} has changed. Your checkout differs there from what was "
            "reviewed."
        )
        commands = [_review_again(report)]
    elif where := since.moved.get(name):
        news.append(f"Moved: the same lines are now at {where}.")
    if (reason := since.dismissed.get(name)) is not None:
        news.append(f"Dismissed: {reason}")
        commands = [f"okstra dismiss --undo {named}"]
    if not (commands and is_review(report)):
        commands = [f"okstra show {id_to_type(root, report.meta.run_id)}"]
    last = [*(one_line(line, 1000) for line in news), *as_next(commands)]
    return "\n".join([render.finding_as_text(report, finding, _screen()), "", *last])


def _review_again(report: Report) -> str:
    return "okstra review --since-last" if report.meta.change else "okstra review"


def _screen() -> TerminalFormat:
    if not os.isatty(terminal.STDOUT):
        return TerminalFormat()
    has_colour = os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")
    return TerminalFormat(
        min(os.get_terminal_size(terminal.STDOUT).columns or 80, _WIDEST), has_colour
    )
