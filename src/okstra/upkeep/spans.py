"""Turning a run's events into the spans of a trace: the run, its rounds, and their attempts.

An attribute is an id, a name from a fixed list or a number. Free text, such as a failure's
message, could quote a prompt or a secret, so none of it is ever copied into a span.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, RunStatus, Status, format_time
from okstra.contracts.rows import Usage
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState, RunState
from okstra.providers.families import maker_of
from okstra.providers.registry import is_analyser, provider_of

Attributes = dict[str, str | int | float | None]
"""An attribute that is None is unknown, and is not sent."""

_PROVIDER_NAMES = {
    "amazon": "aws.bedrock",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
"""The makers that the GenAI conventions name otherwise than okstra does."""
_BY_SUPERVISOR = (
    ev.SupervisorStarted,
    ev.SupervisorStopping,
    ev.RoundStarted,
    ev.AttemptStarted,
    ev.AttemptSession,
    ev.AttemptEnded,
)
_LATE_EVENTS = (ev.SessionObserved, ev.UsageObserved, ev.OnFinishStarted, ev.OnFinishEnded)
"""These may be recorded long after a run, and do not make it any longer."""


@dataclass(slots=True)
class TraceSpan:
    """One stretch of a run's time. Its ids follow from the journal, so no export changes them."""

    trace_id: int
    span_id: int
    parent_id: int | None
    name: str
    started_at: datetime
    ended_at: datetime
    attributes: Attributes
    error: str | None = None


class Trace:
    """The spans of one run. Give it each event once the state has it, and get those that ended."""

    def __init__(self, layout: RunLayout) -> None:
        self._layout = layout
        self._run: TraceSpan | None = None
        self._rounds: dict[tuple[int | None, int | None], TraceSpan] = {}
        self._attempts: dict[str, TraceSpan] = {}
        self._supervisor_seen_at: datetime | None = None

    @property
    def id(self) -> str | None:
        return f"{self._run.trace_id:032x}" if self._run else None

    def take(self, event: ev.Event, state: RunState) -> Iterator[TraceSpan]:
        run = self._run = self._run or self._open_run(event)
        match event:
            case ev.SupervisorStarted() | ev.SupervisorEnded():
                yield from self._cut_off(state)
            case ev.RoundStarted():
                yield from self._end_round((event.batch, event.round), event.ts)
                self._rounds[event.batch, event.round] = _round_span(run, event)
            case ev.Progress(panes=int()):
                yield from self._end_round((event.batch, event.round), event.ts)
            case ev.AttemptStarted() | ev.WorkerRegistered():
                yield from self._start_attempt(run, event, state.jobs[event.worker_id])
            case ev.AttemptEnded() if span := self._attempts.pop(event.worker_id, None):
                span.attributes |= _outcome_of(event, is_agent="gen_ai.agent.id" in span.attributes)
                yield _ended(span, event.ts, event.status, event.reason)
            case ev.JobClosed() | ev.CancelRequested():
                yield from self._end_closed_jobs(event, state)
        if isinstance(event, _BY_SUPERVISOR):
            self._supervisor_seen_at = event.ts
        if not isinstance(event, _LATE_EVENTS):
            run.ended_at = max(run.ended_at, event.ts)

    def finish(self, state: RunState, status: RunStatus) -> Iterator[TraceSpan]:
        """End what is left of a run that has no supervisor, and last the run's own span."""
        yield from self._cut_off(state)
        if run := self._run:
            used = Usage.total(job.usage for job in state.jobs.values() if job.usage)
            run.attributes |= {f"okstra.jobs.{name}": n for name, n in state.counts.items() if n}
            # Not under the GenAI names, or a backend that sums those would count each token twice.
            run.attributes |= _cost_of(used) | {"okstra.total_tokens": used.total_tokens}
            run.attributes["okstra.status"] = status.value
            run.error = None if status is RunStatus.COMPLETED else status.value
            yield run

    def _open_run(self, first: ev.Event) -> TraceSpan:
        layout = self._layout
        trace_id = _id_of(16, layout.root, layout.run_id, format_time(first.ts))
        attributes: Attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": layout.task_type,
            "okstra.run.id": layout.run_id,
            "okstra.project": layout.root.name,
        }
        name = f"invoke_workflow {layout.task_type}"
        return TraceSpan(trace_id, _id_of(8, trace_id), None, name, first.ts, first.ts, attributes)

    def _start_attempt(
        self, run: TraceSpan, event: ev.WorkerEvent, job: JobState
    ) -> Iterator[TraceSpan]:
        if earlier := self._attempts.pop(job.id, None):  # The lead has restarted its own worker.
            yield _ended(earlier, event.ts, Status.CANCELLED, Reason.INTERRUPTED)
        parent = self._rounds.get((job.batch.number, job.plan.round), run) if job.batch else run
        self._attempts[job.id] = _attempt_span(parent, event, job)

    def _end_closed_jobs(self, event: ev.Event, state: RunState) -> Iterator[TraceSpan]:
        for name in [event.worker_id] if event.worker_id else list(self._attempts):
            job = state.jobs[name]
            if not job.is_open and (span := self._attempts.pop(name, None)):
                # A supervised attempt is closed in this way only after its supervisor was killed.
                at = self._supervisor_seen_at if job.batch else event.ts
                yield _ended(span, at or event.ts, job.status, job.reason)

    def _end_round(self, key: tuple[int | None, int | None], at: datetime) -> Iterator[TraceSpan]:
        if span := self._rounds.pop(key, None):
            span.ended_at = max(at, span.started_at)
            yield span

    def _cut_off(self, state: RunState) -> Iterator[TraceSpan]:
        """End what a killed supervisor has left open, at the last moment that it was seen alive."""
        if (at := self._supervisor_seen_at) is None:
            return
        supervised = [name for name in self._attempts if state.jobs[name].batch]
        for span in [*map(self._attempts.pop, supervised), *self._rounds.values()]:
            yield _ended(span, at, Status.CANCELLED, Reason.INTERRUPTED)
        self._rounds.clear()


def _id_of(size: int, *parts: object) -> int:
    digest = hashlib.sha256("\0".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:size]) or 1  # An id of 0 is invalid.


def _child(parent: TraceSpan, event: ev.Event, name: str, attributes: Attributes) -> TraceSpan:
    attributes["okstra.run.id"] = parent.attributes["okstra.run.id"]
    span_id = _id_of(8, parent.trace_id, event.seq)
    return TraceSpan(parent.trace_id, span_id, parent.span_id, name, event.ts, event.ts, attributes)


def _round_span(run: TraceSpan, event: ev.RoundStarted) -> TraceSpan:
    attributes: Attributes = {"okstra.batch": event.batch, "okstra.round": event.round}
    return _child(run, event, f"round {event.round}", attributes)


def _name_and_id(job: JobState) -> tuple[str, str]:
    """Return a job's name and id for its span, without the item, which may be a prompt.

    The id of a group's job, or of its follow-up, quotes that item.
    """
    first = job.conversation.members[0] if job.conversation and not job.plan.group else job
    if group := first.plan.group:
        return group, f"{group}-{first.id.rpartition('-')[2]}"
    return job.id, job.id


def _attempt_span(parent: TraceSpan, event: ev.WorkerEvent, job: JobState) -> TraceSpan:
    name, worker_id = _name_and_id(job)
    attributes: Attributes = {
        "okstra.worker.id": worker_id,
        "okstra.attempt": job.attempt,
        "okstra.provider": job.provider,
    }
    if job.batch and (job.provider is None or is_analyser(job.provider, job.definition)):
        attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        return _child(parent, event, f"execute_tool {name}", attributes)
    model = event.model if isinstance(event, ev.AttemptStarted) else job.plan.model
    provider = provider_of(job) if job.batch else None
    maker = (provider and provider.family) or maker_of(model or "") or job.provider
    attributes |= {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": name,
        "gen_ai.agent.id": f"{parent.attributes['okstra.run.id']}/{worker_id}",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(maker or "", maker),
        "gen_ai.request.model": model,
    }
    return _child(parent, event, f"invoke_agent {name}", attributes)


def _outcome_of(event: ev.AttemptEnded, *, is_agent: bool) -> Attributes:
    outcome: Attributes = {"process.exit.code": event.exit_code, "okstra.next": event.next}
    if not is_agent:
        return outcome
    usage = event.usage
    inputs = (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    known = [tokens for tokens in inputs if tokens is not None]
    return {
        **outcome,
        **_cost_of(usage),
        "gen_ai.conversation.id": event.session_id,
        "gen_ai.response.model": event.model,
        # okstra counts cached input apart, and the conventions count it in.
        "gen_ai.usage.input_tokens": sum(known) if known else None,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
    }


def _cost_of(usage: Usage) -> Attributes:
    return {"okstra.cost_usd": usage.cost_usd, "okstra.estimated_usd": usage.estimated_usd}


def _ended(span: TraceSpan, at: datetime, status: Status, reason: Reason | None) -> TraceSpan:
    span.ended_at, span.attributes["okstra.status"] = max(at, span.started_at), status.value
    span.error = None if status is Status.COMPLETED else (reason or status).value
    return span
