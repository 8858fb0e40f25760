"""Whom the harness signals, proved on fakes."""

import signal
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from tests.faults.descendants import Descendants, kill_group

OUR_GROUP = 40


def groups_killed(pid, group, returncode=None):
    sent = []
    leader = SimpleNamespace(pid=pid, returncode=returncode)
    kill_group(leader, group_of={0: OUR_GROUP, pid: group}.get, send=lambda *to: sent.append(to))
    return sent


def test_a_group_that_our_child_leads_is_killed():
    assert groups_killed(50, 50) == [(50, signal.SIGKILL)]


@pytest.mark.parametrize(
    ("pid", "group", "returncode"),
    [
        pytest.param(50, OUR_GROUP, None, id="in-our-group"),
        pytest.param(OUR_GROUP, OUR_GROUP, None, id="leads-our-group"),
        pytest.param(50, 50, 0, id="reaped"),
        *((pid, pid, None) for pid in (-1, 0, 1)),
    ],
)
def test_no_other_group_is(pid, group, returncode):
    with pytest.raises(AssertionError):
        groups_killed(pid, group, returncode)


class FakeProcess:
    def __init__(self, *children):
        self.offspring, self.adopter, self.was_killed = list(children), None, False

    def children(self):
        return list(self.offspring)

    def kill(self):
        self.was_killed = True

    def wait(self):
        self.adopter.offspring.remove(self)
        self.adopter.offspring += self.offspring


def test_only_what_began_within_the_trial_is_ended():
    earlier, later = FakeProcess(its_child := FakeProcess()), FakeProcess(orphan := FakeProcess())
    later.adopter = orphan.adopter = us = FakeProcess(earlier)
    descendants = Descendants(us)
    us.offspring.append(later)

    descendants.end()

    everyone = [us, earlier, its_child, later, orphan]
    assert [process for process in everyone if process.was_killed] == [later, orphan]


@pytest.mark.parametrize("pid", [50, 51, 1, 0, -1])
def test_a_pid_is_killed_only_if_it_is_a_descendants(monkeypatch, pid):
    ours = FakeProcess()
    ours.pid = 50
    monkeypatch.setattr(Descendants, "alive", lambda _: [ours])

    with nullcontext() if pid == 50 else pytest.raises(AssertionError):
        Descendants(FakeProcess()).kill(pid)

    assert ours.was_killed == (pid == 50)
