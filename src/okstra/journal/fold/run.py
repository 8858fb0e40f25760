"""How the events about a whole run change its state: batches, supervisors, resumes and limits."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import PurePath
from typing import Any

from okstra.contracts import events as ev
from okstra.contracts.base import OPEN_STATUSES, Reason, RunStatus, Status
from okstra.contracts.batch import Route
from okstra.contracts.jobs import Budget
from okstra.journal import conversations
from okstra.journal.fold.jobs import add_job, cancel_job, expect_an_ending, set_status, track_batch
from okstra.journal.state import (
    BatchState,
    Hold,
    JobState,
    OnFinishState,
    Pause,
    RunState,
    WorkflowState,
)

_OWN_FAULTS = frozenset(
    {
        Reason.EXIT_NONZERO,
        Reason.PROVIDER_ERROR,
        Reason.RESULT_MISSING,
        Reason.RESULT_INVALID,
        Reason.LOG_LIMIT,
        Reason.WRITE_VIOLATION,
    }
)
"""A job that has failed in one of these ways was not just cut off, so a resume starts afresh."""


def _run_created(state: RunState, event: ev.RunCreated) -> None:
    state.created_at = event.ts


def _prompts_written(state: RunState, event: ev.PromptsWritten) -> None:
    # While other jobs are open, `wait` must go on waiting for those, so nothing changes.
    if state.workflow is None and not any(map(state.counts.get, OPEN_STATUSES)):
        state.awaits_dispatch, state.prepared_jobs, state.cancelled = True, event.jobs_path, False


def _batch_submitted(state: RunState, event: ev.BatchSubmitted) -> None:
    state.pause_requested = state.is_paused
    batch = BatchState(len(state.batches) + 1, event.batch, event.request_id)
    state.batches.append(batch)
    state.limits.update(event.batch.limits)
    state.cancelled = state.awaits_dispatch = False
    state.logged_out.clear()  # Whoever dispatches again may have logged in since.
    if state.holds and not any(planned.step for planned in event.batch.jobs):
        # They may have added credit too. A limit with a known end stands.
        state.holds = {route: hold for route, hold in state.holds.items() if hold.until}
    for planned in event.batch.jobs:
        add_job(state, job := JobState(planned, batch))
        state.awaits_report |= planned.expects is not None and state.workflow is None
        if planned.step and state.workflow:
            state.workflow.jobs[planned.step.id] = job
            job.generation = state.workflow.generation
            _follow_moves(state, job)
    track_batch(state, batch)
    for job in batch.jobs:
        if job.plan.continues:
            _follow_up_added(state, job, event.ts)


def _follow_up_added(state: RunState, job: JobState, at: datetime) -> None:
    job.generation = state.workflow.generation if state.workflow else 0
    speaker = conversations.join(state, job).speaker
    if not (job.plan.interrupts and speaker and speaker.is_open):
        return
    if not speaker.plan.step:  # A workflow reads the end of its own job, whatever follows it.
        speaker.successor = job
    if speaker.status is Status.IN_PROGRESS:
        speaker.cancel_requested = True
    else:
        cancel_job(state, speaker, at)


def _supervisor_started(state: RunState, event: ev.SupervisorStarted) -> None:
    state.supervisor_pid, state.message, state.attach_command = event.pid, None, None
    state.logged_out.clear()
    state.pauses.clear()
    state.lowered = None
    state.waits.clear()
    expect_an_ending(state)
    state.supervisor_is_stopping = False
    for job in state.jobs.values():
        if job.conversation:  # A resume may have queued an earlier turn again, which goes first.
            job.conversation.speaker = None
        if job.batch and job.status is Status.IN_PROGRESS:  # Its last supervisor was killed.
            if job.cancel_requested:
                cancel_job(state, job, event.ts)
            else:
                set_status(state, job, Status.QUEUED, Reason.INTERRUPTED)


def _supervisor_stopping(state: RunState, event: ev.SupervisorStopping) -> None:
    state.supervisor_is_stopping = True


def _supervisor_ended(state: RunState, event: ev.SupervisorEnded) -> None:
    state.supervisor_pid, state.message, state.attach_command = None, event.message, None
    state.supervisor_is_stopping = False
    state.waits.clear()


def _run_paused(state: RunState, event: ev.RunPaused | ev.RunUnpaused) -> None:
    state.pause_requested = isinstance(event, ev.RunPaused)


def _on_finish_set(state: RunState, event: ev.OnFinishSet) -> None:
    state.on_finish = OnFinishState()


def _on_finish_started(state: RunState, event: ev.OnFinishStarted) -> None:
    state.on_finish = OnFinishState(is_due=False, started_seq=event.seq)


def _on_finish_ended(state: RunState, event: ev.OnFinishEnded) -> None:
    if state.on_finish:
        state.on_finish.fault = event.message


def _run_resumed(state: RunState, event: ev.RunResumed) -> None:
    amounts = state.budget.model_dump() | event.budget.model_dump(exclude_none=True)
    state.budget = Budget(**amounts)
    state.resumes += 1
    state.logged_out.clear()
    # A workflow queues its own jobs again with this event too, and that must lift no limit.
    if not any(state.jobs[worker_id].plan.step for worker_id in event.requeued):
        state.holds = _awaited_holds(state, event.ts) if event.when_ready else {}
    for worker_id in event.requeued:
        job = state.jobs[worker_id]
        if job.reason is not Reason.BUDGET:
            job.retries_spent = job.fallbacks_taken = 0
        if job.reason in _OWN_FAULTS:
            job.session, job.setback, job.is_in_session = None, None, False
        set_status(state, job, Status.QUEUED)
        job.ended_at = None
        job.generation = state.workflow.generation if state.workflow else 0
        state.cancelled = state.awaits_dispatch = False
        if job.plan.step:
            _follow_moves(state, job)


def _awaited_holds(state: RunState, now: datetime) -> dict[Route, Hold]:
    """The limits that have yet to lift. Pauses are among them, as a new supervisor drops those."""
    ends = {route: pause.until for route, pause in state.pauses.items()}
    ends |= {route: hold.until for route, hold in state.holds.items() if hold.until}
    return {
        route: Hold(route, Reason.RATE_LIMITED, until, is_awaited=True)
        for route, until in ends.items()
        if until > now
    }


def _jobs_moved(state: RunState, event: ev.JobsMoved) -> None:
    routes = set(map(Route.parse, event.routes))
    # What went to one of these routes by an earlier move goes on from there.
    routes |= {old for old, earlier in state.moves.items() if _target_of(earlier) in routes}
    state.moves |= dict.fromkeys(routes, event)
    for job in map(state.jobs.__getitem__, event.worker_ids):
        if job.is_open:
            _move(job, event)
    state.resumes += 1  # So that a scheduler looks at its jobs anew.


def _target_of(move: ev.JobsMoved) -> Route:
    return Route(move.to.provider, move.to.model)


def _follow_moves(state: RunState, job: JobState) -> None:
    if state.moves and job.route and (move := state.moves.get(job.route)):
        _move(job, move)


def _move(job: JobState, move: ev.JobsMoved) -> None:
    target, current = _target_of(move), job.route
    if current is None or job.batch is None:
        return
    # A job that stays on its provider takes the definition too, which may have been corrected.
    if move.definition and job.batch.plan.providers.get(target.provider) != move.definition:
        providers = job.batch.plan.providers | {target.provider: move.definition}
        job.batch.plan = job.batch.plan.model_copy(update={"providers": providers})
    if current == target:
        return
    fallback = [route for route in job.plan.fallback if Route.parse(route) != target]
    args = job.plan.args if job.plan.provider == target.provider else None  # They suit one CLI.
    job.plan = replace(job.plan, **target._asdict(), fallback=fallback, args=args)
    if (limit := job.plan.shell_limit) and (move.has_sandbox or not job.plan.sandbox):
        providers_with_shell = list(dict.fromkeys([*limit.providers, target.provider]))
        job.plan.shell_limit = limit.model_copy(update={"providers": providers_with_shell})
    job.moved_from += (current,)
    job.fallbacks_taken, job.session_id, job.cached_page = 0, None, None


def _cancel_requested(state: RunState, event: ev.CancelRequested) -> None:
    state.cancelled |= event.worker_ids is None
    state.pause_requested &= event.worker_ids is not None
    expect_an_ending(state)
    state.awaits_report &= event.worker_ids is not None
    if event.worker_ids is None and state.workflow and state.has_open_workflow:
        state.workflow.outcome = RunStatus.CANCELLED
    for worker_id in state.jobs if event.worker_ids is None else event.worker_ids:
        job = state.jobs[worker_id]
        if job.batch and job.status is Status.IN_PROGRESS:
            job.cancel_requested = True  # It counts as cancelled once its processes are gone.
        elif job.is_open:
            cancel_job(state, job, event.ts)


def _workflow_started(state: RunState, event: ev.WorkflowStarted) -> None:
    state.workflow, state.budget = WorkflowState(event.inquiry), event.inquiry.budget
    state.awaits_dispatch = False


def _workflow_reopened(state: RunState, event: ev.WorkflowReopened) -> None:
    state.cancelled = False


def _round_started(state: RunState, event: ev.RoundStarted) -> None:
    batch = state.batches[event.batch - 1]
    batch.has_begun = True
    batch.rounds_in_flight.add(event.round)
    track_batch(state, batch)


def _progress(state: RunState, event: ev.Progress) -> None:
    if event.batch and event.panes is not None:
        batch = state.batches[event.batch - 1]
        batch.rounds_in_flight.discard(event.round)
        track_batch(state, batch)
    elif state.workflow:
        state.workflow.checkpoints.add(event.message)
    elif event.phase == "complete":
        state.awaits_report = state.awaits_dispatch = False


def _session_opened(state: RunState, event: ev.SessionOpened) -> None:
    state.attach_command = event.attach_command


def _panes_kept(state: RunState, event: ev.PanesKept) -> None:
    state.close_panes_command = event.close_command


def _provider_paused(state: RunState, event: ev.ProviderPaused) -> None:
    pause = state.pauses.setdefault(Route(event.provider, event.model), Pause(until=event.ts))
    # Jobs that hit one limit together share one pause.
    pause.count += pause.until <= event.ts
    pause.total_seconds += max(0, (event.until - max(pause.until, event.ts)).total_seconds())
    pause.until = max(pause.until, event.until)


def _provider_held(state: RunState, event: ev.ProviderHeld) -> None:
    route, batch = Route(event.provider, event.model), state.jobs[event.met_by].batch
    patience = batch.plan.max_pause_seconds if batch else 0
    state.holds[route] = Hold(route, event.reason, event.until, event.seq, patience)
    state.was_held = True


def _jobs_warning(state: RunState, event: ev.JobsWarning) -> None:
    state.warnings[event.message] = None


def _budget_blind(state: RunState, event: ev.BudgetBlind) -> None:
    state.blind_spots.add(event.message)


def _concurrency_lowered(state: RunState, event: ev.ConcurrencyLowered) -> None:
    state.lowered = event


def _jobs_waiting(state: RunState, event: ev.JobsWaiting) -> None:
    if event.message:
        state.waits[event.provider, event.folder] = event.message
    else:
        state.waits.pop((event.provider, event.folder), None)


def _folder_changed(state: RunState, event: ev.FolderChanged) -> None:
    batch = state.batches[event.batch - 1]
    paths = (str(PurePath(event.folder, path)) for path in event.paths)
    batch.unattributed = list(dict.fromkeys([*batch.unattributed, *paths]))
    state.tally.has_unattributed = True


def _session_observed(state: RunState, event: ev.SessionObserved) -> None:
    if event.session_id not in state.lead_sessions:
        state.lead_sessions.append(event.session_id)


HANDLERS: dict[type[ev.Event], Callable[[RunState, Any], None]] = {
    ev.RunCreated: _run_created,
    ev.PromptsWritten: _prompts_written,
    ev.BatchSubmitted: _batch_submitted,
    ev.SupervisorStarted: _supervisor_started,
    ev.SupervisorStopping: _supervisor_stopping,
    ev.SupervisorEnded: _supervisor_ended,
    ev.RunResumed: _run_resumed,
    ev.RunPaused: _run_paused,
    ev.RunUnpaused: _run_paused,
    ev.OnFinishSet: _on_finish_set,
    ev.OnFinishStarted: _on_finish_started,
    ev.OnFinishEnded: _on_finish_ended,
    ev.JobsMoved: _jobs_moved,
    ev.CancelRequested: _cancel_requested,
    ev.WorkflowStarted: _workflow_started,
    ev.WorkflowReopened: _workflow_reopened,
    ev.RoundStarted: _round_started,
    ev.Progress: _progress,
    ev.SessionOpened: _session_opened,
    ev.PanesKept: _panes_kept,
    ev.ProviderPaused: _provider_paused,
    ev.ProviderHeld: _provider_held,
    ev.JobsWarning: _jobs_warning,
    ev.BudgetBlind: _budget_blind,
    ev.ConcurrencyLowered: _concurrency_lowered,
    ev.JobsWaiting: _jobs_waiting,
    ev.FolderChanged: _folder_changed,
    ev.SessionObserved: _session_observed,
}
