"""The conditions under which each event may be appended to a journal.

Several processes write to one journal, so an event may be out of date by the time that its writer
holds the lock. For example, a job may be cancelled just before its attempt starts.
"""

from collections.abc import Callable
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any

from okstra.contracts import events as ev
from okstra.contracts.base import OPEN_STATUSES, Status
from okstra.contracts.batch import PlannedJob, Route
from okstra.journal.conversations import is_anothers_turn
from okstra.journal.state import RunState


def is_allowed(state: RunState, event: ev.Event) -> bool:
    """Whether `event` can follow `state`."""
    if (state.created_at is None) != (type(event) is ev.RunCreated):
        return False
    condition = _CONDITIONS.get(type(event))
    return condition is None or condition(state, event)


def may_append(state: RunState, event: ev.Event, now: datetime) -> bool:
    """Whether `event` is allowed, and is no start of a job that was chosen just before a hold.

    Stored journals may have such a start, so a reader asks only `is_allowed`.
    """
    if not is_allowed(state, event):
        return False
    if not (state.holds and isinstance(event, ev.AttemptStarted)):
        return True
    job = state.jobs[event.worker_id]
    return not (job.batch and state.hold_on(job.route, job.batch, now))


def _while(*statuses: Status) -> Callable[[RunState, ev.WorkerEvent], bool]:
    def holds(state: RunState, event: ev.WorkerEvent) -> bool:
        return (job := state.jobs.get(event.worker_id)) is not None and job.status in statuses

    return holds


def _may_submit(state: RunState, event: ev.BatchSubmitted) -> bool:
    jobs = event.batch.jobs
    has_new_ids = not any(planned.worker_id in state.jobs for planned in jobs)
    return has_new_ids and _may_queue(state, jobs) and _continue_known_jobs(state, jobs)


def _continue_known_jobs(state: RunState, jobs: list[PlannedJob]) -> bool:
    """Whether every chain of `continues` ends at a job of the run or of the batch."""
    links = {job.worker_id: job.continues for job in jobs if job.continues}
    if not links:
        return True
    known = {job.worker_id for job in jobs}
    try:
        TopologicalSorter({name: [earlier] for name, earlier in links.items()}).prepare()
    except CycleError:
        return False
    return all(earlier in known or earlier in state.jobs for earlier in links.values())


def _may_requeue(state: RunState, event: ev.RunResumed) -> bool:
    jobs = list(map(state.jobs.get, event.requeued))
    are_unfinished = all(job and job.status is not Status.COMPLETED for job in jobs)
    return are_unfinished and _may_queue(state, [job.plan for job in jobs if job])


def _may_queue(state: RunState, jobs: list[PlannedJob]) -> bool:
    """Refuse the jobs of a workflow's steps once it has ended, as by a cancel a moment ago."""
    return state.has_open_workflow or not any(job.step for job in jobs)


def _names_known_workers(state: RunState, event: ev.CancelRequested | ev.JobsMoved) -> bool:
    return all(worker_id in state.jobs for worker_id in event.worker_ids or ())


def _names_a_known_batch(
    state: RunState, event: ev.RoundStarted | ev.Progress | ev.FolderChanged
) -> bool:
    return event.batch is None or 1 <= event.batch <= len(state.batches)


def _has_a_route_left(state: RunState, event: ev.JobRerouted) -> bool:
    job = state.jobs.get(event.worker_id)
    return job is not None and job.status is Status.QUEUED and job.has_fallback


def _may_start(state: RunState, event: ev.AttemptStarted) -> bool:
    """Refuse an attempt that was made ready for the provider that its job was just moved from."""
    if state.pause_requested:
        return False
    job = state.jobs.get(event.worker_id)
    # Two follow-ups may be chosen at the same moment, and the second must wait for the first.
    if job is None or job.status is not Status.QUEUED or is_anothers_turn(job):
        return False
    if not (job.moved_from and (route := job.route)):
        return True
    return route.provider == event.provider and route.model in (None, event.model)


def _is_a_new_limit(state: RunState, event: ev.ProviderHeld) -> bool:
    """Jobs that were in flight together meet one limit, and only the first of them records it."""
    job, hold = state.jobs.get(event.met_by), state.holds.get(Route(event.provider, event.model))
    return job is not None and (hold is None or hold.seq < job.started_seq)


def _names_a_known_session(state: RunState, event: ev.AttemptSession) -> bool:
    is_known = event.session_of is None or event.session_of in state.jobs
    return is_known and _while(Status.IN_PROGRESS)(state, event)


def _may_register(state: RunState, event: ev.WorkerRegistered) -> bool:
    job = state.jobs.get(event.worker_id)
    return event.job.worker_id == event.worker_id and (job is None or job.batch is None)


def _is_lead_usage(state: RunState, event: ev.UsageObserved) -> bool:
    job = state.jobs.get(event.worker_id or "")
    return event.worker_id is None or (job is not None and job.batch is None)


def _in_open_workflow(state: RunState, _: ev.Event) -> bool:
    return state.has_open_workflow


def _may_revise_goal(state: RunState, _: ev.GoalRevised) -> bool:
    """Allow a revision only while there is no supervisor, so that no worker can be making it."""
    return bool(state.workflow and state.workflow.goal) and state.supervisor_pid is None


_CONDITIONS: dict[type[ev.Event], Callable[[RunState, Any], bool]] = {
    ev.BatchSubmitted: _may_submit,
    ev.RunResumed: _may_requeue,
    ev.RunPaused: lambda state, _: state.needs_supervisor and not state.pause_requested,
    ev.OnFinishStarted: lambda state, _: state.owes_on_finish,
    ev.CancelRequested: _names_known_workers,
    ev.RoundStarted: _names_a_known_batch,
    ev.Progress: _names_a_known_batch,
    ev.FolderChanged: _names_a_known_batch,
    ev.AttemptStarted: _may_start,
    ev.BudgetBlind: lambda state, event: event.message not in state.blind_spots,
    ev.JobsWarning: lambda state, event: event.message not in state.warnings,
    ev.ProviderHeld: _is_a_new_limit,
    ev.JobsMoved: _names_known_workers,
    ev.AttemptSession: _names_a_known_session,
    ev.BackendDegraded: _while(Status.IN_PROGRESS),
    ev.AttemptEnded: _while(Status.IN_PROGRESS),
    ev.JobRerouted: _has_a_route_left,
    ev.JobClosed: _while(*OPEN_STATUSES),
    ev.WorkerRegistered: _may_register,
    ev.WorkerHeartbeat: _while(Status.IN_PROGRESS),
    ev.UsageObserved: _is_lead_usage,
    ev.WorkflowStarted: lambda state, _: state.workflow is None,
    ev.WorkflowReopened: lambda state, _: state.workflow is not None,
    ev.StepRecorded: _in_open_workflow,
    ev.EffectStarted: _in_open_workflow,
    # An effect may finish after the run was cancelled, and must not be repeated then either.
    ev.EffectEnded: lambda state, _: state.workflow is not None,
    ev.ChoiceMade: _in_open_workflow,
    ev.WorkflowEnded: _in_open_workflow,
    ev.GoalAccepted: lambda state, _: state.workflow is not None and state.workflow.goal is None,
    ev.GoalRevised: _may_revise_goal,
    ev.ClarificationAnswered: lambda state, _: state.has_report,
}
