"""The results of jobs: where each lies, whether it is there, and its text."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from okstra.contracts.base import Status
from okstra.contracts.batch import PlannedJob
from okstra.journal.environments import Environments
from okstra.journal.file import JournalReader
from okstra.journal.index_file import IndexedJob
from okstra.journal.layout import RunLayout
from okstra.journal.projection import worker_row
from okstra.journal.selection import select_workers
from okstra.journal.state import JobState
from okstra.observe.liveness import is_leftover
from okstra.util import clock, files
from okstra.util.errors import OkstraError
from okstra.util.text import redact

_PIECE_CHARACTERS = 256 * 1024


class MissingResult(OkstraError):
    """The error for a completed job whose result cannot be read any more."""


class JobOutput(NamedTuple):
    """The result of one job, or the reason why there is none."""

    worker_id: str
    item: str | None
    status: Status
    text: Iterable[str]
    """It is read from the disk, in pieces, as it is iterated."""
    missing: str | None = None


def outputs_of(journal: JournalReader, worker_ids: Sequence[str]) -> Iterator[JobOutput]:
    """Return the results of those workers and groups, or of all jobs, in the order given."""
    owned = journal.catch_up()
    layout, state, environments = journal.layout, journal.state, Environments(journal.layout)

    def output_of(job: JobState) -> JobOutput:
        if job.status is not Status.COMPLETED:
            row = worker_row(layout, state, job, owned=owned, now=clock.now())
            why = ": ".join(filter(None, dict.fromkeys((row.status, row.reason, row.message))))
            return JobOutput(job.id, job.plan.item, row.status, (), why)
        try:
            text = read_result(layout, job, environments)
        except MissingResult as error:
            return JobOutput(job.id, job.plan.item, job.status, (), str(error))
        return JobOutput(job.id, job.plan.item, job.status, text)

    return map(output_of, select_workers(state, worker_ids))


def read_result(layout: RunLayout, job: JobState, environments: Environments) -> Iterator[str]:
    """Return a completed job's result in pieces, without its secrets. Raises `MissingResult`."""
    path = result_of(layout, job.plan)
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise MissingResult(f'the result of "{job.id}" has been deleted or cannot be read: {path}')
    # An item is no secret, even where it was put into `env`.
    return _pieces(
        path, [text for text in environments.secrets_of(job.id) if text != job.plan.item]
    )


def _pieces(path: Path, secrets: list[str]) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        # A piece ends with a line where it can, so that no secret is cut in two.
        while piece := file.read(_PIECE_CHARACTERS) + file.readline(_PIECE_CHARACTERS):
            yield redact(piece, secrets)


def result_of(layout: RunLayout, plan: PlannedJob | IndexedJob) -> Path:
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
