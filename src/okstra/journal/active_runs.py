"""The list of the unfinished runs of all projects, stored as `$OKSTRA_HOME/active.jsonl`."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from okstra.contracts.base import RunStatus
from okstra.contracts.records import ActiveRun
from okstra.journal.layout import RunLayout
from okstra.journal.project import okstra_home, run_by_id
from okstra.util import files, locks, log

UNFINISHED = (RunStatus.IN_PROGRESS, RunStatus.INTERRUPTED)


def _entries() -> Iterator[ActiveRun]:
    with log.suppress(OSError):
        for line in _lines(okstra_home() / "active.jsonl"):
            with log.suppress(ValidationError):
                yield ActiveRun.model_validate_json(line)


def active_run_dirs() -> Iterator[Path]:
    return (Path(entry.project_root, entry.run_dir_rel) for entry in _entries())


def deleted_runs(root: Path) -> list[str]:
    """Return the ids of the project's runs whose files were deleted before they had finished."""
    ids = (entry.run_id for entry in _entries() if entry.project_root == str(root))
    return [run_id for run_id in ids if run_by_id(root, run_id) is None]


def update_active_runs(layout: RunLayout, status: RunStatus) -> None:
    """List the run with this status, or remove it from the list if it has ended."""
    home = okstra_home()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = home / "active.jsonl"
    entry = ActiveRun(
        project_root=str(layout.root),
        run_dir_rel=layout.relative_dir,
        run_id=layout.run_id,
        status=status,
    )
    own = [entry.model_dump_json().encode()] if status in UNFINISHED else []
    if own and own[0] in _lines(path):
        # Checked without the lock: the caller holds a live run's append lock, and waiting for this
        # one too would stall every other writer of that run.
        return
    with locks.locked(home / "active.lock"):
        lines = [line for line in _lines(path) if not _is_entry_of(line, layout)] + own
        files.write_atomically(path, b"".join(line + b"\n" for line in lines))


def _lines(path: Path) -> list[bytes]:
    return list(filter(bytes.strip, path.read_bytes().split(b"\n"))) if path.exists() else []


def _is_entry_of(line: bytes, layout: RunLayout) -> bool:
    with log.suppress(ValueError, KeyError, TypeError):
        entry = json.loads(line)
        return bool(entry["runId"] == layout.run_id and entry["projectRoot"] == str(layout.root))
    return False
