import json
import stat
import subprocess

import pytest

from okstra.journal.project import find_project_root
from tests.support import held, job


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        (["a/.okstra", "a/b/.git"], "a/b"),
        (["a/.git", "a/b/.okstra"], "a/b"),
        (["a/.okstra", "a/b/.okstra"], "a/b"),
        (["a/.git"], "a"),
        (["a/.git", ".okstra"], "a"),
        ([".okstra"], "a/b/c"),
    ],
)
def test_the_project_root(tmp_path, monkeypatch, markers, expected):
    for folder in ["a/b/c", *markers]:
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setenv("OKSTRA_HOME", str(tmp_path / ".okstra"))
    monkeypatch.chdir(tmp_path / "a/b/c")

    assert find_project_root() == tmp_path.resolve() / expected


def test_a_runs_files_are_where_the_manual_says_private_and_unseen_by_git(project):
    subprocess.run(["git", "init", "-q"], cwd=project.root, env=project.env, check=True)
    done = project.dispatch([job("w", "echo hi")], taskKey="shop/bugs/x", taskType="analysis")

    run_dir = ".okstra/tasks/shop/bugs/x/runs/analysis"
    assert done.json["runId"] == "shop/bugs/x/analysis-001"
    assert done.json["eventsPath"] == f"{project.root}/{run_dir}/logs/events-analysis-001.jsonl"
    team = json.loads(project.read(f"{run_dir}/state/team-state-analysis-001.json"))
    assert (team["status"], team["errorsLogPath"]) == (
        "completed",
        f"{run_dir}/logs/errors-analysis-001.jsonl",
    )
    assert team["workers"][0]["logPath"] == f"{run_dir}/prompts/w-prompt-analysis-001.log"
    assert project.read(f"{run_dir}/worker-results/w-analysis-001.md") == "hi\n"
    assert stat.S_IMODE((project.root / ".okstra/tasks").stat().st_mode) == 0o700
    git = subprocess.run(
        ["git", "status", "-s"], cwd=project.root, env=project.env, capture_output=True
    )
    assert git.stdout == b"?? jobs-0.json\n"


def test_a_moved_project_still_opens_and_resumes(project):
    (project.root / "sub").mkdir()
    script = 'test -e ok && pwd > "$OKSTRA_RESULT_PATH"'
    project.dispatch([job("w", script, cwd=str(project.root / "sub"), resultPath="out.md")])
    project.root = project.root.rename(project.root.with_name("moved here"))
    project.write("sub/ok", "")

    assert project.okstra("resume", "--retry-failed").code == 0
    assert project.read("out.md") == f"{project.root}/sub\n"


def test_active_lists_a_run_only_while_it_is_unfinished(project):
    active = project.home / ".okstra/active.jsonl"
    run = project.dispatch([job("w", held("w"))], "--detach").json

    entry = json.loads(active.read_text())
    assert (entry["runId"], entry["status"]) == (run["runId"], "in-progress")
    assert f"{entry['projectRoot']}/{entry['runDirRel']}" == run["runDir"]
    project.release("w")
    project.okstra("wait")
    assert active.read_text() == ""


def test_an_unwritable_home_does_not_stop_a_run(project):
    project.env["OKSTRA_HOME"] = str(project.write("a-file", "") / "home")

    assert project.dispatch([job("w", "true")]).code == 0
