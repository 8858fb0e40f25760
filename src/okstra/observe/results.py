"""The test of whether a worker inside the lead has left a result in its current attempt."""

from pathlib import Path

from okstra.contracts.batch import PlannedJob
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState
from okstra.observe.liveness import is_leftover
from okstra.util import files


def result_of(layout: RunLayout, plan: PlannedJob) -> Path:
    return layout.root / (plan.result_path or layout.worker(plan.worker_id).result)


def result_fingerprint(layout: RunLayout, plan: PlannedJob) -> str | None:
    """Return a value that changes with every write to the result, but not if the project moves."""
    found = files.stat_or_none(result_of(layout, plan))
    return f"{found.st_size}:{found.st_mtime_ns}" if found else None


def has_own_result(layout: RunLayout, job: JobState) -> bool:
    written_at = files.modified_at(result_of(layout, job.plan), non_empty=True)
    if written_at is None or is_leftover(written_at, job.started_at):
        return False
    return result_fingerprint(layout, job.plan) != job.earlier_result
