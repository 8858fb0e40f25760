"""The fold: how each event changes the state of a run, and of its workflow."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from pathlib import PurePath
from typing import Any

from okstra.contracts import events as ev
from okstra.contracts.base import OPEN_STATUSES, USAGE_LIMITS, Reason, RunStatus, Status
from okstra.contracts.batch import Route
from okstra.contracts.jobs import Budget
from okstra.contracts.rows import AttemptSpan, Usage, WorkflowResult
from okstra.journal import conversations
from okstra.journal.state import (
    BatchState,
    Charge,
    Hold,
    JobState,
    OnFinishState,
    Pause,
    RecordedStep,
    RunState,
    Session,
    WorkflowState,
)

CANCELLED_MESSAGE = "cancelled on request"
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


def apply(state: RunState, event: ev.Event) -> None:
    """Apply an event that `transitions.is_allowed` accepts.

    The state is changed in place, because a copy for each event would take quadratic time.
    """
    state.seq = event.seq
    if job := state.jobs.get(event.worker_id or ""):
        job.cached_page = None
    if handler := _RUN_HANDLERS.get(type(event)):
        handler(state, event)
    if state.workflow and (on_workflow := _WORKFLOW_HANDLERS.get(type(event))):
        on_workflow(state.workflow, event)


def _add_job(state: RunState, job: JobState) -> None:
    job.position = len(state.jobs)
    state.jobs[job.id] = job
    if job.plan.group:
        state.groups.setdefault(job.plan.group, []).append(job)
        state.open_members[job.plan.group] += 1
    state.counts[job.status] += 1
    state.tally.enter(job)
    if job.batch:
        job.batch.jobs.append(job)
        job.batch.rounds.setdefault(job.plan.round, []).append(job)
        job.batch.counts[job.status] += 1


def _set_status(
    state: RunState,
    job: JobState,
    status: Status,
    reason: Reason | None = None,
    message: str | None = None,
    hold: Hold | None = None,
) -> None:
    if job.batch and (hold or job.hold):
        job.batch.held_errors += bool(hold and status is Status.ERROR)
        job.batch.held_errors -= bool(job.hold and job.status is Status.ERROR)
        job.hold = hold
    for counts in (state.counts, job.batch.counts) if job.batch else (state.counts,):
        counts[job.status] -= 1
        counts[status] += 1
    if group := job.plan.group:
        state.open_members[group] += (status in OPEN_STATUSES) - job.is_open
    state.tally.leave(job)
    job.status, job.reason, job.message, job.cached_page = status, reason, message, None
    state.tally.enter(job)
    if not job.is_open:
        job.cancel_requested = False
        state.closed.append(job)
    if job.batch and not job.batch.rounds_in_flight:
        _track(state, job.batch)


def _track(state: RunState, batch: BatchState) -> None:
    if batch.rounds_in_flight or batch.is_open:
        state.unfinished_batches[batch.number] = batch
    else:
        state.unfinished_batches.pop(batch.number, None)


def _cancel(state: RunState, job: JobState, at: datetime) -> None:
    _set_status(state, job, Status.CANCELLED, Reason.CANCELLED, CANCELLED_MESSAGE)
    job.ended_at = at


def _begin_attempt(state: RunState, job: JobState, attempt: int, at: datetime) -> None:
    _set_status(state, job, Status.IN_PROGRESS)
    job.attempt, job.started_at, job.started_seq = attempt, at, state.seq
    job.ended_at = job.exit_code = None
    job.degraded = False


def _open_charge(state: RunState, job: JobState, model: str | None, at: datetime) -> None:
    """The charge starts with no usage, which stays true if the supervisor is killed."""
    charge = Charge(job.id, job.attempt, state.seq, at, job.provider, model, job.definition)
    state.charges[job.id, job.attempt] = charge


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
        _add_job(state, job := JobState(planned, batch))
        state.awaits_report |= planned.expects is not None and state.workflow is None
        if planned.step and state.workflow:
            state.workflow.jobs[planned.step.id] = job
            job.generation = state.workflow.generation
            _follow_moves(state, job)
    _track(state, batch)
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
        _cancel(state, speaker, at)


def _supervisor_started(state: RunState, event: ev.SupervisorStarted) -> None:
    state.supervisor_pid, state.message, state.attach_command = event.pid, None, None
    state.logged_out.clear()
    state.pauses.clear()
    state.lowered = None
    state.waits.clear()
    _expect_an_ending(state)
    state.supervisor_is_stopping = False
    for job in state.jobs.values():
        if job.conversation:  # A resume may have queued an earlier turn again, which goes first.
            job.conversation.speaker = None
        if job.batch and job.status is Status.IN_PROGRESS:  # Its last supervisor was killed.
            if job.cancel_requested:
                _cancel(state, job, event.ts)
            else:
                _set_status(state, job, Status.QUEUED, Reason.INTERRUPTED)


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
    state.on_finish = OnFinishState(is_due=False)


def _on_finish_ended(state: RunState, event: ev.OnFinishEnded) -> None:
    if state.on_finish:
        state.on_finish.fault = event.message


def _expect_an_ending(state: RunState) -> None:
    if state.on_finish:
        state.on_finish.is_due = True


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
        _set_status(state, job, Status.QUEUED)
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
    _expect_an_ending(state)
    state.awaits_report &= event.worker_ids is not None
    if event.worker_ids is None and state.workflow and state.has_open_workflow:
        state.workflow.outcome = RunStatus.CANCELLED
    for worker_id in state.jobs if event.worker_ids is None else event.worker_ids:
        job = state.jobs[worker_id]
        if job.batch and job.status is Status.IN_PROGRESS:
            job.cancel_requested = True  # It counts as cancelled once its processes are gone.
        elif job.is_open:
            _cancel(state, job, event.ts)


def _workflow_started(state: RunState, event: ev.WorkflowStarted) -> None:
    state.workflow, state.budget = WorkflowState(event.inquiry), event.inquiry.budget
    state.awaits_dispatch = False


def _workflow_reopened(state: RunState, event: ev.WorkflowReopened) -> None:
    state.cancelled = False


def _round_started(state: RunState, event: ev.RoundStarted) -> None:
    batch = state.batches[event.batch - 1]
    batch.has_begun = True
    batch.rounds_in_flight.add(event.round)
    _track(state, batch)


def _progress(state: RunState, event: ev.Progress) -> None:
    if event.batch and event.panes is not None:
        batch = state.batches[event.batch - 1]
        batch.rounds_in_flight.discard(event.round)
        _track(state, batch)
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


def _hold_behind(state: RunState, job: JobState, reason: Reason | None) -> Hold | None:
    """The usage limit that is the cause, if a job ends for this reason."""
    if reason in USAGE_LIMITS:
        return state.holds.get(job.route) if job.route else None
    if reason is Reason.DEPENDENCY_FAILED and state.was_held:
        holds = (one.hold for name in job.plan.depends_on for one in reversed(state.named(name)))
        return next(filter(None, holds), None)
    return None


def _budget_blind(state: RunState, event: ev.BudgetBlind) -> None:
    state.blind_spots.add(event.message)


def _concurrency_lowered(state: RunState, event: ev.ConcurrencyLowered) -> None:
    state.lowered = event


def _jobs_waiting(state: RunState, event: ev.JobsWaiting) -> None:
    if event.message:
        state.waits[event.provider, event.folder] = event.message
    else:
        state.waits.pop((event.provider, event.folder), None)


def _attempt_started(state: RunState, event: ev.AttemptStarted) -> None:
    _begin_attempt(state, job := state.jobs[event.worker_id], event.attempt, event.ts)
    conversations.take_turn(job)
    if job.plan.provider:
        _open_charge(state, job, event.model, event.ts)
    if event.base and job.plan.isolation:
        isolation = job.plan.isolation.model_copy(update={"base": event.base})
        job.plan = replace(job.plan, isolation=isolation)
    # The span starts as interrupted, which stays true if the supervisor is killed.
    if job.plan.step:
        status, reason = Status.CANCELLED, Reason.INTERRUPTED
        job.spans.append(
            AttemptSpan(attempt=event.attempt, started_at=event.ts, status=status, reason=reason)
        )


def _attempt_session(state: RunState, event: ev.AttemptSession) -> None:
    job = state.jobs[event.worker_id]
    session = state.jobs[event.session_of].session if event.session_of else None
    job.session = session or Session(job.provider, event.session_id, event.folder)
    job.session.id = job.session_id = event.session_id
    job.is_in_session = event.has_prompt


def _backend_degraded(state: RunState, event: ev.BackendDegraded) -> None:
    state.jobs[event.worker_id].degraded = True


def _shared(usage: Usage) -> Usage:
    """Commands that took equally long share one `Usage`, which is larger than a job's state."""
    duration_only = _usage_of_command(usage.duration_ms)
    return duration_only if vars(usage) == vars(duration_only) else usage


@lru_cache(maxsize=4096)
def _usage_of_command(duration_ms: int | None) -> Usage:
    return Usage(duration_ms=duration_ms)


def _attempt_ended(state: RunState, event: ev.AttemptEnded) -> None:
    job = state.jobs[event.worker_id]
    job.ended_at, job.exit_code, job.audit = event.ts, event.exit_code, event.audit
    for span in job.spans[-1:]:
        span.ended_at, span.status, span.reason = event.ts, event.status, event.reason
    job.session_id = event.session_id or job.session_id
    job.usage = Usage.total([job.usage, event.usage]) if job.usage else _shared(event.usage)
    state.tally.add_usage(event.usage)
    if event.audit and event.audit.unattributed:
        state.tally.has_unattributed = True
    if job.plan.provider and job.batch and (charge := state.charges.get((job.id, job.attempt))):
        charge.seq, charge.ended_at, charge.usage = event.seq, event.ts, event.usage
        charge.model, charge.is_saved = charge.model or event.model, False
    job.retries_spent += event.next == "retry"
    if session := job.session:
        session.usage = event.session_usage or session.usage
        if event.usage.total_tokens:
            session.has_unreported_usage = event.usage_is_unreported
        session.has_ended |= event.ends_session
        # A session that is gone says nothing of the work, so what went wrong before still holds.
        job.setback = job.setback if event.next == "restart" else event if event.reason else None
    state.spent.add(event.usage)
    if job.batch:
        job.batch.spent.add(event.usage)
    if route := job.route:
        if event.reason is Reason.AUTH:
            state.logged_out.add(route.provider)
        elif event.status is Status.COMPLETED and not state.paused_until(route, event.ts):
            state.pauses.pop(route, None)
    if event.next and job.cancel_requested:
        _cancel(state, job, event.ts)
    else:
        status = Status.QUEUED if event.next else event.status
        hold = None if event.next else _hold_behind(state, job, event.reason)
        _set_status(state, job, status, event.reason, event.message, hold)


def _folder_changed(state: RunState, event: ev.FolderChanged) -> None:
    batch = state.batches[event.batch - 1]
    paths = (str(PurePath(event.folder, path)) for path in event.paths)
    batch.unattributed = list(dict.fromkeys([*batch.unattributed, *paths]))
    state.tally.has_unattributed = True


def _job_rerouted(state: RunState, event: ev.JobRerouted) -> None:
    state.jobs[event.worker_id].fallbacks_taken += 1


def _job_closed(state: RunState, event: ev.JobClosed) -> None:
    job = state.jobs[event.worker_id]
    hold = _hold_behind(state, job, event.reason)
    _set_status(state, job, event.status, event.reason, event.message, hold)
    job.ended_at = event.ts


def _worker_registered(state: RunState, event: ev.WorkerRegistered) -> None:
    if event.worker_id not in state.jobs:
        _add_job(state, JobState(event.job, batch=None))
    job = state.jobs[event.worker_id]
    job.plan, job.lead_prompt_path = event.job, event.prompt_path
    job.earlier_result = event.earlier_result
    _expect_an_ending(state)
    _begin_attempt(state, job, job.attempt + 1, event.ts)
    _open_charge(state, job, job.plan.model, event.ts)
    state.cancelled = state.awaits_dispatch = False


def _session_observed(state: RunState, event: ev.SessionObserved) -> None:
    if event.session_id not in state.lead_sessions:
        state.lead_sessions.append(event.session_id)


def _usage_observed(state: RunState, event: ev.UsageObserved) -> None:
    if event.worker_id is None:
        state.lead_usage = event.usage
    else:
        state.jobs[event.worker_id].usage = event.usage
        state.tally.amounts.clear()  # This replaces the job's usage, so the sums start over.
        for job in state.jobs.values():
            if job.usage:
                state.tally.add_usage(job.usage)
        # It is the total of all the worker's attempts, so it always replaces the first one's.
        charge = state.charges[event.worker_id, 1]
        charge.seq, charge.usage, charge.is_saved = event.seq, event.usage, False


_RUN_HANDLERS: dict[type[ev.Event], Callable[[RunState, Any], None]] = {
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
    ev.BudgetBlind: _budget_blind,
    ev.ConcurrencyLowered: _concurrency_lowered,
    ev.JobsWaiting: _jobs_waiting,
    ev.AttemptStarted: _attempt_started,
    ev.AttemptSession: _attempt_session,
    ev.BackendDegraded: _backend_degraded,
    ev.AttemptEnded: _attempt_ended,
    ev.FolderChanged: _folder_changed,
    ev.JobRerouted: _job_rerouted,
    ev.JobClosed: _job_closed,
    ev.SessionObserved: _session_observed,
    ev.UsageObserved: _usage_observed,
    ev.WorkerRegistered: _worker_registered,
}


def _step_recorded(workflow: WorkflowState, event: ev.StepRecorded | ev.EffectEnded) -> None:
    workflow.facts[event.step.id] = RecordedStep(event.step, event.value, workflow.generation)
    workflow.unfinished_effects.pop(event.step.id, None)


def _effect_started(workflow: WorkflowState, event: ev.EffectStarted) -> None:
    intent = RecordedStep(event.step, event.key, workflow.generation)
    workflow.unfinished_effects[event.step.id] = intent


def _workflow_ended(workflow: WorkflowState, event: ev.WorkflowEnded) -> None:
    workflow.outcome, workflow.message = event.status, event.message
    workflow.upshot, workflow.report_digest = event.upshot, event.report_digest


def _reset_workflow(workflow: WorkflowState, event: ev.WorkflowReopened) -> None:
    workflow.outcome = workflow.message = None
    workflow.upshot = WorkflowResult()
    if event.keeps_steps:
        return
    workflow.generation += 1
    workflow.retry_failed = event.retry_failed
    workflow.retries += event.retry_failed
    workflow.checkpoints.clear()
    if workflow.revised_goal:
        _goal_accepted(workflow, workflow.revised_goal)


def _goal_accepted(workflow: WorkflowState, event: ev.GoalAccepted | ev.GoalRevised) -> None:
    workflow.goal, workflow.goal_fingerprint = event.goal, event.fingerprint
    workflow.revised_goal = None


def _goal_revised(workflow: WorkflowState, event: ev.GoalRevised) -> None:
    workflow.revised_goal = event


def _goal_revision_refused(workflow: WorkflowState, event: ev.GoalRevisionRefused) -> None:
    workflow.refused_goal_editors.append(event.worker_id or "")


def _clarification_answered(workflow: WorkflowState, event: ev.ClarificationAnswered) -> None:
    workflow.answers.setdefault(workflow.generation, {})[event.clarification_id] = event.text
    asked = workflow.upshot.open_questions or []
    still_open = [question for question in asked if question != event.clarification_id]
    workflow.upshot = workflow.upshot.model_copy(update={"open_questions": still_open})


_WORKFLOW_HANDLERS: dict[type[ev.Event], Callable[[WorkflowState, Any], None]] = {
    ev.StepRecorded: _step_recorded,
    ev.EffectStarted: _effect_started,
    ev.EffectEnded: _step_recorded,
    ev.WorkflowEnded: _workflow_ended,
    ev.WorkflowReopened: _reset_workflow,
    ev.GoalAccepted: _goal_accepted,
    ev.GoalRevised: _goal_revised,
    ev.GoalRevisionRefused: _goal_revision_refused,
    ev.ClarificationAnswered: _clarification_answered,
}
