"""What is particular to tmux: anchor, titles, the round boundary, and the user's own options."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess

import psutil
import pytest

from okstra.backends import screens
from okstra.backends.base import BackendUnavailable
from okstra.backends.pane_layout import PaneLayout
from okstra.backends.tmux import PRINT_PANE, Tmux
from okstra.journal.layout import RunLayout
from tests.support import OKSTRA, agent, held, is_alive, job, recording, wait_until

pytestmark = pytest.mark.usefixtures("needs_tmux")

HOSTILE_OPTIONS = """
set -g base-index 7
set -g pane-base-index 3
set -g remain-on-exit on
set -g default-command 'exit 1'
set -g renumber-windows on
"""


@pytest.fixture(autouse=True)
def _pane_backend(project):
    project.flags = ["--backend", "tmux-pane"]


def open_lead(project, command="sleep 600", size=("200", "50")):
    width, height = size
    new = ["new-session", "-d", "-x", width, "-y", height, "-P", "-F", "#{pane_id}"]
    return project.tmux(*new, "sh", "-c", command).strip()


def worker_panes(project):
    fields = ("@okstra_worker_run", "pane_id", "pane_title", "window_id", "pane_pid")
    return [pane for pane in project.panes(*fields) if pane[0]]


def checkpoints(project):
    return [event["message"] for event in project.events("progress")]


def test_a_worker_runs_in_a_titled_tagged_pane_of_a_session_that_can_be_attached(project):
    script = f"printf 'visible\\033]2;forged\\007\\n'; {held('w')}"
    run = project.dispatch([job("w", script, role="#{pid} analyst")], "--detach", taskType="a.b")
    worker = project.process("w")

    title = f"sh-#{{pid}} analyst-{worker.pid}"
    wait_until(lambda: worker_panes(project)[0][2] == title)
    [(tag, pane, _, _, pane_pid)] = worker_panes(project)
    assert tag == run.json["runDir"]
    assert psutil.Process(int(pane_pid)).cmdline()[-1] == "okstra-pane"
    assert worker.environ()["TMUX_PANE"] == pane
    wait_until(lambda: "visible" in project.tmux("capture-pane", "-p", "-t", pane))
    assert worker_panes(project)[0][2] == title
    assert run.json["attachCommand"] in run.stderr
    exists = shlex.split(run.json["attachCommand"].replace(" attach ", " has-session "))
    assert subprocess.run(exists, env=project.env).returncode == 0


def test_panes_stay_until_the_round_boundary_and_are_counted(project):
    (project.home / ".tmux.conf").write_text(HOSTILE_OPTIONS + "set -g destroy-unattached on\n")
    jobs = [
        job("quick", "true"),
        job("a", held("a"), dependsOn=["quick"]),
        job("b", held("b"), round=2),
    ]
    project.dispatch(jobs, "--detach")

    project.process("a")
    assert len(worker_panes(project)) == 2
    project.release("a")
    project.process("b")
    assert len(worker_panes(project)) == 1
    project.release("b")

    assert project.okstra("wait").code == 0
    assert project.panes("pane_id") == []
    assert checkpoints(project) == [f"PROGRESS: phase-batch-cleanup panes={n}" for n in (2, 1)]


@pytest.mark.parametrize("strip", ["", "env -u TMUX -u TMUX_PANE"], ids=["variables", "ancestry"])
def test_splits_anchor_on_the_leads_pane_and_leave_it_the_focus(project, strip):
    (project.home / ".tmux.conf").write_text(HOSTILE_OPTIONS)
    other = open_lead(project)
    arguments = project.dispatch_arguments([job("a", held("a")), job("b", held("b"))], "--detach")
    lead = open_lead(project, f"{strip} {shlex.join([OKSTRA, *arguments])}; sleep 600")
    project.process("a"), project.process("b")

    panes = {pane: rest for pane, *rest in project.panes("pane_id", "window_id", "pane_active")}
    assert {pane[3] for pane in worker_panes(project)} == {panes[lead][0]}
    assert panes[lead][1] == "1"
    assert project.read(f"{project.status().json['runDir']}/state/lead-pane.id") == f"{lead}\n"
    project.release("a", "b")
    assert project.okstra("wait").code == 0
    assert sorted(project.panes("pane_id")) == [(other,), (lead,)]


def test_a_full_window_or_a_stale_anchor_fails_no_job(project):
    project.env["TMUX_PANE"] = lead = open_lead(project, size=("20", "5"))
    open_lead(project)
    names = ["a", "b", "c"]
    dispatch = project.start_dispatch(
        [*(job(n, held(n)) for n in names), job("z", "true", round=2)]
    )
    for name in names:
        project.process(name)

    project.tmux("kill-pane", "-t", lead)
    project.release(*names)

    done = project.finish(dispatch)
    assert (done.code, {row["backend"] for row in done.rows.values()}) == (0, {"tmux-pane"})
    assert len(project.panes("pane_id")) == 1


@pytest.mark.parametrize("how", ["kill-pane", "kill-server"])
def test_a_pane_closed_by_hand_fails_that_attempt(project, how):
    script = f'[ "$OKSTRA_ATTEMPT" = 2 ] || {{ {held("w")}; }}'
    dispatch = project.start_dispatch([job("w", script, retries=1)])
    worker = project.process("w")

    project.tmux(how, *(["-t", worker_panes(project)[0][1]] if how == "kill-pane" else []))

    row = project.finish(dispatch).rows["w"]
    assert (row["status"], row["attempt"], row["backend"]) == ("completed", 2, "tmux-pane")
    assert project.events("attempt.ended")[0]["message"] == "ended by the closing of its pane"
    assert not is_alive(worker)


def test_ctrl_c_in_a_pane_ends_its_worker_and_ctrl_z_does_nothing(project):
    dispatch = project.start_dispatch([job("w", held("w"))])
    worker = project.process("w")
    [(_, pane, _, _, pane_pid)] = worker_panes(project)
    wait_until(lambda: psutil.Process(int(pane_pid)).cmdline()[-1] == "okstra-pane")

    project.tmux("send-keys", "-t", pane, "C-z", "C-c")

    assert project.finish(dispatch).endings == {"w": ("error", "signal")}
    assert project.events("attempt.ended")[0]["message"] == "ended by SIGINT"
    assert not is_alive(worker)


def test_a_supervisor_that_is_killed_as_a_pane_opens_leaves_no_socket(project):
    note_socket = f'cd {project.root}; echo "$*" | grep -o "[^ ]*/slot" > socket'
    stall = f"{note_socket}; {held('tmux')}; exit 1"
    project.install(
        "tmux", f'case "$*" in *new-session*) {stall};; esac; exec {shutil.which("tmux")} "$@"'
    )
    dispatch = project.start_dispatch([job("w", "true")])
    project.process("tmux")
    folder = os.path.dirname(project.read("socket"))
    assert os.listdir(folder) == ["slot"]

    dispatch.kill()

    wait_until(lambda: not os.path.exists(folder))


@pytest.mark.timeout(60)
@pytest.mark.parametrize("moment", ["before the wait", "during the wait"])
async def test_a_server_that_dies_as_a_pane_opens_is_not_waited_for(project, monkeypatch, moment):
    def kill_server_at(now, function):
        def wrapped(*arguments):
            result = function(*arguments)
            if now == moment:
                project.tmux("kill-server")
            return result

        return wrapped

    monkeypatch.setattr(screens, "_CONNECT_SECONDS", math.inf)
    monkeypatch.setattr(screens, "holder_argv", lambda *_: ["sleep", "600"])
    monkeypatch.setattr(Tmux, "create", kill_server_at("before the wait", Tmux.create))
    monkeypatch.setattr(PaneLayout, "exists", kill_server_at("during the wait", PaneLayout.exists))
    layout = RunLayout(project.root, "key", "type", 1)

    with pytest.raises(BackendUnavailable, match="the new pane did not start"):
        await screens.TmuxScreens(layout, Tmux(project.socket), None, print, None).prepare()


def test_more_panes_are_kept_than_one_tmux_command_can_name(project):
    tmux = Tmux(project.socket)
    pane = tmux.create(["new-session", "-d", *PRINT_PANE, "sleep", "600"])

    PaneLayout(tmux, None).keep([pane] * 1000)

    assert project.tmux("show-options", "-pv", "-t", pane.id, "remain-on-exit") == "on\n"


def test_one_runs_boundary_spares_anothers_panes(project):
    project.dispatch([job("w", held("w"))], "--detach")
    worker = project.process("w")

    assert project.dispatch([job("brief", "true")]).code == 0

    assert len(worker_panes(project)) == 1
    assert is_alive(worker)


def test_a_big_round_keeps_few_finished_panes_but_counts_them_all(project):
    names = [f"j{n}" for n in range(24)]
    project.dispatch(
        [*(job(n, "true") for n in names), job("w", held("w"), dependsOn=names)],
        "--detach",
        concurrency=2,
    )
    project.process("w")
    assert len(worker_panes(project)) <= 18
    project.release("w")

    assert project.okstra("wait").code == 0
    assert checkpoints(project) == ["PROGRESS: phase-batch-cleanup panes=25"]


def test_keep_panes_prints_the_command_that_closes_them(project):
    done = project.dispatch([job("a", "true"), job("b", "echo kept", round=2)], "--keep-panes")

    [(_, pane, title, _, _)] = worker_panes(project)
    assert re.fullmatch(r"sh-b-\d+", title)
    assert "kept" in project.tmux("capture-pane", "-p", "-S", "-", "-t", pane)
    assert done.json["closePanesCommand"] in done.stderr
    subprocess.run(done.json["closePanesCommand"], shell=True, env=project.env, check=True)
    assert project.panes("pane_id") == []


@pytest.mark.parametrize("wanted", ["tmux-pane", "cmux-pane"])
def test_a_backend_that_is_not_there_degrades_and_says_so(project, wanted):
    project.install("tmux", "echo 'unknown option -- p' >&2; exit 1")
    project.flags = []
    done = project.dispatch([job("w", "true", backend=wanted)])

    row = json.loads(project.read(done.json["teamStatePath"]))["workers"][0]
    assert (row["status"], row["backend"], row["degradedFrom"]) == (
        "completed",
        "cli-wrapper",
        wanted,
    )


@pytest.mark.parametrize("wanted", ["tmux-pane", "cmux-pane"])
def test_an_agent_that_degrades_has_its_tools_set_up_once(project, wanted):
    project.install("tmux", "exit 1")
    project.install("claude", f"cat {recording('claude', 'ok')}")
    project.env["PATTERN"] = "${NOT_A_VARIABLE}"
    servers = {"docs": {"command": "true", "args": ["${PATTERN}"]}}
    project.flags = []

    done = project.dispatch([agent("w", "claude", backend=wanted, mcpServers=servers)])

    assert done.endings == {"w": ("completed", None)}
    assert done.rows["w"]["degradedFrom"] == wanted
