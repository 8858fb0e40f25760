"""Showing the disk space that each run takes, for `okstra logs --inventory` and `prune`."""

import json
from pathlib import Path

from okstra.cli import terminal
from okstra.contracts.base import format_time
from okstra.upkeep.disk import StoredRun, size_of, stored_runs


def print_inventory(root: Path, *, as_json: bool) -> None:
    """Print each run's disk use, the biggest first."""
    sized = [
        (size_of([*run.disposable, *run.reports, *run.prompt_sources]), run)
        for run in stored_runs(root)
    ]
    sized.sort(key=lambda pair: -pair[0])
    total = sum(size for size, _ in sized)
    if as_json:
        terminal.emit(
            json.dumps({"bytes": total, "runs": [entry(run, size) for size, run in sized]})
        )
        return
    for size, run in sized:
        day, status = run.written_at.astimezone().date(), run.status or "unreadable"
        terminal.emit(f"{size_text(size):>10}  {day}  {status:<11}  {run.layout.run_id}")
    terminal.emit(f"{size_text(total):>10}  in all")


def entry(run: StoredRun, size: int) -> dict[str, object]:
    return {
        "runId": run.layout.run_id,
        "runDir": str(run.layout.run_dir),
        "status": run.status,
        "writtenAt": format_time(run.written_at),
        "bytes": size,
    }


def size_text(size: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
