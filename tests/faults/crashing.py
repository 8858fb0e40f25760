"""Killing a run's supervisor at seeded moments, and resuming it, until the run ends."""

import random
import signal
import time
from typing import NamedTuple

from tests.faults.descendants import kill_group
from tests.faults.forking import PATIENCE_SECONDS
from tests.faults.invariants import events_in
from tests.faults.scenarios import SCENARIOS
from tests.faults.trial import RESUME, trial_of, unbroken

_MEAN_DELAY_SECONDS = 0.02


class Blow(NamedTuple):
    milestone: int
    """It falls once the run has come this far, and `delay` seconds more."""
    delay: float
    hits_group: bool
    awaits_calm: bool
    """Whether all must be gone before `resume`. Otherwise it races with what is dying."""


class Crash(NamedTuple):
    """All that is needed to repeat a trial, but for the machine's own timing."""

    scenario: str
    backend: str
    seed: int
    blows: int

    def run(self, folder):
        """Return the blows that hit a live supervisor."""
        expected = unbroken(scenario := SCENARIOS[self.scenario])
        with trial_of(scenario, self.backend, folder) as trial:
            return _survive(trial, self.plan(milestones(expected.events)), expected.result)

    def plan(self, last_milestone):
        chance = random.Random(f"{self.scenario} {self.backend} {self.seed}")
        return sorted(
            Blow(
                milestone=chance.randrange(1, last_milestone),
                delay=chance.expovariate(1 / _MEAN_DELAY_SECONDS),
                hits_group=chance.random() < 0.3,
                awaits_calm=chance.random() < 0.3,
            )
            for _ in range(self.blows)
        )


def milestones(events):
    """How far a run has come. What every resume writes anew counts only once."""
    keys = ("event", "workerId", "step", "phase", "batch", "round")
    return len({str([event.get(key) for key in keys]) for event in events})


def _survive(trial, blows, expected):
    project, arguments, hits = trial.project, trial.scenario.arguments, []
    for blow in blows:
        written = trial.journal.stat().st_size if trial.journal else 0
        supervisor = project.start(*arguments)
        _strike(trial, supervisor, blow, written)
        done, arguments = project.finish(supervisor), RESUME
        if done.code != -signal.SIGKILL:
            break
        trial.take_stock()
        if events_in(trial.journal)[-1]["event"] != "supervisor.ended":
            hits.append(blow)
        if blow.awaits_calm:
            trial.assert_nothing_runs()
    else:
        done = project.okstra(*arguments)
    trial.assert_ended_well(done, expected)
    assert b"backend.degraded" not in trial.journal.read_bytes(), "a job left its backend"
    return hits


def _strike(trial, supervisor, blow, written):
    """Only once this supervisor has written something, so no blow is wasted on its imports."""
    deadline, journal = time.monotonic() + PATIENCE_SECONDS, None
    while supervisor.poll() is None:
        assert time.monotonic() < deadline, "the run is stuck"
        if (journal := journal or trial.journal) and (size := journal.stat().st_size) != written:
            written = size
            if milestones(events_in(journal)) >= blow.milestone:
                time.sleep(blow.delay)
                return kill_group(supervisor) if blow.hits_group else supervisor.kill()
        time.sleep(0.003)
    return None
