"""The probing of workers, and waits for their results or for a run's end."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from okstra.contracts.base import RunStatus, build_now
from okstra.contracts.events import LAST_EVENTS
from okstra.contracts.probes import LivenessReport, Probe, ProbeState
from okstra.journal.file import JournalReader
from okstra.observe.endings import Endings
from okstra.observe.index import indexed_totals
from okstra.observe.liveness import LivenessLimits, Moment, Verdict
from okstra.observe.sleep import SleepDetector
from okstra.observe.sources import JournalSource, NotThereYet, ProbeResult, ProbeSource, open_source
from okstra.observe.watcher import POLL_SECONDS, FileWatcher
from okstra.util import clock

_FULL_PROBE_SECONDS = 0.25
"""The interval of probes for what changes no file: a dead process, or a grace that runs out."""
_BUSY_SHARE = 0.1
_RETIRING_SECONDS = 0.002
_INDEX_LOOK_SECONDS = 0.05


@dataclass(slots=True)
class Target:
    """A team-state file and the workers in it that a caller probes or waits for."""

    team_state: Path
    worker_ids: Sequence[str]
    source: ProbeSource | None = None
    absence: NotThereYet | None = None
    absent_since: float = 0

    def probe(
        self, limits: LivenessLimits, moment: Moment, *, needs_result: bool
    ) -> list[ProbeResult]:
        self.source = self.source or open_source(self.team_state, limits, needs_result=needs_result)
        return self.source.probe(self.worker_ids, moment)

    def probe_with_grace(self, limits: LivenessLimits, moment: Moment) -> list[ProbeResult]:
        """Probe the workers. One that does not exist yet is queued until its grace ends."""
        try:
            results, self.absence = self.probe(limits, moment, needs_result=True), None
        except NotThereYet as absence:
            if self.absence is None or self.absence.grace != absence.grace:
                self.absent_since = time.monotonic()
            self.absence = absence
            if time.monotonic() - self.absent_since >= absence.grace:
                raise
            verdict = Verdict(ProbeState.QUEUED, str(absence))
            return [ProbeResult(worker_id, verdict, None) for worker_id in self.worker_ids]
        return results


ProbeResults = list[tuple[Target, ProbeResult]]


def probe_once(targets: list[Target], limits: LivenessLimits) -> LivenessReport:
    moment = Moment(clock.now())
    return _report(
        [(t, seen) for t in targets for seen in t.probe(limits, moment, needs_result=False)]
    )


def wait_for_results(
    targets: list[Target], limits: LivenessLimits, *, timeout: float, interval: float
) -> LivenessReport:
    """Return once every result has landed, one cannot land any more, or `timeout` has passed."""
    began = time.monotonic()
    build_now(Probe, LivenessReport, *LAST_EVENTS)
    detector = SleepDetector(limits)
    while True:
        looked_at, watcher = time.monotonic(), FileWatcher(_watched_paths(targets))
        moment = detector.now()
        results = [(t, seen) for t in targets for seen in t.probe_with_grace(limits, moment)]
        if _is_settled(targets, results):
            for source in filter(None, (target.source for target in targets)):
                source.sync()  # What we report must survive a power cut.
            return _report(results)
        if (left := began + timeout - time.monotonic()) <= 0:
            return _report(results, timed_out=True)
        if watcher.paths == _watched_paths(targets):
            cost = time.monotonic() - looked_at
            if cost > POLL_SECONDS:  # A huge, busy run must not keep us looking all the time.
                time.sleep(min(left, cost / _BUSY_SHARE, _FULL_PROBE_SECONDS))
            watcher.wait(
                detector.plan_to_wait(min(left, interval, max(_FULL_PROBE_SECONDS, cost * 200)))
            )


class RunWaiter:
    """A wait until a run is over, a worker inside the lead has stalled, or `endings` has a job.

    A paused run is not over. With `for_summary`, a big run's journal is left unread for as long as
    its index will do.
    """

    def __init__(
        self, journal: JournalReader, endings: Endings | None = None, *, for_summary: bool = False
    ) -> None:
        self.stalled: list[ProbeResult] = []
        self._journal, self._endings = journal, endings
        self._uses_index = for_summary and endings is None  # An index has no ends.
        self._source = JournalSource(journal, LivenessLimits(), needs_result=False)
        self._detector, self._next_probe = SleepDetector(), 0.0
        self._is_retiring = False

    @property
    def notes(self) -> list[str]:
        return [
            f"{worker_id} is stalled: {verdict.reason}; end it with `okstra worker finish`"
            for worker_id, verdict, _ in self.stalled
        ]

    def wait(self, timeout: float) -> None:
        """Block until the wait is over, or `timeout` has passed."""
        deadline = time.monotonic() + timeout
        while True:
            watcher = FileWatcher([str(self._journal.layout.journal)])
            if self.is_over() or (left := deadline - time.monotonic()) <= 0:
                return
            if self._uses_index:
                time.sleep(min(left, _INDEX_LOOK_SECONDS))
            elif self._is_retiring:  # The release of its lock changes no file, so poll.
                time.sleep(_RETIRING_SECONDS)
            else:
                watcher.wait(min(left, _FULL_PROBE_SECONDS))

    def is_over(self) -> bool:
        """Look once, for a caller that has its own way to sleep."""
        if not self._goes_on() or (self._endings and self._endings.jobs):
            self._journal.sync()  # What we report must survive a power cut.
            return True
        if not self._uses_index and time.monotonic() >= self._next_probe:
            self._next_probe = time.monotonic() + _FULL_PROBE_SECONDS
            self.stalled = self._source.silent_in_lead_workers(self._detector.now())
        return bool(self.stalled)

    def _goes_on(self) -> bool:
        if self._uses_index:
            if (totals := indexed_totals(self._journal)) and not totals.has_lead_workers:
                return totals.snapshot.goes_on
            self._uses_index, self._detector = False, SleepDetector()
        owned, state = self._journal.catch_up(), self._journal.state
        self._is_retiring = owned and not state.supervisor_pid
        return state.is_paused or state.status(owned=owned) is RunStatus.IN_PROGRESS


def _is_settled(targets: list[Target], results: ProbeResults) -> bool:
    states = {seen.verdict.state for _, seen in results}
    have_landed = states <= {ProbeState.COMPLETED} and not any(t.absence for t in targets)
    return have_landed or not all(state.is_healthy for state in states)


def _watched_paths(targets: list[Target]) -> list[str]:
    watched = (t.source.watched_paths() if t.source else [t.team_state] for t in targets)
    return [str(path) for paths in watched for path in paths]


def _report(results: ProbeResults, *, timed_out: bool = False) -> LivenessReport:
    probes = [
        Probe(
            worker_id=seen.worker_id,
            state=seen.verdict.state,
            reason=seen.verdict.reason,
            team_state_path=str(target.team_state.absolute()),
            result_path=seen.result_path,
        )
        for target, seen in results
    ]
    healthy = all(probe.state.is_healthy for probe in probes)
    return LivenessReport(ok=healthy and not timed_out, timed_out=timed_out, probes=probes)
