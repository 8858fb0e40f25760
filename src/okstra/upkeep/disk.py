"""Measuring the disk space that runs take, and deleting the files of old ones."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path

from okstra.contracts.base import RunStatus
from okstra.journal.file import Journal, JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import list_runs
from okstra.journal.state import RunState
from okstra.observe.cost_history import save_costs
from okstra.util import clock, files, locks, log
from okstra.util.errors import OkstraError, describe_os_error

_FOLDERS = ("logs", "state", "prompts", "worker-results", "checkouts", "reports")
_ENDED = (RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.CANCELLED)


class _CostsNotSaved(OkstraError):
    """The history cannot be written, so the run's journal holds the only record of its costs."""


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A run on disk: its status, and its files, sorted by whether `prune` may delete them."""

    layout: RunLayout
    status: RunStatus | None
    """It is None if the journal cannot be read."""
    written_at: datetime
    disposable: list[Path]
    reports: list[Path]
    prompt_sources: set[Path]
    """The stored prompts, which other runs of the same task may share."""
    worktrees: set[str]
    """The folders of its task and of its jobs, whether or not they still exist."""

    @property
    def has_ended(self) -> bool:
        return self.status in _ENDED


def stored_runs(root: Path) -> list[StoredRun]:
    """Return the project's runs, oldest first."""
    files_by_seq = cache(_files_by_seq)
    return [_stored(layout, files_by_seq(layout.run_dir)[layout.seq]) for layout in list_runs(root)]


def size_of(paths: list[Path]) -> int:
    """Return the size in bytes. A result that is a hard link to its log is counted once."""
    sizes = {}
    for path in _every_file(paths):
        with log.suppress(OSError):
            found = os.lstat(path)
            sizes[found.st_ino] = found.st_size
    return sum(sizes.values())


def delete(runs: list[StoredRun], root: Path) -> tuple[list[StoredRun], list[str]]:
    """Delete the runs' files but for their reports. A run that was resumed meanwhile is kept.

    Return the runs that were deleted, and a sentence for each that is kept for its costs' sake.
    """
    deleted, unsaved = [], []
    for run in runs:
        try:
            deleted += [run] if _delete_run(run) else []
        except _CostsNotSaved as error:
            unsaved.append(str(error))
    left = stored_runs(root)
    if all(run.status for run in left):  # A journal that cannot be read may need any of them.
        needed = {path for run in left for path in run.prompt_sources}
        for path in {path for run in deleted for path in run.prompt_sources} - needed:
            path.unlink(missing_ok=True)
    return deleted, unsaved


def _stored(layout: RunLayout, files_of_run: list[Path]) -> StoredRun:
    state, status = RunState(), None
    with log.suppress(OkstraError), JournalReader(layout) as journal:
        owned = journal.catch_up()
        state, status = journal.state, _status(journal.state, owned=owned)
    plans = [job.plan for job in state.jobs.values()]
    user_results = {layout.root / plan.result_path for plan in plans if plan.result_path}
    digests = {plan.prompt_digest for plan in plans if plan.prompt_digest}
    own = [path for path in files_of_run if path not in user_results]
    # An approval checks a plan against the record of its votes, so that is kept with the report.
    votes = layout.state_file("plan-body-verification")
    reports = [path for path in own if path.parent.name == "reports" or path == votes]
    return StoredRun(
        layout,
        status,
        files.modified_at(layout.journal) or clock.now(),
        disposable=[path for path in own if path not in reports],
        reports=reports,
        prompt_sources=set(map(layout.prompt_source, digests)),
        worktrees=_worktrees_of(state),
    )


def _status(state: RunState, *, owned: bool) -> RunStatus:
    """Return a run's status, counting one that its lead drives as in progress between batches."""
    status = state.status(owned=owned)
    return RunStatus.IN_PROGRESS if status in _ENDED and state.awaits_report else status


def _worktrees_of(state: RunState) -> set[str]:
    folders = {job.plan.isolation.folder for job in state.jobs.values() if job.plan.isolation}
    spec = state.workflow.spec if state.workflow else None
    if spec and (settings := spec.implementation or spec.closing):
        folders.add(settings.place.folder)
    return folders


def _delete_run(run: StoredRun) -> bool:
    layout = run.layout
    with Journal(layout) as journal, journal.locked() as state:
        # Checked again under the append lock, since a resume may have started after the listing.
        if _status(state, owned=locks.is_held(layout.owner_lock)) not in _ENDED:
            return False
        try:
            save_costs(layout, state, durable=True)
        except OSError as error:
            raise _CostsNotSaved(
                f"{layout.run_id} is kept, as its costs cannot be saved: "
                f"{describe_os_error(error)}. Fix that, then prune again"
            ) from error
        # The journal goes last, so that a prune that is cut short can be repeated.
        for path in sorted(run.disposable, key=lambda path: path == layout.journal):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
    return True


def _files_by_seq(run_dir: Path) -> dict[int, list[Path]]:
    # Anchored at the end, because a worker's id may look like another run's suffix.
    suffix = re.compile(
        rf"(?:.*-)?{re.escape(run_dir.name)}-([0-9]+)(?:\.(?:attempt-|v)[0-9]+)?(?:\.[a-z.-]+)?"
    )
    by_seq: dict[int, list[Path]] = defaultdict(list)
    for folder in (run_dir / name for name in _FOLDERS):
        if folder.is_dir() and not folder.is_symlink():
            for match in filter(None, map(suffix.fullmatch, os.listdir(folder))):
                by_seq[int(match[1])].append(folder / match[0])
    return by_seq


def _every_file(paths: list[Path]) -> Iterator[str]:
    for path in paths:
        if path.is_symlink() or not path.is_dir():
            yield str(path)
        else:
            yield from (
                os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names
            )
