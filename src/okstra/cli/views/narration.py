"""Telling a person what a run is doing: a line for what has happened, and how far it has come.

The journal's own wording, with every event and id, is in `sentences.event_line`, for `okstra logs`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from okstra.cli.views import sentences
from okstra.cli.views.activities import (
    CHECKS,
    candidate_of,
    has_passes,
    heading,
    is_okstras_own,
    job_name,
)
from okstra.contracts import events as ev
from okstra.contracts.base import Status
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.rows import Usage
from okstra.journal.checkpoints import CLEANUP, GATE_CLEANUP
from okstra.journal.file import JournalReader
from okstra.journal.state import BatchState, JobState
from okstra.providers.registry import is_analyser
from okstra.review.checkpoints import ORDER
from okstra.util.text import dollars, join_limited, printable

BIG_BATCH = 40
"""Past this many jobs, a batch gets a line for each tenth of it, and not for each job."""
MAX_ALIKE = 20
"""How many jobs get a line of their own for one kind of trouble. The rest are counted."""
MAX_ROUTINE_LINES = 300
"""Past this many lines, as in a workflow with a long loop, steps get a line only now and then."""
_SPARSE_SECONDS = 10
_FIRST_SILENCE_SECONDS, _LONGEST_SILENCE_SECONDS = 30, 240
_OWN_PHASES = frozenset({*ORDER, CLEANUP, GATE_CLEANUP})
_UNTOLD = (
    *(ev.BatchSubmitted, ev.SupervisorStarted, ev.WorkflowStarted, ev.WorkflowReopened),
    *(ev.GoalAccepted, ev.GoalRevised, ev.SessionObserved, ev.UsageObserved, ev.SupervisorEnded),
)
_SHELL_FAILURES: dict[int | None, str] = {
    126: " (a program is not executable)",
    127: " (a program was not found)",
}
_CHOICES = {
    ("scout", True): "More must be known",
    ("review", True): "It needs a review",
    ("review", False): "No review",
    ("fix", True): "Trying again",
    ("fix", False): "Giving up",
    ("winner", True): "The winner",
}
"""The decisions that are worth a line. The report has all of them."""


class Line(NamedTuple):
    """One line of progress. A `count` says only what a live view shows anyway."""

    text: str
    kind: Literal["news", "step", "count"]


class Standing(NamedTuple):
    """How far the work that is under way has come."""

    heading: str
    done: int
    total: int
    failed: int
    seconds: float
    cost: str

    @property
    def tally(self) -> str:
        return _tally(self.done, self.total, self.failed)


@dataclass(slots=True)
class _Cost:
    usd: float | None = None
    is_estimate: bool = False
    has_unknown: bool = False

    def add(self, usage: Usage) -> None:
        if usage.cost_usd is None:
            self.has_unknown = True
        else:
            self.usd = (self.usd or 0) + usage.cost_usd
            self.is_estimate |= usage.estimated_usd is not None

    def __str__(self) -> str:
        if self.has_unknown and not self.usd:
            return "cost unknown"
        if self.usd is None:
            return ""
        return f"{'at least ' * self.has_unknown}{'~' * self.is_estimate}{dollars(self.usd)} so far"


class Narrator:
    """Turns a run's events into plain lines, whose number stays small however big the run is.

    It counts from the events, since the journal's state is ahead of them by the time they are told.
    """

    def __init__(self, journal: JournalReader) -> None:
        """What the journal's state holds already is taken as told."""
        self._journal = journal
        self._began: datetime | None = None
        self._last_line_at: datetime | None = None
        self._silence = _FIRST_SILENCE_SECONDS
        self._routine_lines = 0
        self._last_heading = ""
        self._headings: dict[BatchState, str] = {}
        self._troubles: Counter[object] = Counter()
        self._ends: dict[JobState, Status] = {}
        self._done: Counter[BatchState | None] = Counter()
        self._failed: Counter[BatchState | None] = Counter()
        self._cost = _Cost()
        for job in journal.state.jobs.values():
            if not job.is_open:
                self._count(job, job.status)
        for charge in journal.state.charges.values():
            if charge.ended_at and _is_paid(charge.provider, charge.definition):
                self._cost.add(charge.usage)

    def tell(self, events: Iterable[ev.Event]) -> Iterator[Line]:
        for event in events:
            self._began = self._began or event.ts
            # A failed write drops the journal's state, which then lacks the event's job or batch.
            if event.level == "debug" or event.seq > self._journal.state.seq:
                continue
            is_about_job = isinstance(event, ev.WorkerEvent)
            line = self._about_job(event) if is_about_job else self._about_run(event)
            if line and (line.kind == "news" or self._has_room(event.ts)):
                self._silence = _FIRST_SILENCE_SECONDS
                yield self._stamped(line, event.ts)

    def break_silence(self, now: datetime) -> Iterator[Line]:
        """Say that the run is alive if nothing was said for long, and less often as that lasts."""
        self._last_line_at = self._last_line_at or now
        if (now - self._last_line_at).total_seconds() < self._silence:
            return
        self._silence = min(2 * self._silence, _LONGEST_SILENCE_SECONDS)
        state, standing = self._journal.state, self.standing(now)
        running = sorted(state.tally.unsettled, key=lambda job: job.position)
        names = [job_name(state, job).who for job in running if job.status is Status.IN_PROGRESS]
        waiting = f"waiting for {join_limited(dict.fromkeys(names), 3)}" if names else ""
        if names and standing.total == 1:  # The heading says what that job is.
            waiting = "not done yet"
        facts = _listed(standing.tally, waiting or "no job is running", standing.cost)
        yield self._stamped(Line(f"{standing.heading}: {facts}", "count"), now)

    def standing(self, now: datetime) -> Standing:
        batches = list(self._journal.state.unfinished_batches.values())
        headings = list(dict.fromkeys(map(self._heading, batches)))
        if self._journal.state.is_paused:
            headings = ["Paused until `okstra resume`"]
        return Standing(
            join_limited(headings, 2, "; ") or "Preparing the next step",
            done=sum(self._done[batch] for batch in batches),
            total=sum(len(batch.jobs) for batch in batches),
            failed=sum(self._failed[batch] for batch in batches),
            seconds=(now - (self._began or now)).total_seconds(),
            cost=str(self._cost),
        )

    def _about_run(self, event: ev.Event) -> Line | None:
        match event:
            case ev.RunCreated():
                return Line(f"Started {event.run_id}", "count")
            case ev.RoundStarted():
                return self._step(event)
            case ev.Progress():
                return _checkpoint(event)
            case ev.ChoiceMade(choice="review", taken=False) if has_passes(self._journal.state):
                return None  # "No review" would mislead, as the whole pass is reviewed next.
            case ev.ChoiceMade():
                label = _CHOICES.get((event.choice, event.taken))
                return Line(f"  {label}: {event.reason}", "step") if label else None
            case ev.JobsWaiting():
                return Line(f"The next job {event.message}", "count") if event.message else None
            case ev.WorkflowEnded():  # The outcome says this too, but stdout may go elsewhere.
                return Line(f"Failed: {event.message}", "count") if event.message else None
            case ev.GoalRevisionRefused():
                return Line("An agent tried to revise the goal, and was refused", "news")
            case ev.RunResumed():
                self._last_heading = ""
                for id_ in event.requeued:
                    self._count(self._journal.state.jobs[id_], None)
        if isinstance(event, _UNTOLD):
            return None
        return Line(sentences.about_run(event), "news")

    def _step(self, event: ev.RoundStarted) -> Line | None:
        batch = self._journal.state.batches[event.batch - 1]
        text = self._heading(batch)
        if len(rounds := batch.rounds) > 1:
            text += f" (round {sorted(rounds).index(event.round) + 1} of {len(rounds)})"
        # Checks go out one by one, and share a heading.
        if text == self._last_heading and batch.jobs[0].plan.command:
            return None
        self._last_heading = text
        return Line(text, "step" if batch.jobs[0].plan.step else "count")

    def _about_job(self, event: ev.Event) -> Line | None:
        if isinstance(event, ev.AttemptStarted):
            return None
        job = self._journal.state.jobs[event.worker_id or ""]
        if isinstance(event, ev.AttemptEnded) and _is_paid(job.provider, job.definition):
            self._cost.add(event.usage)
        if isinstance(event, ev.WorkerHeartbeat):
            return Line(f"  {job.id}: {event.step}", "step")
        if not isinstance(event, ev.AttemptEnded | ev.JobClosed) or getattr(event, "next", None):
            return self._trouble(job, event)
        self._count(job, event.status)
        if event.status is not Status.COMPLETED and (line := self._trouble(job, event)):
            return line
        done, total = self._done[job.batch], len(job.batch.jobs) if job.batch else 0
        if total <= BIG_BATCH and event.status is Status.COMPLETED:
            return self._success(job, event, done, total)
        if total and done * 10 // total > (done - 1) * 10 // total:
            count = _tally(done, total, self._failed[job.batch])
            return Line(f"  {_listed(count, str(self._cost))}", "count")
        return None

    def _success(self, job: JobState, event: ev.Event, done: int, total: int) -> Line:
        state = self._journal.state
        name, verb, is_own = job_name(state, job), "finished", is_okstras_own(state, job)
        if isinstance(event, ev.AttemptEnded):
            if is_own and job.plan.duty_id in CHECKS:
                verb = f"failed with exit code {event.exit_code}" if event.exit_code else "passed"
                verb += _SHELL_FAILURES.get(event.exit_code, "")
            verb += f" in {sentences.duration((event.usage.duration_ms or 0) / 1000)}"
        if is_own and job.plan.command and (candidate := candidate_of(job)):
            verb += f" for candidate {candidate}"  # The candidates' checks run side by side.
        # That the cost is unknown is said once for a step, and not for each of its jobs.
        has_cost = job.plan.provider and (self._cost.usd or done == total)
        facts = _listed(_tally(done, total), str(self._cost) if has_cost else "")
        text = f"  {name.who if is_own else name} {verb}" + f" ({facts})" * bool(facts)
        return Line(text, "step" if job.plan.step else "count")

    def _trouble(self, job: JobState, event: ev.Event) -> Line | None:
        reason = getattr(event, "reason", None)
        self._troubles[kind := (event.event, reason, getattr(event, "next", None))] += 1
        if (count := self._troubles[kind]) > MAX_ALIKE + 1:
            return None
        text = f"  {job_name(self._journal.state, job)}: {sentences.about_worker(event)}"
        if count > MAX_ALIKE:
            text += "\n  More like this are only counted from here on. `okstra logs` has each one."
        return Line(text, "count" if event.level == "info" else "news")

    def _count(self, job: JobState, end: Status | None) -> None:
        """Note how a job has ended or, with None, that it is open again."""
        for status, step in ((self._ends.pop(job, None), -1), (end, 1)):
            if status:
                self._done[job.batch] += step
                self._failed[job.batch] += step * (status in (Status.ERROR, Status.TIMEOUT))
        if end:
            self._ends[job] = end

    def _heading(self, batch: BatchState) -> str:
        if batch not in self._headings:
            self._headings[batch] = heading(self._journal.state, batch)
        return self._headings[batch]

    def _has_room(self, now: datetime) -> bool:
        self._routine_lines += 1
        quiet_for = (now - (self._last_line_at or now)).total_seconds()
        return self._routine_lines <= MAX_ROUTINE_LINES or quiet_for >= _SPARSE_SECONDS

    def _stamped(self, line: Line, at: datetime) -> Line:
        self._last_line_at = at
        stamp = f"[{sentences.stopwatch((at - (self._began or at)).total_seconds())}] "
        # Later lines are indented, so that a worker's text cannot pass for a line of ours.
        text = printable(line.text).replace("\n", "\n" + " " * len(stamp))
        return Line(stamp + text, line.kind)


def _checkpoint(event: ev.Progress) -> Line | None:
    """Only a warning is told, or a phase that the user's own workflow has named."""
    text = event.message.removeprefix("PROGRESS: ")
    if event.level != "info":
        return Line(text.removeprefix(f"{event.phase} "), "news")
    return None if event.phase in _OWN_PHASES else Line(text, "step")


def _is_paid(provider: str | None, definition: ProviderDefinition | None) -> bool:
    """Commands and analysers are free, so their cost is not unknown."""
    return provider is not None and not is_analyser(provider, definition)


def _tally(done: int, total: int, failed: int = 0) -> str:
    failures = f", {failed:,} failed" if failed else ""
    return f"{done:,} of {total:,} done{failures}" if total > 1 else ""


def _listed(*facts: str) -> str:
    return ", ".join(filter(None, facts))
