"""`okstra cost`: add up what the agents of all projects have cost."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import get_args

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views import table
from okstra.cli.views.next_commands import with_next
from okstra.contracts.costs import CostReport, Grouping
from okstra.intake.config import read_config
from okstra.journal.project import find_project_root, okstra_home
from okstra.upkeep.costs import cost_report
from okstra.util import clock
from okstra.util.text import pluralize, quoted

_BEFORE_ANY_RUN = 2000


def _moment(_ctx: click.Context, _param: click.Parameter, text: str) -> datetime | None:
    """Read an age or a date. None stands for all time."""
    if text == "all":
        return None
    if (seconds := options.seconds_in(text)) is not None:
        with suppress(OverflowError):
            since = clock.now() - timedelta(seconds=seconds)
            return since if since.year >= _BEFORE_ANY_RUN else None
        return None
    with suppress(ValueError, OverflowError):
        since = datetime.fromisoformat(text.strip()).astimezone()
        if since <= clock.now():
            return since if since.year >= _BEFORE_ANY_RUN else None
    raise click.BadParameter(
        f"found {quoted(text)}, expected an age such as 7d (also s, m, h or w), "
        "a past date such as 2026-01-31, or all"
    )


@click.command("cost", cls=Command)
@click.option(
    "--since",
    metavar="WHEN",
    default="30d",
    show_default=True,
    callback=_moment,
    help="How far back to look: an age such as 7d, a date such as 2026-01-31, or all.",
)
@click.option(
    "--by",
    type=click.Choice(get_args(Grouping)),
    default="model",
    show_default=True,
    help="Give one row to each of these.",
)
@options.as_json
@options.project_root
def command(since: datetime | None, by: Grouping, as_json: bool, project_root: str | None) -> int:
    """Every attempt counts, also those of a run that has been pruned or a project that has been
    deleted.

    Examples:
        okstra cost
        okstra cost --since 7d --by project
    """
    prices = read_config(okstra_home() / "config.json").prices  # These hold in every project.
    report = cost_report(find_project_root(project_root), since, by, prices)
    for problem in report.problems:
        terminal.say(f"okstra: {problem}")
    terminal.emit(report.model_dump_json() if as_json else _as_text(report))
    return 0


def _as_text(report: CostReport) -> str:
    period = f" since {report.since.astimezone():%Y-%m-%d %H:%M}" if report.since else ""
    if not report.rows:
        further = "okstra cost --since all" if period else "okstra review"
        return with_next(f"No agent has run{period}.", further)
    lines = [table.render(terminal.STDOUT, table.cost_table(report)), ""]
    if unknown := report.total.unknown_attempts:
        lines.append(
            f"The cost of {pluralize(unknown, 'attempt')} is unknown, and not in these amounts."
        )
    other = "day" if report.by == "project" else "project"
    return with_next("\n".join([*lines, f"All projects{period}."]), f"okstra cost --by {other}")
