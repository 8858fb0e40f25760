"""Checkpoints of a run that a lead takes step by step. The commands journal them, not the lead."""

from pathlib import Path

from okstra.journal.checkpoints import checkpoint
from okstra.journal.file import Journal
from okstra.journal.project import run_of_file
from okstra.journal.projection import publish_current


def checkpoint_beside(path: Path, *phases: str) -> None:
    """Journal `phases` in the run that `path` belongs to, unless a workflow leads that run."""
    if layout := run_of_file(path):
        with Journal(layout) as journal:
            journal.read()
            if journal.state.workflow is None:
                journal.append(map(checkpoint, phases))
                journal.sync()
                publish_current(journal)
