"""Killing a review's post while a mock forge is serving it, and taking the post up again."""

import signal
import threading
import time
from collections import Counter
from contextlib import closing

from tests.faults import invariants as must
from tests.faults.descendants import kill
from tests.faults.forking import PATIENCE_SECONDS
from tests.faults.scenarios import witness_providers
from tests.faults.trial import RESUME, watched_project
from tests.forge.conftest import CENTS, INJECTION, OUTSIDE, Hosted
from tests.panel import Panel
from tests.tools.mock_forge import HangUp, MockGitHub, MockGitLab

FORGES = {"github": MockGitHub, "gitlab": MockGitLab}
REVIEW = ("review", "--workers", "ann,bob", "--pr", "12", "--post", "--json")
POST = ("post", "--json")
_WRITE = "POST .*/(reviews|comments|discussions|notes)"


class Trap:
    """Holds the forge at its next write, before or after that takes effect, until it is opened."""

    def __init__(self, forge, *, is_after):
        self.is_sprung, self._is_open = threading.Event(), threading.Event()
        self._is_after = is_after
        forge.on(_WRITE, self._hold, after=is_after)

    def _hold(self):
        if not self._is_open.is_set():
            self.is_sprung.set()
            self._is_open.wait(PATIENCE_SECONDS)
            if not self._is_after:
                raise HangUp

    def open(self):
        self._is_open.set()


def survive(variant, chance, blows, folder):
    """The first post is that of `review --post`. Each later one is to a forge that was emptied."""
    with watched_project(folder) as (project, descendants):
        hosted = Hosted(Panel(project), FORGES[variant])
        # The forge's threads share no lock with okstra, so this process may still fork.
        with closing(hosted.forge) as forge:
            hosted.seat(CENTS, INJECTION, OUTSIDE)
            witness_providers(hosted.panel)
            tally, command = Counter(), REVIEW
            for _ in range(blows):
                tally += _post_to_the_end(hosted, command, chance, blows - tally["kills"])
                must.no_process_survives(descendants)
                assert_posted_once(hosted)
                if tally["kills"] == blows:
                    break
                forge.notes, forge.requests, command = [], [], POST
        must.every_file_is_readable(project)
        must.each_call_is_counted_once(project)
        return tally


def _post_to_the_end(hosted, first, chance, blows):
    project, tally, command = hosted.project, Counter(), first
    while True:
        process = project.start(*command)
        blow = _strike(hosted.forge, process, chance) if tally["kills"] < blows else {}
        if (done := project.finish(process)).code != -signal.SIGKILL:
            assert done.code == 0, done.stdout + done.stderr
            return tally
        tally.update(blow)
        command = RESUME if first == REVIEW else chance.choice([RESUME, POST])


def _strike(forge, process, chance):
    moment = chance.choice(["unsent", "accepted", "accepted", "answered"])
    with_group, delay = chance.random() < 0.3, chance.expovariate(100)
    trap, deadline = Trap(forge, is_after=moment != "unsent"), time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None and not trap.is_sprung.wait(0.005):
        assert time.monotonic() < deadline, "the post is stuck"
    if moment == "answered":
        trap.open()
        time.sleep(delay)
    kill(process, with_group=with_group)
    trap.open()
    return {"kills": 1, "of the group": with_group, "mid-write": moment == "accepted"}


def assert_posted_once(hosted):
    forge = hosted.forge
    assert hosted.places == [("shop/refunds.py", 5), ("shop/refunds.py", 11)], (
        f"the inline comments are at {hosted.places}"
    )
    summaries = [note.body for note in forge.notes if not note.place]
    assert len(summaries) == 1, f"there are {len(summaries)} summaries"
    assert OUTSIDE["summary"] in summaries[0], "the summary lacks a finding"
    assert "DELETE" not in {write.method for write in forge.writes}, "a double was withdrawn"
    assert not forge.broken_rules, forge.broken_rules
    calls = hosted.panel.calls
    assert calls == ["ann-worker", "bob-worker"], f"the agents' calls were {calls}"
