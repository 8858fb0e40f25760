"""`okstra show`: print a report or one of its findings, or open its page."""

import gc
import json
import os
from pathlib import Path

import click

from okstra.cli import options, terminal
from okstra.cli.views.findings import as_next, naming, next_commands
from okstra.contracts.report import Finding, Report
from okstra.hosts.commit_review import failures_to_start
from okstra.journal.layout import beside
from okstra.journal.project import find_project_root
from okstra.render.plain_text import Screen
from okstra.tasks import render
from okstra.tasks.reports import (
    StoredReport,
    finding_named,
    is_review,
    is_same_id,
    looks_like_finding_id,
    newest_report,
    newest_review,
)
from okstra.tasks.since_report import SinceReport, since_report
from okstra.util import files
from okstra.util.errors import OkstraError
from okstra.util.text import join_limited, one_line, printable

_WIDEST = 140


@click.command("show")
@click.argument("names", metavar="[RUN] [F-NNN]", nargs=-1, shell_complete=options.run_ids)
@click.option("--from", "run", metavar="RUN", help="Another way to name the run.")
@click.option("--open", "opens", is_flag=True, help="Open the report's page in your browser.")
@options.as_json
@options.project_root
def command(
    names: tuple[str, ...], run: str | None, opens: bool, as_json: bool, project_root: str | None
) -> int:
    """Print the newest report, or one finding in full.

    A finding is looked up in the newest review, unless you name a run. okstra says if its code
    has changed since, or if it was dismissed.

    \b
    okstra show F-002
    """
    gc.disable()  # Everything that we read lives until we exit, so collecting is wasted.
    root = find_project_root(project_root)
    for failure in failures_to_start(root):
        terminal.say(f"okstra: {failure}")
    run, finding_id = _run_and_finding(names, run)
    stored = newest_review(root) if finding_id and run is None else newest_report(root, run)
    for note in stored.notes:
        terminal.say(f"okstra: {note}")
    report = stored.report
    finding = _finding(report, finding_id) if finding_id else None
    if opens:
        _open_page(stored, finding, as_json=as_json)
        return 0
    since = SinceReport()
    if is_review(report):
        since = since_report(stored.layout.root, report, [finding] if finding else report.findings)
    if since.fault:
        terminal.say(f"okstra: cannot tell which findings are dismissed: {since.fault}")
    if as_json:
        terminal.emit(json.dumps(_as_json(stored, finding, since)))
    elif finding:
        terminal.emit(_finding_as_text(root, report, finding, since))
    else:
        terminal.emit(_report_as_text(root, stored, since))
    return 0


def _run_and_finding(names: tuple[str, ...], run: str | None) -> tuple[str | None, str | None]:
    findings = [name for name in names if looks_like_finding_id(name)]
    runs = [name for name in (*names, run) if name is not None and name not in findings]
    if len(findings) > 1 or len(runs) > 1:
        raise click.UsageError("name at most one run and one finding, such as F-002")
    return next(iter(runs), None), next(iter(findings), None)


def _finding(report: Report, name: str) -> Finding:
    """One that the review lists apart, as dismissed or as fixed, can be shown too."""
    apart = [*(entry.finding for entry in report.dismissed_findings), *report.fixed_findings]
    named = (f for f in (*report.findings, *apart) if f and is_same_id(f.finding_id, name))
    return next(named, None) or finding_named(report, name)


def _as_json(stored: StoredReport, finding: Finding | None, since: SinceReport) -> object:
    data = stored.layout.report_data
    facts = {"ok": True, "runId": stored.layout.run_id, "reportDataPath": str(data)}
    if finding is None:
        now = {"changedSince": since.changed, "dismissedSince": since.dismissed}
        return facts | stored.report.model_dump(mode="json") | now
    return {
        **facts,
        **finding.model_dump(mode="json"),
        "headline": finding.headline,
        "changedAt": since.changed.get(finding.finding_id),
        "movedTo": since.moved.get(finding.finding_id),
        "dismissalReason": since.dismissed.get(finding.finding_id),
        "isFixed": finding in stored.report.fixed_findings,
    }


def _report_as_text(root: Path, stored: StoredReport, since: SinceReport) -> str:
    report, news = stored.report, []
    if since.changed:
        news.append(
            f"Stale: the code of {join_limited(since.changed)} has changed. Your checkout differs "
            "there from what was reviewed."
        )
    news += [f"Dismissed since: {name}: {why}" for name, why in since.dismissed.items()]
    page = str(beside(stored.layout.report_data, "html")).removeprefix(os.path.join(Path.cwd(), ""))
    commands = next_commands(root, report, {*since.dismissed, *since.changed})
    if not commands and since.changed:
        commands = as_next([_review_again(report)])
    if (receipt := report.implementation) and receipt.commits and receipt.outcome != "failed":
        commands = as_next([f"okstra {verb} {stored.layout.run_id}" for verb in ("diff", "apply")])
    last = [*map(one_line, news), f"Page:   {printable(page)}", *commands]
    return "\n".join([render.as_text(report, _screen()), "", *last])


def _finding_as_text(root: Path, report: Report, finding: Finding, since: SinceReport) -> str:
    name, named = finding.finding_id, naming(root, report, finding)
    news, commands = [], [f"okstra fix {named}", f'okstra dismiss {named} --reason "TEXT"']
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
        commands = [f"okstra show {report.meta.run_id}"]
    last = [*(one_line(line, 1000) for line in news), *as_next(commands)]
    return "\n".join([render.finding_as_text(report, finding, _screen()), "", *last])


def _review_again(report: Report) -> str:
    return "okstra review --since-last" if report.meta.change else "okstra review"


def _screen() -> Screen:
    if not os.isatty(terminal.STDOUT):
        return Screen()
    has_colour = os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")
    return Screen(min(os.get_terminal_size(terminal.STDOUT).columns or 80, _WIDEST), has_colour)


def _open_page(stored: StoredReport, finding: Finding | None, *, as_json: bool) -> None:
    import webbrowser  # Imported late: printing a report does not need it.

    page = beside(stored.layout.report_data, "html")
    if not page.exists():
        files.write_atomically(page, render.renderings(stored.report, ["html"])["html"].encode())
    address = page.as_uri() + (f"#{finding.finding_id}" if finding else "")
    with terminal.stdout_kept_clean(as_json):
        is_open = webbrowser.open(address)
    if not is_open:
        raise OkstraError(f"no browser could be started. Set BROWSER, or open {address} yourself")
    facts = {"ok": True, "runId": stored.layout.run_id, "url": address}
    terminal.emit(json.dumps(facts) if as_json else printable(f"Opened {address}"))
