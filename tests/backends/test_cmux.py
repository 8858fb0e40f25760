"""What is particular to cmux: splits and tabs, its terminals that outlive their views, clean-up."""

import json
import re
import shutil
import signal
import subprocess

import pytest

from okstra.backends import multiplexer
from okstra.backends.cmux import Cmux
from tests.support import held, is_alive, job, wait_until

pytestmark = pytest.mark.cmux


def tab_of(cmux, worker):
    terminal = worker.environ()["CMUX_TUI_TERMINAL_ID"]
    [tab] = [tab for tab in cmux.other_tabs() if tab["content_id"] == terminal]
    return tab


def assert_only_the_lead_is_left(cmux):
    lead = [cmux.lead["terminal_id"]]
    wait_until(lambda: [terminal["id"] for terminal in cmux("terminal", "list")] == lead)
    wait_until(lambda: not any(map(is_alive, cmux.other_processes())))


def test_a_worker_is_shown_in_a_titled_pane_and_cmux_learns_nothing_of_its_job(project, cmux):
    project.env["MY_API_KEY"] = "not-for-cmux-1"
    script = f"echo visible $A; : not-for-cmux-2; {held('w')}"
    project.dispatch(
        [job("w", script, role="$(false) 'a'", env={"A": "not-for-cmux-3"})], "--detach"
    )
    worker = project.process("w")

    wait_until(lambda: tab_of(cmux, worker)["name"] == f"sh-$(false) 'a'-{worker.pid}")
    tab = tab_of(cmux, worker)
    wait_until(lambda: "visible" in cmux.screen_of(tab))
    assert tab["pane_id"] != cmux.lead["pane_id"]
    known = [cmux.screen_of(tab), *([p.cmdline(), p.environ()] for p in cmux.other_processes())]
    assert "not-for-cmux" not in json.dumps(known)
    stored = [path.read_bytes() for path in project.home.glob(".local/**/*") if path.is_file()]
    assert stored
    assert not any(b"not-for-cmux" in content for content in stored)


def test_four_workers_get_panes_the_rest_tabs_and_the_lead_keeps_the_focus(project, cmux):
    names = "abcdef"
    project.dispatch([job(name, held(name)) for name in names], "--detach", concurrency=6)
    panes = {tab_of(cmux, project.process(name))["pane_id"] for name in names}

    assert (len(panes), len(cmux.other_tabs())) == (4, 6)
    assert cmux.focused_panes() == [cmux.lead["pane_id"]]
    project.release(*names)
    assert project.okstra("wait").code == 0
    assert project.events("progress")[0]["message"] == "PROGRESS: phase-batch-cleanup panes=6"
    assert_only_the_lead_is_left(cmux)


@pytest.mark.parametrize("lead", ["zoomed", "outside"])
def test_with_no_pane_to_split_workers_go_to_a_workspace(project, cmux, lead):
    if lead == "zoomed":
        cmux("pane", cmux.lead["pane_id"], "split", "--right")
        cmux("pane", cmux.lead["pane_id"], "zoom", "--enabled", "true")
    else:
        del project.env["CMUX_TUI_TERMINAL_ID"]
        project.env["OKSTRA_CMUX_SOCKET"] = project.env.pop("CMUX_TUI_SOCKET")
    before = cmux("pane", "list")

    done = project.dispatch([job("a", "true"), job("b", "true"), job("c", "true", round=2)])

    assert (done.code, {row["backend"] for row in done.rows.values()}) == (0, {"cmux-pane"})
    assert [workspace["name"] for workspace in cmux("workspace", "list")] == ["lead", "okstra"]
    assert cmux("pane", "list") == before


@pytest.mark.parametrize(
    ("scope", "key"), [("terminal", "content_id"), ("tab", "id"), ("pane", "pane_id")]
)
def test_a_pane_closed_by_hand_fails_that_attempt(project, cmux, scope, key):
    script = f'[ "$OKSTRA_ATTEMPT" = 2 ] || {{ {held("w")}; }}'
    dispatch = project.start_dispatch([job("w", script, retries=1)])
    worker = project.process("w")

    cmux(scope, tab_of(cmux, worker)[key], "close")

    row = project.finish(dispatch).rows["w"]
    assert (row["status"], row["attempt"], row["backend"]) == ("completed", 2, "cmux-pane")
    assert project.events("attempt.ended")[0]["message"] == "ended by the closing of its pane"
    assert not is_alive(worker)
    assert_only_the_lead_is_left(cmux)


def test_a_dead_cmux_ends_its_workers_and_later_jobs_degrade(project, cmux):
    dispatch = project.start_dispatch([job("w", held("w")), job("later", "true", round=2)])
    ours = [project.process("w"), *cmux.other_processes()]

    cmux.server.kill()

    done = project.finish(dispatch)
    assert done.endings == {"w": ("error", "signal"), "later": ("completed", None)}
    assert done.rows["later"]["degradedFrom"] == "cmux-pane"
    wait_until(lambda: not any(map(is_alive, ours)))


def test_a_cmux_command_that_fails_ends_no_worker(project, cmux):
    real = shutil.which("cmux", path=project.env["PATH"])
    failures = project.root / "failures"
    project.install("cmux", f'[ -e {failures} ] && echo >> {failures} && exit 1; exec {real} "$@"')
    dispatch = project.start_dispatch([job("w", held("w"))])
    project.process("w")

    failures.touch()
    wait_until(lambda: project.read("failures").count("\n") >= 3)
    failures.unlink()
    project.release("w")

    assert project.finish(dispatch).endings == {"w": ("completed", None)}


def test_a_worker_does_not_wait_for_its_title(project, cmux):
    real = shutil.which("cmux", path=project.env["PATH"])
    stall = f"cd {project.root}; {held('rename')}"
    project.install("cmux", f'case "$*" in *" rename "*) {stall};; esac; exec {real} "$@"')
    dispatch = project.start_dispatch([job("w", "true")])
    renaming = project.process("rename")

    wait_until(lambda: project.events("attempt.ended"))

    assert is_alive(renaming)
    project.release("rename")
    assert project.finish(dispatch).endings == {"w": ("completed", None)}


def test_a_cmux_that_hangs_is_waited_for_once(project, cmux, monkeypatch):
    monkeypatch.setattr(multiplexer, "_TIMEOUT_SECONDS", 0.2)
    client = Cmux(shutil.which("cmux", path=project.env["PATH"]), cmux.socket)
    cmux.server.send_signal(signal.SIGSTOP)
    with pytest.raises(multiplexer.NoAnswer):
        client.tabs()
    monkeypatch.setattr(multiplexer, "_TIMEOUT_SECONDS", 60)
    cmux.server.send_signal(signal.SIGCONT)

    with pytest.raises(multiplexer.NoAnswer):
        client.tabs()
    assert not client.is_dead()


def test_a_supervisor_that_is_killed_during_a_split_leaves_no_pane(project, cmux):
    real = shutil.which("cmux", path=project.env["PATH"])
    stall = f'{real} "$@"; cd {project.root}; {held("split")}; exit'
    project.install("cmux", f'case "$*" in *" split "*) {stall};; esac; exec {real} "$@"')
    dispatch = project.start_dispatch([job("w", "true")])
    project.process("split")
    assert len(cmux.other_tabs()) == 1

    dispatch.send_signal(signal.SIGKILL)
    dispatch.wait()
    project.release("split")

    assert_only_the_lead_is_left(cmux)
    assert cmux.focused_panes() == [cmux.lead["pane_id"]]


def test_kept_panes_are_closed_by_the_printed_command_and_no_others(project, cmux):
    done = project.dispatch([job("a", "true"), job("b", "echo kept", round=2)], "--keep-panes")
    [kept] = cmux.other_tabs()
    assert re.fullmatch(r"sh-b-\d+", kept["name"])
    assert "kept" in cmux.screen_of(kept)
    wait_until(lambda: not any(map(is_alive, cmux.other_processes())))
    users = cmux("pane", kept["pane_id"], "run", "--name", kept["name"], "--", "sleep", "600")
    project.dispatch([job("w", held("w"))], "--detach")
    in_flight = tab_of(cmux, project.process("w"))

    listed = project.okstra("trace-cleanup", "--reap", "--list")
    subprocess.run(done.json["closePanesCommand"], shell=True, env=project.env, check=True)

    assert listed.stdout == f"{kept['content_id']}\t{kept['name']}\n"
    assert {tab["id"] for tab in cmux.other_tabs()} == {users["value"]["tab_id"], in_flight["id"]}


def test_doctor_says_whether_the_session_answers(project, cmux):
    def status():
        checks = project.okstra("doctor", "--json").json["checks"]
        return next(check["status"] for check in checks if check["name"] == "cmux")

    assert status() == "ok"
    cmux.server.kill()
    cmux.server.wait()
    assert status() == "warning"
