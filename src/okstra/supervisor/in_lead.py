"""Recording the work that a lead agent does itself: its own workers, and its checkpoints.

okstra does not run these workers. It only keeps their rows.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.contracts.batch import PlannedJob
from okstra.contracts.fields import EXPECTED_NAME, is_worker_id
from okstra.contracts.records import ErrorRecord
from okstra.contracts.rows import WorkerRow
from okstra.journal.checkpoints import checkpoint
from okstra.journal.file import Journal
from okstra.journal.layout import stored_path
from okstra.journal.project import run_of_file
from okstra.journal.projection import publish_current, worker_row
from okstra.journal.selection import select_worker
from okstra.journal.state import JobState, RunState
from okstra.observe.liveness import heartbeat_line
from okstra.observe.results import has_own_result, result_fingerprint, result_of
from okstra.util import clock, files
from okstra.util.errors import BadInput
from okstra.util.text import one_line, quoted

_REASON_BY_STATUS = {
    Status.ERROR: Reason.PROVIDER_ERROR,
    Status.TIMEOUT: Reason.DEADLINE,
    Status.CANCELLED: Reason.CANCELLED,
    Status.NOT_RUN: Reason.DID_NOT_LAUNCH,
}


def check_worker_id(worker_id: str) -> None:
    if not is_worker_id(worker_id):
        raise BadInput(f"--worker: found {quoted(worker_id)}, expected {EXPECTED_NAME}")


def start(
    journal: Journal,
    worker_id: str,
    *,
    role: str | None,
    model: str | None,
    duty_id: str | None,
    prompt_path: str | None,
    result_path: str | None,
) -> WorkerRow:
    """Register the worker. Starting it again begins a new attempt, with the same files."""
    layout = journal.layout

    def stored(path: str | None) -> str | None:
        return path and stored_path(layout.root, Path(os.path.normpath(layout.root / path)))

    with journal.locked() as state:
        if state.created_at is None:
            journal.append([ev.RunCreated(run_id=layout.run_id)])
        is_taken = worker_id in state.jobs or worker_id in state.groups
        earlier = _own_job(state, worker_id) if is_taken else None
        given: dict[str, Any] = {
            "role": role,
            "model": model,
            "duty_id": duty_id,
            "result_path": stored(result_path),
        }
        plan = earlier.plan if earlier else PlannedJob(worker_id=worker_id, role=worker_id)
        plan = replace(plan, **{key: value for key, value in given.items() if value})
        if plan.result_path:
            _refuse_shared_result(state, plan)
            (layout.root / plan.result_path).parent.mkdir(parents=True, exist_ok=True)
        prompt = stored(prompt_path) or (earlier.lead_prompt_path if earlier else None)
        _audit(journal, worker_id, "started")
        registered = ev.WorkerRegistered(worker_id=worker_id, job=plan, prompt_path=prompt)
        if earlier:  # The times alone cannot tell a result from just before this start.
            registered.earlier_result = result_fingerprint(layout, plan)
        journal.append([registered])
    return _published_row(journal, worker_id)


def heartbeat(journal: Journal, worker_id: str, step: str) -> WorkerRow:
    with journal.locked() as state:
        _refuse_unless_running(_own_job(state, worker_id))
        _audit(journal, worker_id, one_line(step))
        journal.append([ev.WorkerHeartbeat(worker_id=worker_id, step=one_line(step))])
    return _published_row(journal, worker_id)


def finish(journal: Journal, worker_id: str, status: Status, message: str | None) -> WorkerRow:
    """A worker is completed only with a result, whatever the lead says."""
    layout = journal.layout
    journal.read()
    job = _own_job(journal.state, worker_id)
    result, has_result = result_of(layout, job.plan), has_own_result(layout, job)
    if has_result and status is Status.COMPLETED:
        files.sync(result)  # Ahead of the lock, since a large one takes a while.
    with journal.locked() as state:
        job = _own_job(state, worker_id)
        if job.status is status:
            return _row(journal, worker_id)
        _refuse_unless_running(job)
        closed = ev.JobClosed(
            worker_id=worker_id, status=status, reason=_REASON_BY_STATUS.get(status)
        )
        closed.message = one_line(message, 500) if message else None
        if status is Status.COMPLETED and not has_result:
            closed.status, closed.reason = Status.ERROR, Reason.RESULT_MISSING
            name = stored_path(layout.root, result)
            closed.message = f"{name} is missing, empty, or older than this attempt"
        if closed.reason:
            closed.level, closed.message = "error", closed.message or f"the lead reported {status}"
            record = ErrorRecord(
                ts=clock.now(),
                run_id=layout.run_id,
                source="lead-observed",
                worker_id=worker_id,
                error_type="attempt-failed",
                reason=closed.reason,
                message=closed.message,
                attempt=job.attempt,
            )
            files.append_line(layout.errors_log, record.model_dump_json().encode())
        _audit(journal, worker_id, f"ended: {closed.reason or closed.status}")
        journal.append([closed])
    return _published_row(journal, worker_id)


def _own_job(state: RunState, worker_id: str) -> JobState:
    job = select_worker(state, worker_id)
    if job.batch:
        raise BadInput(f'worker "{worker_id}" is a dispatched job, so its supervisor keeps its row')
    return job


def _refuse_unless_running(job: JobState) -> None:
    if not job.is_open:
        raise BadInput(
            f'worker "{job.id}" has ended as {job.status}; `okstra worker start` starts it again'
        )


def _refuse_shared_result(state: RunState, plan: PlannedJob) -> None:
    for other in state.jobs.values():
        if other.plan.result_path == plan.result_path and other.id != plan.worker_id:
            raise BadInput(f'worker "{other.id}" also writes {plan.result_path}; give each its own')


def _audit(journal: Journal, worker_id: str, step: str) -> None:
    path = journal.layout.root / journal.layout.worker(worker_id).audit
    files.append_line(path, heartbeat_line(step, clock.now()).encode())


def _published_row(journal: Journal, worker_id: str) -> WorkerRow:
    journal.sync()
    publish_current(journal)
    return _row(journal, worker_id)


def _row(journal: Journal, worker_id: str) -> WorkerRow:
    layout, state = journal.layout, journal.state
    return worker_row(
        layout, state, state.jobs[worker_id], owned=False, now=clock.now(), absolute=True
    )


def checkpoint_beside(path: Path, *phases: str) -> None:
    """Journal `phases` in the run that `path` belongs to, unless a workflow leads that run."""
    if layout := run_of_file(path):
        with Journal(layout) as journal:
            journal.read()
            if journal.state.workflow is None:
                journal.append(map(checkpoint, phases))
                journal.sync()
                publish_current(journal)
