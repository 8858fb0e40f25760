"""The scheduler, which chooses the jobs of a round to start, stop or close. It is pure."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.contracts.batch import Route
from okstra.journal.budgets import InFlight, spent_budget
from okstra.journal.conversations import turn_ahead_of
from okstra.journal.pauses import hold_message
from okstra.journal.retry import reroute
from okstra.journal.state import BatchState, JobState, RunState

FAIL_FAST_MESSAGE = "another job failed, and the batch has failFast set"
_MOST_FOLDER_LANES = 32
"""Each lane is looked at for every start, so the writers in any further folders share one."""


@dataclass(slots=True)
class Steps:
    """What the scheduler has chosen to do next, and when it wants to be asked again."""

    start: list[JobState] = field(default_factory=list)
    stop: list[JobState] = field(default_factory=list)
    record: list[ev.Event] = field(default_factory=list)
    """To be folded into the state before the scheduler is asked again."""
    wake_at: datetime | None = None


class _Lane(NamedTuple):
    """Ready jobs that a pause or a limit treats alike."""

    route: Route | None
    has_fallback: bool
    folder: str | None
    """Where they write, if they do."""

    @property
    def provider(self) -> str | None:
        return self.route.provider if self.route else None


_COMMANDS = _Lane(route=None, has_fallback=False, folder=None)


class RoundScheduler:
    """Schedules the open jobs of one round, at O(log n) a start."""

    def __init__(
        self,
        state: RunState,
        batch: BatchState,
        number: int,
        running_by_provider: Counter[str | None],
        in_flight: InFlight | None = None,
        claim: Callable[[JobState], bool] = lambda _: True,
    ) -> None:
        """All rounds of the run share `running_by_provider`.

        `claim` asks the machine's queue whether an agent or a writer may start now.
        """
        self._state, self._batch, self._number = state, batch, number
        self._running_by_provider, self._claim = running_by_provider, claim
        self._folders: set[str] = set()
        self._in_flight = in_flight or InFlight()
        self._running: dict[JobState, str | None] = {}
        self._dependencies_met: Counter[JobState] = Counter()
        self._members_met: Counter[str] = Counter()
        self._reset(batch.rounds[number])

    def _reset(self, candidates: Iterable[JobState]) -> None:
        jobs = [job for job in candidates if job.is_open]
        self._rank = {job: (-job.plan.priority, position) for position, job in enumerate(jobs)}
        self._waiting = dict.fromkeys(job for job in jobs if job not in self._running)
        self._unplaced = list(self._waiting)
        self._lanes: dict[_Lane, list[tuple[tuple[int, int], JobState]]] = defaultdict(list)
        self._blocked_by: dict[JobState, list[JobState]] = defaultdict(list)
        self._closings_seen, self._resumes_seen = len(self._state.closed), self._state.resumes

    @property
    def is_done(self) -> bool:
        return not self._waiting and not self._running

    def give_back(self, job: JobState) -> None:
        """A started job no longer runs. If it is queued again, it waits for another turn."""
        self._running_by_provider[self._running.pop(job)] -= 1
        if job.is_open:
            self._waiting[job] = None
            self._unplaced.append(job)

    def next_steps(self, now: datetime) -> Steps:
        if self._resumes_seen != self._state.resumes:
            # It may have queued jobs again, also of an earlier round, which ours may depend on.
            self._reset(job for job in self._batch.jobs if job.plan.round <= self._number)
        self._notice_closings()
        steps = Steps(
            stop=[job for job in self._running if job.cancel_requested or not job.is_open]
        )
        if self._batch.plan.fail_fast and self._batch.has_failure:
            steps.stop = list(self._running)
            self._place(steps)  # A failed dependency is the better reason.
            self._close_the_rest(steps, Reason.CANCELLED, FAIL_FAST_MESSAGE)
        elif message := spent_budget(self._state, self._batch):
            self._close_the_rest(steps, Reason.BUDGET, message)
        else:
            self._place(steps)
            self._clear_unavailable_lanes(steps, now)
            if not steps.record:  # A rerouted job may outrank every job that is ready.
                self._choose_starts(steps, now)
        return steps

    def next_command(self) -> JobState | None:
        """Start the job that `next_steps` would, if nothing is ready but plain commands.

        It returns None if there is nothing to start, or if `next_steps` has to decide.
        """
        state, batch = self._state, self._batch
        self._notice_closings()
        if (
            self._unplaced
            or self._resumes_seen != state.resumes
            or state.lowered  # Other rounds must get their chance at the few places.
            or (batch.plan.fail_fast and batch.has_failure)
            or spent_budget(state, batch)
            or [lane for lane, heap in self._lanes.items() if heap] != [_COMMANDS]
            or not self._has_room()
        ):
            return None
        _, job = heapq.heappop(self._lanes[_COMMANDS])
        return self._mark_running(job) if job in self._waiting else None

    def _notice_closings(self) -> None:
        for job in self._state.closed[self._closings_seen :]:
            if not job.is_open:
                self._waiting.pop(job, None)
                self._unplaced += self._blocked_by.pop(job, [])
        self._closings_seen = len(self._state.closed)

    def _place(self, steps: Steps) -> None:
        """Put each new or unblocked job in its lane, or behind the dependency it still needs."""
        for job in self._unplaced:
            if job not in self._waiting:
                continue
            blocker = self._unmet_dependency(job) or turn_ahead_of(self._state, job)
            if blocker is None:
                heapq.heappush(self._lanes[self._lane_of(job)], (self._rank[job], job))
            elif blocker.is_open:
                self._blocked_by[blocker].append(job)
            else:
                message = f'it depends on "{blocker.id}", which ended as {blocker.status}'
                is_held = blocker.hold is not None
                self._close(steps, job, Reason.DEPENDENCY_FAILED, message, quietly=is_held)
        self._unplaced = []

    def _lane_of(self, job: JobState) -> _Lane:
        folder = job.written_folder
        if folder and len(self._folders) < _MOST_FOLDER_LANES:
            self._folders.add(folder)
        return _Lane(
            job.route, job.has_fallback, folder if folder in self._folders else folder and "*"
        )

    def _unmet_dependency(self, job: JobState) -> JobState | None:
        names = job.plan.depends_on
        for index in range(self._dependencies_met[job], len(names)):
            if dependency := self._unmet_member(names[index]):
                self._dependencies_met[job] = index
                return dependency
        return None

    def _unmet_member(self, name: str) -> JobState | None:
        """Return a job of that name or group that has not completed.

        A group is searched from its end, which runs last. So those that wait for it are woken a
        few times, and not once for each member.
        """
        members = self._state.named(name)
        for met in range(self._members_met[name], len(members)):
            if (member := members[-1 - met].last_successor).status is not Status.COMPLETED:
                return member
            if len(members) > 1:
                self._members_met[name] = met + 1
        return None

    def _clear_unavailable_lanes(self, steps: Steps, now: datetime) -> None:
        for lane in list(self._lanes):
            logged_out = lane.provider in self._state.logged_out
            hold = None if logged_out else self._state.hold_on(lane.route, self._batch, now)
            if not (logged_out or hold or (lane.has_fallback and self._is_paused(lane, now))):
                continue
            for _, job in sorted(self._lanes.pop(lane)):
                if job not in self._waiting:
                    continue
                if lane.has_fallback:
                    reason = Reason.AUTH if logged_out else Reason.RATE_LIMITED
                    steps.record.append(rerouted := reroute(job, reason))
                    rerouted.level = "debug" if hold else rerouted.level
                    self._unplaced.append(job)
                elif hold:
                    self._close(steps, job, Reason.RATE_LIMITED, hold_message(hold), quietly=True)
                else:
                    message = (
                        f"{lane.provider} is not logged in; "
                        "log in, then run `okstra resume --retry-failed`"
                    )
                    self._close(steps, job, Reason.AUTH, message)

    def _is_paused(self, lane: _Lane, now: datetime) -> bool:
        """A limit that the user has asked to wait for does not count, so no job falls back."""
        state = self._state
        return bool(state.paused_until(lane.route, now)) and not state.awaited_until(
            lane.route, now
        )

    def _choose_starts(self, steps: Steps, now: datetime) -> None:
        refused: set[_Lane] = set()
        while self._waiting and self._has_room():
            heads = [
                (heap[0], lane)
                for lane, heap in self._lanes.items()
                if heap and lane not in refused and self._may_start(lane, steps, now)
            ]
            if not heads:
                return
            (_, job), lane = min(heads, key=lambda head: head[0][0])
            if job in self._waiting and (lane.route or lane.folder) and not self._claim(job):
                refused.add(lane)
                continue
            heapq.heappop(self._lanes[lane])
            if job in self._waiting:
                steps.start.append(self._mark_running(job))

    def _mark_running(self, job: JobState) -> JobState:
        del self._waiting[job]
        self._running[job] = provider = job.provider
        self._running_by_provider[provider] += 1
        return job

    def _has_room(self) -> bool:
        if self._state.pause_requested:
            return False
        if self._in_flight.accounts and self._in_flight.is_over(self._state, self._batch):
            return False  # Once those attempts have ended, the journal shows the budget as spent.
        lowered = self._state.lowered
        if lowered and self._running_by_provider.total() >= lowered.concurrency:
            return False
        return len(self._running) < self._batch.plan.concurrency

    def _may_start(self, lane: _Lane, steps: Steps, now: datetime) -> bool:
        until = self._state.paused_until(lane.route, now)
        # Another batch may have begun a longer pause than this one is willing to sit through.
        if until and (
            (until - now).total_seconds() <= self._batch.plan.max_pause_seconds
            or self._state.awaited_until(lane.route, now)
        ):
            steps.wake_at = min(until, steps.wake_at or until)
            return False
        limit = self._state.limits.get(lane.provider or "")
        return limit is None or self._running_by_provider[lane.provider] < limit

    def _close_the_rest(self, steps: Steps, reason: Reason, message: str) -> None:
        for job in list(self._waiting):
            self._close(steps, job, reason, message)

    def _close(
        self, steps: Steps, job: JobState, reason: Reason, message: str, *, quietly: bool = False
    ) -> None:
        """`quietly` keeps it out of the progress, where one event has spoken for all such jobs."""
        del self._waiting[job]
        steps.record.append(
            ev.JobClosed(
                worker_id=job.id,
                level="debug" if quietly else "warning",
                status=Status.NOT_RUN,
                reason=reason,
                message=message,
            )
        )
