"""Cancelling workers and pausing a run, whether or not the run's supervisor lives."""

from collections.abc import Sequence

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.journal.file import Journal
from okstra.journal.fold.jobs import CANCELLED_MESSAGE
from okstra.journal.projection import publish_current
from okstra.journal.selection import select_workers
from okstra.journal.state import JobState
from okstra.observe.watcher import POLL_SECONDS
from okstra.supervisor.async_journal import read_backlog, under_lock
from okstra.supervisor.recovery import refuse_strays
from okstra.util import locks
from okstra.util.threads import in_thread


async def cancel(journal: Journal, worker_ids: Sequence[str]) -> list[str]:
    """Cancel those workers, or with none the whole run. Return, once they are gone, which ended."""
    targets = await under_lock(journal, lambda: _request(journal, worker_ids))
    if targets is None:
        return []
    while await _is_under_way(journal, targets):
        await anyio.sleep(POLL_SECONDS)
    orphans = [job.id for job in targets if job.is_open]
    await in_thread(refuse_strays, journal.layout, orphans)
    await under_lock(journal, lambda: journal.append(map(_closed, orphans)))
    # Shielded, because the jobs are closed now, and team-state must not go on showing them open.
    with anyio.CancelScope(shield=True):
        await in_thread(_finish_up, journal)
    return [job.id for job in targets if job.status is Status.CANCELLED]


async def pause(journal: Journal) -> bool:
    """Pause the run until `resume`. Return False if it has no work left, and so is not paused.

    The journal admits no attempt after this event, so none starts once this has returned.
    """
    await under_lock(journal, lambda: journal.append([ev.RunPaused()]))
    await in_thread(journal.sync)
    return journal.state.is_paused


def _request(journal: Journal, worker_ids: Sequence[str]) -> list[JobState] | None:
    """Journal the request, and return the open jobs that it names. None if it would do nothing."""
    state = journal.state
    targets = [job for job in select_workers(state, worker_ids) if job.is_open]
    awaits_lead = state.awaits_report or (state.awaits_dispatch and not state.cancelled)
    if not targets and (worker_ids or not (state.has_open_workflow or awaits_lead)):
        return None
    named = [job.id for job in targets] if worker_ids else None
    journal.append([ev.CancelRequested(worker_ids=named)])
    return targets


def _closed(worker_id: str) -> ev.JobClosed:
    return ev.JobClosed(
        worker_id=worker_id,
        level="warning",
        status=Status.CANCELLED,
        reason=Reason.CANCELLED,
        message=CANCELLED_MESSAGE,
    )


def _finish_up(journal: Journal) -> None:
    journal.sync()
    publish_current(journal)
    if journal.state.workflow is None:
        return
    from okstra.git import copies  # Imported late: every dispatch loads this module.

    # A new supervisor waits for this lock, so no resume starts on copies that are going.
    with locks.locked(journal.layout.workers_lock, shared=True):
        journal.read()
        if not journal.state.has_open_workflow:
            copies.remove_copies(journal.layout)


async def _is_under_way(journal: Journal, targets: list[JobState]) -> bool:
    await read_backlog(journal)
    owned = journal.catch_up()
    if any(job.is_open for job in targets):
        return owned or locks.is_held(journal.layout.workers_lock, shared=True)
    return owned and not journal.state.needs_supervisor  # It still has panes to close.
