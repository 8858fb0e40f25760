"""The tables of workers and of runs, for `status` and the live view."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from rich.console import Console
from rich.table import Table
from rich.text import Text

from okstra.cli.views.activities import JobName
from okstra.cli.views.sentences import cost_text, counts_text, day_and_clock, dollars, duration
from okstra.contracts.base import Status
from okstra.contracts.costs import CostReport, CostTotal
from okstra.contracts.rows import Snapshot, WorkerRow
from okstra.util.text import one_line, pluralize

_STYLES = {
    "queued": "dim",
    "in-progress": "cyan",
    "completed": "green",
    "error": "red",
    "failed": "red",
    "timeout": "red",
    "cancelled": "yellow",
    "interrupted": "yellow",
    "not-run": "yellow",
}
_UNLIMITED_WIDTH = 1000
_READABLE_WIDTH = 12
"""How much of a long cell has to show for its column to be of use."""
_DISPENSABLE = ("TOKENS", "ROUND", "TRY", "AGE", "COST", "ACTIVITY", "REASON")
"""The columns that a table of workers gives up in a narrow terminal, in this order."""


def _width_of(fd: int) -> int:
    return (os.get_terminal_size(fd).columns or 80) if os.isatty(fd) else _UNLIMITED_WIDTH


def render(fd: int, *parts: Table | Text) -> str:
    """Render to text, in colour and cut to the width only if `fd` is a terminal."""
    text = io.StringIO()
    console = Console(file=text, force_terminal=os.isatty(fd), width=_width_of(fd))
    for part in parts:
        console.print(part, no_wrap=True, overflow="ellipsis")
    return "\n".join(line.rstrip() for line in text.getvalue().rstrip("\n").split("\n"))


def status_text(status: str) -> Text:
    return Text(status, _STYLES[status])


def _run_status(run: Snapshot) -> Text:
    return Text("paused", "yellow") if run.paused else status_text(run.status)


def headline(snapshot: Snapshot) -> Text:
    return Text.assemble(
        (snapshot.run_id, "bold"), "  ", _run_status(snapshot), "  ", counts_text(snapshot)
    )


def _table(
    headers: Sequence[str], rows: Iterable[Sequence[str | Text]], width: int = _UNLIMITED_WIDTH
) -> Table:
    """Build a table whose cells are never read as markup.

    An empty column is left out, and so are dispensable ones until the rest can be read in `width`.
    """
    cells = [[Text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    used = [index for index in range(len(headers)) if any(row[index].plain for row in cells)]
    needs = {
        index: max(
            len(headers[index]), *(min(row[index].cell_len, _READABLE_WIDTH) for row in cells)
        )
        for index in used
    }
    for header in _DISPENSABLE:
        if sum(needs[index] + 2 for index in used) - 2 > width:
            used = [index for index in used if headers[index] != header]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index in used:
        table.add_column(headers[index], overflow="ellipsis")
    for row in cells:
        table.add_row(*(row[index] for index in used))
    return table


def worker_table(
    fd: int, rows: Sequence[WorkerRow], now: datetime, names: Mapping[str, JobName]
) -> Table:
    """A row for each job. One that is in `names` goes by that name, and not by its id."""
    has_rounds = any(row.round > 1 for row in rows)
    return _table(
        ["WORKER", "JOB", "ROUND", "STATE", "REASON", "TRY", "AGE", "ACTIVITY", "TOKENS", "COST"],
        (
            [
                *map(one_line, names.get(row.worker_id, JobName(row.worker_id))),
                str(row.round) if has_rounds else "",
                status_text(row.status),
                f"paused until {day_and_clock(row.paused_until, now)}"
                if row.paused_until
                else "waits for its turn"
                if row.waiting_for
                else row.reason or "",
                str(row.attempt) if row.attempt > 1 else "",
                duration(((row.ended_at or now) - row.started_at).total_seconds())
                if row.started_at
                else "",
                _last_activity(row, now),
                "" if row.usage.total_tokens is None else f"{row.usage.total_tokens:,}",
                cost_text(row.usage),
            ]
            for row in rows
        ),
        _width_of(fd),
    )


def run_table(runs: Sequence[Snapshot], now: datetime) -> Table:
    return _table(
        ["RUN", "STATE", "AGE", "WORKERS"],
        (
            [
                run.run_id,
                _run_status(run),
                duration((now - run.created_at).total_seconds()),
                counts_text(run),
            ]
            for run in runs
        ),
    )


def cost_table(report: CostReport) -> Table:
    def cells(name: str, total: CostTotal) -> list[str]:
        tilde = "" if total.estimated_usd is None else "~"
        return [
            one_line(name),
            f"{total.attempts:,}",
            "unknown" if total.total_tokens is None else f"{total.total_tokens:,}",
            tilde + dollars(total.cost_usd) or "unknown",
            dollars(total.reported_usd),
            dollars(total.estimated_usd),
            pluralize(total.unknown_attempts, "attempt") if total.unknown_attempts else "",
        ]

    headers = (report.by.upper(), "ATTEMPTS", "TOKENS", "COST", "REPORTED", "ESTIMATED", "UNKNOWN")
    rows = [cells(row.key, row) for row in report.rows]
    table = _table(headers, [*rows, cells("total", report.total)])
    for column in table.columns[1:]:
        column.justify, column.min_width = "right", max(len(str(cell)) for cell in column.cells)
    return table


def _last_activity(row: WorkerRow, now: datetime) -> str:
    if row.status is not Status.IN_PROGRESS or row.last_activity_at is None:
        return ""
    return f"{duration((now - row.last_activity_at).total_seconds())} ago"
