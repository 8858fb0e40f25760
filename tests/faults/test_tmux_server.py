"""The death of the tmux server costs the attempts in its panes, and nothing else."""

import psutil
import pytest

from tests.faults import invariants as must
from tests.faults.descendants import adopting
from tests.faults.scenarios import witnessed
from tests.support import held, job, wait_until

pytestmark = [pytest.mark.usefixtures("needs_tmux"), pytest.mark.timeout(600)]


def ask_it_to_exit(project):
    project.tmux("kill-server")


def send_sigkill(project):
    server = psutil.Process(int(project.tmux("display-message", "-p", "#{pid}")))
    assert project.socket in server.cmdline()
    server.kill()


@pytest.mark.parametrize("end_server", [ask_it_to_exit, send_sigkill])
def test_running_attempts_fail_and_the_rest_get_a_new_server(project, end_server):
    held_once = f"[ -e retried.pid ] || {{ {held('retried')}; }}"
    jobs = [
        job("done", witnessed("true")),
        job("lost", witnessed(held("lost")), round=2),
        job("retried", witnessed(held_once), round=2, retries=1),
        job("later", witnessed("true"), round=3),
    ]
    with adopting() as descendants:
        dispatch = project.start_dispatch(jobs, "--backend", "tmux-pane")
        for name in ("lost", "retried"):
            project.process(name)

        end_server(project)

        endings = project.finish(dispatch).endings
        assert endings.pop("lost") == ("error", "signal")
        assert set(endings.values()) == {("completed", None)}
        must.no_process_survives(descendants)
    entries = must.diary(project)
    must.no_attempts_overlap(entries)
    began = sorted(entry.worker for entry in entries if entry.deed == "began")
    assert began == ["done", "later", "lost", "retried", "retried"]
    assert len(project.events("session.opened")) > 1
    must.no_pane_survives(project)


def test_a_server_that_dies_while_panes_are_opening_loses_no_job(project):
    jobs = [job(f"w{number}", witnessed(held("w")), retries=1) for number in range(6)]
    with adopting() as descendants:
        dispatch = project.start_dispatch(jobs, "--backend", "tmux-pane")
        wait_until(lambda: len(project.panes("pane_id")) > 1)

        send_sigkill(project)
        project.release("w")

        assert set(project.finish(dispatch).endings.values()) == {("completed", None)}
        must.no_process_survives(descendants)
    must.no_attempts_overlap(must.diary(project))
