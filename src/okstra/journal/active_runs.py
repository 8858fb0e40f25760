"""The list of the unfinished runs of all projects, stored as `$OKSTRA_HOME/active.jsonl`.

The last runs to leave it are in `ended.jsonl`, so that an id stays of use when its run ends.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from okstra.contracts.base import RunStatus
from okstra.contracts.records import ActiveRun
from okstra.journal.layout import RunLayout
from okstra.journal.project import layout_of, okstra_home, run_by_id
from okstra.util import files, locks, log

UNFINISHED = (RunStatus.IN_PROGRESS, RunStatus.INTERRUPTED)
_ENDED_KEPT = 200


def active_runs() -> list[ActiveRun]:
    """Return the listed runs. Raises `OSError` if the list cannot be read."""
    return list(_parse(_lines(okstra_home() / "active.jsonl")))


def count_damaged_entries() -> int:
    lines = _lines(okstra_home() / "active.jsonl")
    return len(lines) - len(list(_parse(lines)))


def is_listed(layout: RunLayout) -> bool:
    return any(_is_entry_of(line, layout) for line in _lines(okstra_home() / "active.jsonl"))


def _entries(name: str = "active.jsonl") -> Iterator[ActiveRun]:
    with log.suppress(OSError):
        yield from _parse(_lines(okstra_home() / name))


def _parse(lines: list[bytes]) -> Iterator[ActiveRun]:
    for line in lines:
        with log.suppress(ValidationError):
            yield ActiveRun.model_validate_json(line)


def runs_on_machine(run_id: str) -> list[RunLayout]:
    """Return every project's unfinished run with this id or, if there is none, the lately ended."""
    for name in ("active.jsonl", "ended.jsonl"):
        roots = {entry.project_root for entry in _entries(name) if entry.run_id == run_id}
        if found := [run for root in sorted(roots) if (run := run_by_id(Path(root), run_id))]:
            return found
    return []


def is_deleted(entry: ActiveRun) -> bool:
    """A journal that is there but out of reach, as for want of permission, is not deleted."""
    layout = layout_of(Path(entry.project_root), entry.run_id)
    try:
        return layout is None or not os.stat(layout.journal)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)


def forget_deleted_runs() -> int:
    """Take deleted runs and damaged entries off the list, and return how many there were."""
    if not (path := okstra_home() / "active.jsonl").exists():
        return 0
    with locks.locked(path.with_name("active.lock")):
        lines = _lines(path)
        kept = [line for line in lines if not all(map(is_deleted, _parse([line])))]
        _write(path, kept)
    return len(lines) - len(kept)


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
        if not own:  # First, so that the run is in one of the two lists at every moment.
            with log.suppress(OSError):
                ended = _lines(home / "ended.jsonl")[1 - _ENDED_KEPT :]
                _write(home / "ended.jsonl", [*ended, entry.model_dump_json().encode()])
        _write(path, [line for line in _lines(path) if not _is_entry_of(line, layout)] + own)


def _write(path: Path, lines: list[bytes]) -> None:
    files.write_atomically(path, b"".join(line + b"\n" for line in lines))


def _lines(path: Path) -> list[bytes]:
    return list(filter(bytes.strip, path.read_bytes().split(b"\n"))) if path.exists() else []


def _is_entry_of(line: bytes, layout: RunLayout) -> bool:
    with log.suppress(ValueError, KeyError, TypeError):
        entry = json.loads(line)
        return bool(entry["runId"] == layout.run_id and entry["projectRoot"] == str(layout.root))
    return False
