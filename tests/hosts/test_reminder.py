import json
import shlex
import shutil
import subprocess
import sys

import pytest

import okstra
from okstra.hosts import reminder
from okstra.journal.project import find_project_root, okstra_home
from tests.support import held, job, wait_until

REMINDER = "okstra-compact-reminder.sh"


@pytest.fixture
def remind(project, script):
    def run(cwd=project.root, **variables):
        done = script(REMINDER, event={"cwd": str(cwd), "source": "compact"}, **variables)
        assert (done.code, done.stderr) == (0, "")
        return done.stdout

    return run


def next_command(text):
    return shlex.split(text.partition("next: okstra ")[2].partition("\n")[0], comments=True)


def test_a_run_whose_id_is_too_long_for_every_line_keeps_its_next_command(project, remind):
    key = "/".join(["한" * 42] * 4)
    run = project.dispatch([job("slow", held("w"))], "--detach", taskKey=key).json["runId"]

    text = remind()

    assert len(text.encode()) <= 2000
    assert next_command(text) == ["wait", run, "--summary"]


def test_it_leads_back_to_a_live_run_and_then_falls_silent(project, remind):
    run = project.dispatch([job("slow", held("w")), job("later", "true", round=2)], "--detach").json

    text = remind(project.write("src/a.py", "").parent)

    assert f"run dir: {run['runDir']}\n  pending: slow, later\n" in text
    assert "TaskStop" in text
    assert remind(OKSTRA_WORKER_ID="slow") == remind(project.home) == ""
    project.release("w")
    assert project.okstra(*next_command(text)).json["status"] == "completed"
    assert remind() == ""


def test_a_run_whose_supervisor_died_is_to_be_resumed(project, remind):
    supervisor = project.start_dispatch([job("slow", held("w"))])
    project.process("w")
    supervisor.kill()
    wait_until(lambda: project.status().json["status"] == "interrupted")

    text = remind()

    assert "is interrupted" in text
    project.release("w")
    assert project.okstra(*next_command(text)).code == project.okstra("wait").code == 0


@pytest.mark.parametrize("fate", ["ended", "journal deleted", "folder deleted"])
def test_a_stale_entry_is_not_reported(project, remind, fate):
    project.okstra("worker", "start", "--worker", "reviewer")
    active = project.home / ".okstra/active.jsonl"
    listed = b"torn\n[]\n{}\n" + active.read_bytes()
    active.write_bytes(listed)
    finish = next_command(remind())

    if fate == "ended":
        project.okstra(*finish)
    elif fate == "journal deleted":
        project.journal.unlink()
    else:
        shutil.rmtree(project.root / ".okstra/tasks")
    active.write_bytes(listed)

    assert remind() == ""
    active.unlink()  # The fixture's clean-up reads it.


@pytest.mark.parametrize("key", ["k", "/".join(["𠀀" * 32] * 7)])
def test_it_is_bounded_for_many_runs_and_jobs(project, remind, key):
    jobs = [okstra.Job(worker_id=f"{'한' * 40}{n}", command="true") for n in range(50)]
    for _ in range(12):
        with okstra.submit(okstra.Batch(jobs=jobs, task_key=key), project_root=project.root):
            pass

    text = remind()

    assert len(text.encode()) <= 2000
    assert f"{key}/dispatch-012 is interrupted" in text
    assert f"… and {12 - text.count(' is interrupted')} more" in text


def test_a_damaged_journal_is_named(project, remind):
    project.okstra("worker", "start", "--worker", "reviewer")
    project.journal.write_bytes(project.journal.read_bytes() + b"damage\n")
    assert "the journal is damaged" in remind()


@pytest.mark.parametrize("event", ["", "{", "[]", '{"cwd": 1}', '{"cwd": "/no/such/folder"}'])
def test_any_input_exits_0(script, event):
    done = script(REMINDER, event=event)
    assert (done.code, done.stdout, done.stderr) == (0, "", "")


def test_another_projects_run_costs_no_heavy_import(project):
    project.okstra("worker", "start", "--worker", "reviewer")
    nested = project.write("nested/.okstra/project.json", "{}").parents[1]
    code = "import sys, okstra.hosts.reminder as r; r.main(); print(*sys.modules)"

    loaded = subprocess.check_output(
        [sys.executable, "-c", code],
        input=json.dumps({"cwd": str(nested)}),
        env=project.env,
        text=True,
    )

    assert "okstra.hosts.session" in loaded.split()
    assert not {"pydantic", "click", "anyio", "okstra.journal"} & set(loaded.split())


@pytest.mark.parametrize("folder", ["project/a", "project/b/c", "home", "home/git/d", "home/e"])
def test_it_finds_the_project_as_every_command_does(project, monkeypatch, folder):
    top = project.root.parent
    for made in (folder, "project/b/.git", "home/git/.git"):
        (top / made).mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(top / folder)

    assert reminder.project_root(".", str(okstra_home())) == str(find_project_root())
