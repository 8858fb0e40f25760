"""Moments that are too short for a random kill to find often, each held open on purpose."""

import signal
import subprocess
import time

import pytest

from okstra.contracts.events import SupervisorStarted
from okstra.contracts.jobs import Budget
from okstra.journal.file import Journal
from okstra.journal.project import find_run
from okstra.supervisor.submit import admit_resume
from okstra.util.locks import Ownership
from tests.support import held, job, wait_until


def test_a_signal_that_reaches_a_slot_before_its_supervisor_is_an_interruption(project):
    slow_to_end = f"trap 'echo > ending' TERM; [ $OKSTRA_ATTEMPT = 2 ] || {{ {held('w')}; }}"
    dispatch = project.start_dispatch([job("w", slow_to_end)])
    slot = project.process("w").parent()
    assert dispatch.pid in [parent.pid for parent in slot.parents()]

    slot.terminate()
    wait_until(lambda: project.read("ending"))
    dispatch.send_signal(signal.SIGTERM)

    assert project.finish(dispatch).code == 143
    assert project.okstra("resume", "--json").endings == {"w": ("completed", None)}


@pytest.fixture
def lock_of_the_dead(project):
    """The lock of a run whose supervisor has died, in the hands of a child that it had forked."""
    project.dispatch([job("w", "true")])
    layout = find_run(project.root, None)
    (dead := subprocess.Popen(["true"])).wait()
    with Journal(layout) as journal:
        journal.append([SupervisorStarted(pid=dead.pid)])
    lock = Ownership.claim(layout.owner_lock)
    yield layout, lock
    lock.release()


@pytest.mark.parametrize("is_let_go", [True, False])
def test_resume_waits_a_moment_for_a_dead_supervisors_lock(
    lock_of_the_dead, monkeypatch, is_let_go
):
    layout, lock = lock_of_the_dead
    if is_let_go:
        monkeypatch.setattr(time, "sleep", lambda _: lock.release())

    ticket = admit_resume(layout, retry_failed=False, budget=Budget())

    assert (ticket.ownership is not None) == is_let_go
    ticket.close()
