"""Killing a run's supervisor at seeded moments, and resuming it, until the run ends."""

import signal
import time
from collections import Counter
from typing import NamedTuple

from tests.faults.descendants import kill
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
    follows_pause: bool
    skips_resume: bool
    """Whether the scenario's next command, if it has one, meets the run as the blow left it."""


def survive(name, backend, chance, blows, folder):
    expected = unbroken(scenario := SCENARIOS[name])
    with trial_of(scenario, backend, folder) as trial:
        return _survive(trial, plan(chance, blows, milestones(expected.events)), expected.result)


def plan(chance, blows, last_milestone):
    return sorted(
        Blow(
            milestone=chance.randrange(1, last_milestone),
            delay=chance.expovariate(1 / _MEAN_DELAY_SECONDS),
            hits_group=chance.random() < 0.3,
            awaits_calm=chance.random() < 0.3,
            follows_pause=chance.random() < 0.1,
            skips_resume=chance.random() < 0.3,
        )
        for _ in range(blows)
    )


def milestones(events):
    """How far a run has come. What every resume writes anew counts only once."""
    keys = ("event", "workerId", "step", "phase", "batch", "round")
    return len({str([event.get(key) for key in keys]) for event in events})


def _survive(trial, blows, expected):
    project, tally = trial.project, Counter()
    commands = [trial.scenario.arguments, *trial.scenario.later_commands]
    while commands:
        written = trial.journal.stat().st_size if trial.journal else 0
        supervisor = project.start(*commands.pop(0))
        if blows:
            _strike(trial, supervisor, blows[0], written)
        if (done := project.finish(supervisor)).code != -signal.SIGKILL:
            continue
        blow = blows.pop(0)
        trial.take_stock()
        if events_in(trial.journal)[-1]["event"] != "supervisor.ended":
            tally.update({"kills": 1, "of the group": blow.hits_group})
        if blow.awaits_calm:
            trial.assert_nothing_runs()
        if blow.follows_pause or not (commands and blow.skips_resume):
            commands.insert(0, RESUME)
    trial.assert_ended_well(done, expected)
    assert b"backend.degraded" not in trial.journal.read_bytes(), "a job left its backend"
    return tally


def _strike(trial, supervisor, blow, written):
    """Only once this supervisor has written something, so no blow is wasted on its imports."""
    deadline, journal = time.monotonic() + PATIENCE_SECONDS, None
    while supervisor.poll() is None:
        assert time.monotonic() < deadline, "the run is stuck"
        if (journal := journal or trial.journal) and (size := journal.stat().st_size) != written:
            written = size
            if milestones(events_in(journal)) >= blow.milestone:
                if blow.follows_pause:
                    assert trial.project.okstra("pause").code == 0
                time.sleep(blow.delay)
                kill(supervisor, with_group=blow.hits_group)
                return
        time.sleep(0.003)
