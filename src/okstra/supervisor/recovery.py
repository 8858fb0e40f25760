"""Making sure that what a dead supervisor left is gone before anything runs again."""

from collections.abc import Collection, Iterable

import anyio
from pydantic import ValidationError

from okstra.contracts.base import Status
from okstra.contracts.records import StatusSidecar
from okstra.journal.layout import RunLayout
from okstra.journal.state import RunState
from okstra.process.table import Process, is_gone, process_table
from okstra.util import files, locks
from okstra.util.errors import RunHalted
from okstra.util.threads import in_thread


async def wait_for_previous_workers(layout: RunLayout, worker_ids: Collection[str]) -> None:
    """Wait for a dead supervisor's workers. Their slots hold the workers lock until they end."""
    if locks.is_held(layout.workers_lock, shared=True):
        with locks.logging_wait(layout.workers_lock):
            while locks.is_held(layout.workers_lock, shared=True):
                await anyio.sleep(0.02)
    if worker_ids:
        await in_thread(refuse_strays, layout, worker_ids)


async def release_spent_worktrees(layout: RunLayout, state: RunState) -> None:
    """A kill may have come between a job's completion and the removal of its worktree."""
    places = (job.plan.isolation for job in state.jobs.values() if job.status is Status.COMPLETED)
    if spent := [place for place in places if place and place.is_last]:
        # Imported late: a batch of plain commands never needs it.
        from okstra.supervisor.isolation import release

        await release(layout.root, spent)


def refuse_strays(layout: RunLayout, worker_ids: Iterable[str]) -> None:
    """Raise `RunHalted` if one of those workers still runs, although its slot is gone."""
    for worker_id in worker_ids:
        if stray := _stray(layout, worker_id):
            # It is no descendant of ours, so it is not ours to signal.
            raise RunHalted(
                f'worker "{worker_id}" outlived the okstra processes that were killed, '
                f"and still runs as pid {stray.pid}; end it or let it finish"
            )


def _stray(layout: RunLayout, worker_id: str) -> Process | None:
    text = files.read_tail(layout.root / layout.worker(worker_id).status, 64 * 1024)
    try:
        sidecar = StatusSidecar.model_validate_json(text)
    except ValidationError:
        return None
    if sidecar.stage == "exited" or not sidecar.pid or not sidecar.process_start:
        return None
    process = Process(sidecar.pid, sidecar.process_start)
    return (
        process
        if process_table().find(process.pid) == process and not is_gone(process.pid)
        else None
    )
