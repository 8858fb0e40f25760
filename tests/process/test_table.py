import os
import signal
import subprocess
import sys

import pytest

from okstra.process.table import ProcTable, PsutilTable, is_gone
from tests.support import wait_until


@pytest.fixture(params=[ProcTable, PsutilTable] if sys.platform == "linux" else [PsutilTable])
def table(request):
    return request.param()


@pytest.fixture
def child():
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as process:
        yield process
        process.kill()


def test_a_pid_with_another_start_time_is_not_signalled(table, child):
    found = table.find(child.pid)

    table.send(found._replace(start="0"), signal.SIGKILL)
    table.send(found, signal.SIGTERM)

    assert child.wait() == -signal.SIGTERM


def test_children_and_sessions_are_found(table, child):
    assert table.find(child.pid) in table.children(os.getpid())
    assert table.session(child.pid) == [table.find(child.pid)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_zombie_is_gone(child):
    assert not is_gone(child.pid)
    child.kill()
    assert wait_until(lambda: is_gone(child.pid))


def test_a_refused_look_means_unknown_and_not_dead(monkeypatch):
    def refuse(pid, signum):
        raise PermissionError

    monkeypatch.setattr(os, "kill", refuse)

    assert not is_gone(2**22 + 1)
