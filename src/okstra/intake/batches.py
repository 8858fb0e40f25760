"""The reading of a batch from a file, stdin or Python, and the choice of its run."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from okstra.contracts import documents
from okstra.contracts.jobs import Batch, Job
from okstra.intake.resolve import CheckedBatch, Overrides, check_batch
from okstra.intake.shape import run_of_metadata
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_run, run_by_id
from okstra.journal.state import RunState


@dataclass(frozen=True, slots=True)
class NamedDocument:
    """Jobs that a command has put together, and the name under which their faults are listed."""

    document: documents.ParsedDocument
    source: str


Jobs = Batch | Sequence[Job] | NamedDocument | str | os.PathLike[str]
"""A batch, its jobs alone, or the path of a jobs file ("-" is standard input)."""


@dataclass(frozen=True, slots=True)
class UncheckedBatch:
    """A batch that has been read but not yet checked, with the run that it is to join, if any."""

    document: documents.ParsedDocument
    source: str
    root: Path
    into: RunLayout | None
    overrides: Overrides

    def check(self, run: RunState) -> CheckedBatch:
        return check_batch(self.document, self.source, self.root, run, self.overrides)


def read_batch(jobs: Jobs, root: Path, run: str | None, overrides: Overrides) -> UncheckedBatch:
    """Read a batch. With no `run`, prompts that were written for a run go to that one."""
    document, source = _read(jobs)
    if run is not None:
        into: RunLayout | None = find_run(root, run)
    else:
        into = run_by_id(root, run_of_metadata(document, root) or "")
    return UncheckedBatch(document, source, into.root if into else root, into, overrides)


def _read(jobs: Jobs) -> tuple[documents.ParsedDocument, str]:
    if isinstance(jobs, NamedDocument):
        return jobs.document, jobs.source
    if jobs == "-":
        source = "standard input"
        return documents.parse(documents.read_stream(sys.stdin.buffer, source), source), source
    if isinstance(jobs, str | os.PathLike):
        source = os.fspath(jobs)
        return documents.parse(documents.read_file(Path(source)), source), source
    batch = jobs if isinstance(jobs, Batch) else Batch.model_construct(jobs=list(jobs))
    return documents.ParsedDocument(batch.model_dump(exclude_unset=True)), "the batch"
