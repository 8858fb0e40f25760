"""`okstra show`: print a report or one of its findings, or open its page."""

import gc
import json

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Argument, Command
from okstra.contracts.report import Finding, Report
from okstra.hosts.commit_review import may_have_opted_in
from okstra.journal.layout import beside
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
from okstra.util.text import printable


@click.command("show", cls=Command)
@click.argument(
    "names",
    cls=Argument,
    metavar="[RUN] [F-NNN]",
    nargs=-1,
    shell_complete=options.run_ids,
    help="A run's id or the path of a report, a finding's id, or both.",
)
@click.option("--from", "run", metavar="RUN", help="Another way to name the run or the report.")
@click.option(
    "--open",
    "opens",
    is_flag=True,
    help="Open the report in your browser, at the finding if you name one. Exit 1 if no "
    "browser starts.",
)
@options.as_json
@options.project_root
def command(
    names: tuple[str, ...], run: str | None, opens: bool, as_json: bool, project_root: str | None
) -> int:
    """A finding is looked up in the newest review, unless you name a run. okstra says if its code
    has changed since, or if it was dismissed.

    Exits 2 if there is no such report or finding. With --json it prints the report's data or the
    finding's, with what has changed since.

    Examples:
        okstra show
        okstra show F-002
        okstra show --open
    """
    gc.disable()  # Everything that we read lives until we exit, so collecting is wasted.
    root = options.settled_root(project_root)
    if may_have_opted_in(root):
        from okstra.hosts import post_commit  # Imported late: few projects review each commit.

        for warning in post_commit.warnings(root):
            terminal.say(f"okstra: {warning}")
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
        return 0
    from okstra.cli.views import report as view  # Imported late: `--help` and JSON render nothing.

    terminal.emit(
        view.finding_text(root, report, finding, since)
        if finding
        else view.report_text(root, stored, since)
    )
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


def _open_page(stored: StoredReport, finding: Finding | None, *, as_json: bool) -> None:
    # Imported late: printing a report needs neither.
    import webbrowser

    from okstra.tasks import render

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
