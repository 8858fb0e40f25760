"""Adding up what the agents of all projects have cost, by model, project or day."""

import mmap
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from okstra.contracts.batch import Route
from okstra.contracts.config import Price
from okstra.contracts.costs import CostRecord, CostReport, CostRow, CostTotal, Grouping
from okstra.contracts.rows import Usage
from okstra.journal.active_runs import active_run_dirs
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import list_runs, runs_in
from okstra.observe import cost_history
from okstra.providers.prices import estimate, own_price, price_of
from okstra.util.errors import OkstraError, describe_os_error

_SIGNS_OF_AGENTS = (b'"provider":"', b'"worker.registered"')


def cost_report(
    root: Path, since: datetime | None, by: Grouping, prices: Mapping[str, Price]
) -> CostReport:
    """Bring the history up to date with this project and all unfinished runs, and add it up."""
    records: list[CostRecord] = []
    problems: list[str] = []
    unfinished = (run for folder in set(active_run_dirs()) for run in runs_in(folder))
    for layout in dict.fromkeys([*list_runs(root), *unfinished]):
        records += _catch_up(layout, problems)
    saved = _saved_records(since, problems)
    counted = [
        _priced(record, prices)
        for record in cost_history.newest([*saved, *records])
        if since is None or _time_of(record) >= since
    ]
    return CostReport(
        since=since,
        by=by,
        rows=_rows(counted, by),
        total=_total(counted),
        problems=list(dict.fromkeys(problems)),
    )


def _catch_up(layout: RunLayout, problems: list[str]) -> list[CostRecord]:
    """Save a run's costs, and return them too, so that they count even in a read-only home."""
    try:
        if not _has_agents(layout):
            return []
        with JournalReader(layout) as journal:
            try:
                journal.catch_up()
            except OkstraError as error:
                problems.append(f"{layout.run_id} is counted as far as it can be read: {error}")
    except FileNotFoundError:  # It was pruned just now, and so is in the history.
        return []
    except OSError as error:
        problems.append(f"{layout.run_id} cannot be read: {describe_os_error(error)}")
        return []
    try:
        cost_history.save_costs(layout, journal.state)
    except OSError as error:
        folder = cost_history.history_folder()
        problems.append(f"the history in {folder} cannot be written: {error.strerror}")
    return cost_history.records_of(layout, journal.state.charges.values())


def _has_agents(layout: RunLayout) -> bool:
    """Whether a run may have agents. A search spares the fold of a big run of plain commands."""
    with (
        layout.journal.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
    ):
        return any(text.find(sign) >= 0 for sign in _SIGNS_OF_AGENTS)


def _saved_records(since: datetime | None, problems: list[str]) -> list[CostRecord]:
    records: list[CostRecord] = []
    for path in cost_history.history_files(since):
        try:
            found, unreadable = cost_history.read_file(path)
        except OSError as error:
            found, unreadable = [], [f"{describe_os_error(error)}, so it is not counted"]
        records += found
        problems += unreadable
    return records


def _time_of(record: CostRecord) -> datetime:
    return record.ended_at or record.started_at


def _route_of(record: CostRecord) -> Route:
    return Route(record.provider or "in-lead", record.model)


def _priced(record: CostRecord, prices: Mapping[str, Price]) -> CostRecord:
    """Estimate the cost of tokens that had no price in their run, if they have one now.

    OpenCode reports 0 for a model that it has no price for. So tokens are free only if the
    user's own price says so.
    """
    usage, route = record.usage, _route_of(record)
    has_tokens = usage.input_tokens is not None or usage.output_tokens is not None
    if usage.cost_usd is None and has_tokens:
        price = price_of(route, prices)
    elif usage.cost_usd == 0 and usage.estimated_usd is None and usage.total_tokens:
        price = own_price(route, prices)
    else:
        return record
    cost = estimate(usage, price) if price else None
    usage = usage.model_copy(update={"cost_usd": cost, "estimated_usd": cost})
    return record.model_copy(update={"usage": usage})


_KEYS: dict[Grouping, Callable[[CostRecord], str]] = {
    "model": lambda record: str(_route_of(record)),
    "project": lambda record: record.project_root,
    "day": lambda record: _time_of(record).astimezone().date().isoformat(),
}


def _rows(records: Iterable[CostRecord], by: Grouping) -> list[CostRow]:
    """Total the records by group. Days are in date order, and other rows dearest first."""
    groups: dict[str, list[CostRecord]] = defaultdict(list)
    for record in records:
        groups[_KEYS[by](record)].append(record)
    rows = [CostRow(key=key, **vars(_total(groups[key]))) for key in sorted(groups)]
    return rows if by == "day" else sorted(rows, key=lambda row: -(row.cost_usd or 0))


def _total(records: Sequence[CostRecord]) -> CostTotal:
    usages = [record.usage for record in records]
    used = Usage.total(usages)
    has_reported = any(usage.cost_usd not in (None, usage.estimated_usd) for usage in usages)
    reported = round((used.cost_usd or 0) - (used.estimated_usd or 0), 10)
    return CostTotal(
        attempts=len(usages),
        cost_usd=used.cost_usd,
        reported_usd=reported if has_reported else None,
        estimated_usd=used.estimated_usd,
        unknown_attempts=sum(usage.cost_usd is None for usage in usages),
        total_tokens=used.total_tokens,
        input_tokens=used.input_tokens,
        cache_read_tokens=used.cache_read_tokens,
        cache_write_tokens=used.cache_write_tokens,
        output_tokens=used.output_tokens,
    )
