"""Cancelling workers, whether or not their supervisor lives."""

from collections.abc import Sequence

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.observe.changes import POLL_SECONDS
from okstra.rules.selection import select_workers
from okstra.store import locks
from okstra.store.journal import Journal
from okstra.store.projection import publish
from okstra.supervisor.leftovers import outlast_earlier_workers


async def cancel(journal: Journal, worker_ids: Sequence[str]) -> list[str]:
    """Cancel those workers, or with none the whole run. Return, once they are gone, which ended."""
    layout = journal.layout
    with journal.locked() as state:
        targets = [job for job in select_workers(state, worker_ids) if job.is_open]
        if not targets:
            return []
        journal.append([ev.CancelRequested(worker_ids=list(worker_ids) or None)])

    # A supervisor with nothing left to do is waited for too, since it still has panes to close.
    while journal.observe()[1] and (any(j.is_open for j in targets) or not state.needs_supervisor):
        await anyio.sleep(POLL_SECONDS)
    if orphans := [job.id for job in targets if job.is_open]:
        await outlast_earlier_workers(layout, orphans)

    with journal.locked():
        journal.append(
            ev.JobClosed(
                worker_id=worker_id,
                level="warning",
                status=Status.CANCELLED,
                reason=Reason.CANCELLED,
                message="cancelled on request",
            )
            for worker_id in orphans
        )
        journal.sync()
        publish(layout, state, owned=locks.is_held(layout.owner_lock))
    return [job.id for job in targets if job.status is Status.CANCELLED]
