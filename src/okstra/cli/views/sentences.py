"""Wording events, times and costs for a person."""

from datetime import datetime

from pydantic import MISSING

from okstra.contracts import events as ev
from okstra.contracts.base import Status
from okstra.contracts.batch import Route
from okstra.contracts.rows import Snapshot, Usage
from okstra.journal.pauses import limit_text
from okstra.util import text
from okstra.util.text import join_limited, pluralize, printable

_NEXT_STEPS = {
    "retry": "it will be retried",
    "fallback": "it falls back",
    "pause": "it waits for the limit to lift",
    "budget": "it goes on if any of the budget is left",
    "resume": "resume runs it again",
    "room": "it starts again when the system has room",
    "restart": "it starts again in a new session",
}


def event_line(event: ev.Event) -> str:
    """Word an event as `okstra logs` shows it, with its worker's id and its time of day."""
    tag = f"[{event.worker_id or 'okstra'}]"
    sentence = about_worker(event) if isinstance(event, ev.WorkerEvent) else about_run(event)
    return printable(f"{tag} {clock(event.ts)} {sentence}")


def about_run(event: ev.Event) -> str:  # noqa: C901 - a flat case for each event
    match event:
        case ev.RunCreated():
            return f"run {event.run_id} created"
        case ev.PromptsWritten():
            return f"prompts are written; {event.jobs_path} names them"
        case ev.BatchSubmitted():
            jobs = pluralize(len(event.batch.jobs), "job")
            return f"{jobs} queued, {event.batch.concurrency} at a time"
        case ev.SupervisorStarted():
            return f"supervisor started (pid {event.pid})"
        case ev.SupervisorStopping():
            return "stopping; the workers are being ended"
        case ev.SupervisorEnded():
            return f"supervisor ended; the run is {event.status}"
        case ev.RunResumed():
            return (
                f"resumed; {pluralize(len(event.requeued), 'job')} queued again"
                if event.requeued
                else "resumed"
            )
        case ev.RunPaused():
            return "paused; running jobs end, and no more start until `okstra resume`"
        case ev.RunUnpaused():
            return "the pause is lifted"
        case ev.OnFinishEnded():
            return event.message or "--on-finish has run"
        case ev.CancelRequested():
            return f"cancelling {', '.join(event.worker_ids or ['the run'])}"
        case ev.RoundStarted():
            return f"round {event.round} started" + (
                f" (batch {event.batch})" if event.batch > 1 else ""
            )
        case ev.Progress() | ev.ConcurrencyLowered() | ev.BudgetBlind() | ev.MachineWarning():
            return event.message
        case ev.JobsWarning():
            return event.message
        case ev.JobsWaiting():
            return f"the next job {event.message or 'waits no longer'}"
        case ev.WorkflowStarted():
            roster = ", ".join(member.worker_id for member in event.inquiry.roster)
            if called := event.inquiry.function:
                return f"workflow {called.import_path}"
            return event.inquiry.task_type + (f" by {roster}" if roster else "")
        case ev.EffectStarted():
            return f"begun: {event.step.id}"
        case ev.StepRecorded() | ev.EffectEnded():
            return f"recorded: {event.step.id}"
        case ev.WorkflowEnded():
            if event.upshot.is_unfinished:
                return f"the workflow has failed: {event.message}"
            if event.upshot.result is not MISSING:
                return "the workflow has returned"
            return "the report is written" + (f"; {event.message}" if event.message else "")
        case ev.GoalAccepted():
            return f"the goal is frozen ({event.fingerprint[:12]})"
        case ev.GoalRevised():
            return f"the goal is revised ({event.fingerprint[:12]})"
        case ev.GoalRevisionRefused():
            return "it tried to revise the goal, and was refused"
        case ev.ChoiceMade():
            where = f"stage {event.stage}: " if event.stage else ""
            return f"{where}{'' if event.taken else 'no '}{event.choice}: {event.reason}"
        case ev.FolderChanged():
            return f"changed while agents ran, by whom is unknown: {join_limited(event.paths)}"
        case ev.ClarificationAnswered():
            return f"{event.clarification_id} is answered"
        case ev.WorkflowReopened():
            return "the steps are taken again"
        case ev.SessionObserved():
            return f"the lead works in session {event.session_id}"
        case ev.UsageObserved():
            return ", ".join(["usage read from the host's transcripts", *spending(event.usage)])
        case ev.SessionOpened():
            return f"watch the panes with: {event.attach_command}"
        case ev.PanesKept():
            return f"the panes are kept; close them with: {event.close_command}"
        case ev.ProviderPaused():
            route, until = Route(event.provider, event.model), day_and_clock(event.until, event.ts)
            return f"{route} is rate-limited; paused until {until}"
        case ev.ProviderHeld():
            route = Route(event.provider, event.model)
            end = day_and_clock(event.until, event.ts) if event.until else None
            return f"{limit_text(route, event.reason, end)}; nothing more starts on it"
        case ev.JobsMoved():
            return f"what is left moves to {Route(event.to.provider, event.to.model)}"
    return event.event


def about_worker(event: ev.Event) -> str:
    match event:
        case ev.AttemptStarted():
            attempt = f" attempt {event.attempt}" if event.attempt > 1 else ""
            return f"started{attempt}" + (
                f" on {Route(event.provider, event.model)}" if event.provider else ""
            )
        case ev.AttemptEnded(status=Status.COMPLETED):
            took = duration((event.usage.duration_ms or 0) / 1000)
            return ", ".join([f"completed in {took}", *spending(event.usage)])
        case ev.AttemptEnded() | ev.JobClosed():
            why = f" ({event.reason}): {event.message}" if event.reason else ""
            step = event.next if isinstance(event, ev.AttemptEnded) else None
            return f"{event.status}{why}" + (f"; {_NEXT_STEPS[step]}" if step else "")
        case ev.AttemptSession():
            return f"works in session {event.session_id}"
        case ev.BackendDegraded():
            return f"runs as a child process, not in a {event.degraded_from}: {event.message}"
        case ev.JobRerouted():
            return (
                f"{event.fallback_from} is unavailable ({event.reason}); trying {event.fallback_to}"
            )
        case ev.WorkerRegistered():
            return "started inside the lead"
        case ev.WorkerHeartbeat():
            return f"PROGRESS: {event.step}"
    return event.event


def clock(moment: datetime) -> str:
    return moment.astimezone().strftime("%H:%M:%S")


def day_and_clock(moment: datetime, now: datetime) -> str:
    """Format a time of day, with the date unless that is today."""
    day = moment.astimezone().date()
    return clock(moment) if day == now.astimezone().date() else f"{day} {clock(moment)}"


def stopwatch(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02d}:{second:02d}" if hours else f"{minute}:{second:02d}"


def duration(seconds: float) -> str:
    seconds = max(0, seconds)
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    minutes, hours = int(seconds // 60), int(seconds // 3600)
    if hours >= 48:
        return f"{hours // 24}d"
    return f"{hours}h{minutes % 60:02d}m" if hours else f"{minutes}m{int(seconds % 60):02d}s"


def dollars(amount: float | None) -> str:
    return "" if amount is None else text.dollars(amount)


def cost_text(usage: Usage) -> str:
    """The cost, after a tilde if any of it is an estimate."""
    return ("" if usage.estimated_usd is None else "~") + dollars(usage.cost_usd)


def spending(usage: Usage) -> list[str]:
    """Word the tokens and the cost. An unknown amount is left out, and never shown as 0."""
    tokens = "" if usage.total_tokens is None else pluralize(usage.total_tokens, "token")
    cost = dollars(usage.cost_usd)
    if usage.estimated_usd is not None:
        part = "" if usage.estimated_usd == usage.cost_usd else f"{dollars(usage.estimated_usd)} "
        cost = f"{cost_text(usage)} ({part}estimated)"
    return list(filter(None, (tokens, cost)))


def counts_text(snapshot: Snapshot) -> str:
    counts = [f"{count:,} {status}" for status, count in snapshot.counts.items() if count]
    spent = spending(snapshot.usage)
    unpriced = any(
        row.provider and row.ended_at and row.usage.cost_usd is None for row in snapshot.workers
    )
    if snapshot.usage.cost_usd is not None and unpriced:
        spent[-1] += " and more (not every provider reports a cost)"
    return ", ".join(counts + spent)
