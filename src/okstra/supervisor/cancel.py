"""Cancelling workers, whether or not their supervisor lives."""

from collections.abc import Sequence

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.observe.changes import POLL_SECONDS
from okstra.rules.fold import CANCELLED_MESSAGE
from okstra.rules.selection import select_workers
from okstra.rules.state import JobState
from okstra.store import locks
from okstra.store.journal import Journal
from okstra.store.projection import publish
from okstra.supervisor.leftovers import refuse_strays
from okstra.workspace import frozen


async def cancel(journal: Journal, worker_ids: Sequence[str]) -> list[str]:
    """Cancel those workers, or with none the whole run. Return, once they are gone, which ended."""
    layout = journal.layout
    with journal.locked() as state:
        targets = [job for job in select_workers(state, worker_ids) if job.is_open]
        if not targets and (worker_ids or not (state.has_open_workflow or state.awaits_report)):
            return []
        journal.append([ev.CancelRequested(worker_ids=list(worker_ids) or None)])

    while _is_under_way(journal, targets):
        await anyio.sleep(POLL_SECONDS)
    orphans = [job.id for job in targets if job.is_open]
    refuse_strays(layout, orphans)
    with journal.locked() as state:  # So that no resume starts on copies that are going.
        if state.workflow and not state.has_open_workflow:
            frozen.remove_copies(layout)
        journal.append(
            ev.JobClosed(
                worker_id=worker_id,
                level="warning",
                status=Status.CANCELLED,
                reason=Reason.CANCELLED,
                message=CANCELLED_MESSAGE,
            )
            for worker_id in orphans
        )
        journal.sync()
        publish(layout, state, owned=locks.is_held(layout.owner_lock))
    return [job.id for job in targets if job.status is Status.CANCELLED]


def _is_under_way(journal: Journal, targets: list[JobState]) -> bool:
    owned = journal.catch_up()
    if any(job.is_open for job in targets):
        return owned or locks.is_held(journal.layout.workers_lock, shared=True)
    return owned and not journal.state.needs_supervisor  # It still has panes to close.
