"""The live and unfinished runs of every project, each as its own journal has it."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from okstra.contracts.base import RunStatus
from okstra.contracts.machine import ListedRun, RunList, UnreadRun
from okstra.contracts.records import ActiveRun
from okstra.journal.active_runs import UNFINISHED, active_runs, is_deleted
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import layout_of, qualified_id, with_id_to_type
from okstra.observe.index import current_totals
from okstra.util.errors import OkstraError, describe_error
from okstra.util.text import one_line


def list_machine_runs() -> RunList:
    """Live runs come first, and newer before older. One that cannot be read hides no other."""
    found = RunList(runs=[], problems=[])
    for entry in active_runs():
        match _read(entry):
            case ListedRun() as run:
                found.runs.append(run)
            case UnreadRun() as problem:
                found.problems.append(problem)
    found.runs.sort(key=lambda r: (r.status is RunStatus.IN_PROGRESS, r.created_at), reverse=True)
    return found


def _read(entry: ActiveRun) -> ListedRun | UnreadRun | None:
    layout = layout_of(Path(entry.project_root), entry.run_id)
    if not (was_deleted := is_deleted(entry)) and layout:
        try:
            return _listed(layout)
        except (OSError, OkstraError) as error:
            cause = describe_error(error)
    elif os.path.isdir(entry.project_root):
        cause = "its files were deleted before it had finished"
    else:
        cause = "its project was deleted or moved before it had finished"
    return UnreadRun(
        id=qualified_id(entry.project_root, entry.run_id),
        project_root=entry.project_root,
        run_id=entry.run_id,
        reason="deleted" if was_deleted else "unreadable",
        message=one_line(cause, 1000),
    )


def _listed(layout: RunLayout) -> ListedRun | None:
    with JournalReader(layout) as journal:
        totals = current_totals(journal)
    seen = totals.snapshot
    if seen.status not in UNFINISHED and not totals.awaits_report:
        return None  # Its supervisor was killed between its last event and taking it off the list.
    message = seen.message
    if seen.status not in UNFINISHED:
        message = message or "its lead has yet to write the report"
    elif (pid := seen.supervisor_pid) and _is_stopped(pid):
        message = (
            "its supervisor is stopped, as by Ctrl-Z, and keeps what its jobs hold; "
            f"`fg` or `kill -CONT {pid}` continues it"
        )
    return ListedRun(
        id=qualified_id(layout.root, layout.run_id),
        project_root=str(layout.root),
        run_id=layout.run_id,
        status=seen.status,
        paused=bool(seen.paused),
        counts=seen.counts,
        usage=seen.usage,
        created_at=seen.created_at,
        supervisor_pid=seen.supervisor_pid,
        message=message and with_id_to_type(message, layout.root, layout.run_id),
        waits=seen.waits or [],
    )


def _is_stopped(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False
