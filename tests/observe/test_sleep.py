"""A machine that sleeps while a waiter follows its workers, on a wall clock that the test moves."""

from datetime import timedelta

import pytest

from okstra.journal.file import JournalReader
from okstra.journal.project import find_run
from okstra.observe.liveness import LivenessLimits
from okstra.observe.waiting import RunWaiter, Target, wait_for_results
from okstra.observe.watcher import FileWatcher
from okstra.util import clock
from tests.observe.test_liveness import WRAPPED, write_team

HOUR = 3600


@pytest.fixture
def seconds_slept(monkeypatch):
    """A waiter's first sleep lasts an hour, and the others as planned. It lists them all."""
    real_now, sleeps = clock.now(), []

    def sleep(_, seconds):
        sleeps.append(seconds if sleeps else HOUR)

    monkeypatch.setattr(FileWatcher, "wait", sleep)
    monkeypatch.setattr(clock, "now", lambda: real_now + timedelta(seconds=sum(sleeps)))
    return sleeps


@pytest.fixture
def in_lead(project):
    project.okstra("worker", "start", "--worker", "me")
    return find_run(project.root, None)


def wait(team_state, limits):
    report = wait_for_results([Target(team_state, [])], limits, timeout=60, interval=0.25)
    return report.probes[0].state


def test_a_worker_inside_the_lead_gets_one_fresh_window(in_lead, seconds_slept):
    assert wait(in_lead.team_state, LivenessLimits(max_idle=30)) == "stalled"
    assert sum(seconds_slept) == pytest.approx(HOUR + 30, abs=1)


def test_a_wait_for_the_run_gives_the_same_window(in_lead, seconds_slept, monkeypatch):
    monkeypatch.setattr("okstra.observe.waiting._FULL_PROBE_SECONDS", 0)
    with JournalReader(in_lead) as journal:
        waiter = RunWaiter(journal)
        seconds_slept.append(HOUR)
        while not waiter.is_over():
            seconds_slept.append(5)  # As late as on a very busy machine, which is no sleep.

    assert sum(seconds_slept) == pytest.approx(HOUR + 305)


def test_the_time_to_launch_in_starts_anew_too(project, seconds_slept):
    assert wait(write_team(project, WRAPPED), LivenessLimits(launch_grace=30)) == "did-not-launch"
    assert sum(seconds_slept) == pytest.approx(HOUR + 30, abs=1)
