"""Which checkout, and which run, a command means when it is not told."""

import json
import shutil

import psutil
import pytest

from okstra.hosts import reminder
from okstra.journal.project import find_project_root, find_run, okstra_home
from okstra.util.errors import BadInput
from tests.shop import MEND, MENDED, Shop, ending
from tests.support import held, job


def test_work_in_a_nested_worktree_builds_on_that_worktree(project):
    shop, main = Shop(project), project.root
    earlier = project.dispatch([job("w", "true")]).json["runId"]
    shop.git("worktree", "add", "-q", ".worktrees/feat")
    project.root = main / ".worktrees/feat"

    for reference in ([], ["dispatch-001"]):
        assert f"--project-root {main}`" in project.okstra("status", *reference).stderr
    assert project.okstra("status", earlier, "--project-root", main).code == 0
    assert project.okstra("status", earlier).code == 0  # A whole id works from any folder.

    project.write("feature.txt", "only here\n")
    shop.commit()
    done = shop.implement(implement=MEND)

    assert ending(done) == (0, "passed")
    assert done.json["runDir"].startswith(f"{project.root}/.okstra/")
    [branch, _stage] = shop.git("branch", "--list", "--format=%(refname)", "okstra/*").split()
    assert shop.file_on(branch, "feature.txt").strip() == "only here"
    assert shop.file_on(branch, "calc.sh").strip() == MENDED.strip()
    assert f"--project-root {main}`" in project.okstra("status", "dispatch-001").stderr


@pytest.mark.parametrize(("holds", "expected"), [("outside", "notes"), ("tasks", "")])
def test_okstras_default_home_is_no_project_unless_it_was_used_as_one(
    tmp_path, monkeypatch, holds, expected
):
    for folder in (f".okstra/{holds}", "notes"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OKSTRA_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.chdir(tmp_path / "notes")

    assert find_project_root() == tmp_path.resolve() / expected
    assert reminder.project_root(".", str(okstra_home())) == str(find_project_root())


def test_a_worker_in_okstras_own_copy_finds_its_run_and_one_elsewhere_does_not(
    project, monkeypatch
):
    run = project.dispatch([job("w", "true")]).json
    monkeypatch.setenv("OKSTRA_HOME", project.env["OKSTRA_HOME"])
    monkeypatch.setenv("OKSTRA_RUN_DIR", run["runDir"])
    frozen = project.root / run["runDir"] / "checkouts/dispatch-001/review"

    for copy in (frozen, okstra_home() / "worktrees/project-1234/task-s1"):
        assert find_run(copy, run["runId"]).root == project.root
        assert find_run(copy, None).root == project.root
    with pytest.raises(BadInput, match="there is no run"):
        find_run(project.home / "scratch", None)


def test_a_bare_command_names_an_older_run_that_is_not_finished(project):
    older = project.dispatch([job("w", held("w"))], "--detach").json["runId"]
    newest = project.dispatch([job("w", "true")]).json["runId"]

    for command in ("wait", "resume", "cancel"):
        done = project.okstra(command, "--json")
        assert done.json["runId"] == newest
        assert f"{older} is in-progress" in done.stderr
        assert f"`okstra {command} {older}`" in done.stderr
    assert older not in project.okstra("wait", newest).stderr
    logged = project.okstra("resume", "--log-format", "json").stderr.splitlines()
    assert older in str(list(map(json.loads, logged)))

    project.release("w")
    assert project.okstra("wait", older).code == 0
    assert older not in project.okstra("wait").stderr


def test_a_run_whose_files_were_deleted_is_named_with_the_cause(project):
    run = project.dispatch([job("w", held("w"))], "--detach").json
    psutil.Process(run["supervisorPid"]).kill()
    assert project.okstra("wait", "--json").json["status"] == "interrupted"
    shutil.rmtree(project.root / ".okstra")

    for reference in ([], [run["runId"]], ["dispatch-001"]):
        assert "git clean -fdx -e .okstra" in project.okstra("resume", *reference).stderr
    assert "git clean" not in project.okstra("resume", "another-001").stderr
