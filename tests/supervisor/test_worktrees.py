"""Jobs with `"worktree": true`, through the real command."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support import agent, held, job, wait_until

DONE, VIOLATION = ("completed", None), ("error", "write-violation")


def git(project, *arguments):
    argv = ["git", "-c", "user.name=U", "-c", "user.email=u@example.com", *arguments]
    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, check=True)
    return done.stdout.decode().strip()


@pytest.fixture
def repo(project):
    project.write("a.txt", "one\n")
    project.write("src/b.txt", "two\n")
    project.write(".gitignore", ".env\ndeps/\njobs-*.json\n*.pid\n*.go\n.okstra/\n")
    git(project, "init", "-q", "-b", "main")
    git(project, "add", ".")
    git(project, "commit", "-qm", "first")
    return project


def isolated(worker_id, command, **keys):
    return job(worker_id, command, worktree=True, **keys)


def files_changed(repo, row):
    return git(repo, "diff", "--name-only", "main", row["branch"]).split()


def configure(repo, **worktree):
    repo.write(".okstra/project.json", json.dumps({"worktree": worktree}))


def test_each_job_commits_to_a_branch_of_its_own_and_the_checkout_stays_as_it_was(repo, backend):
    repo.write("a.txt", "uncommitted\n")
    index = (repo.root / ".git/index").read_bytes()

    outcome = repo.dispatch(
        [job("x", "cat a.txt > x.txt"), job("y", "rm b.txt", cwd="src"), job("z", "true")],
        defaults={"worktree": True},
    )

    x, y, z = outcome.rows.values()
    assert outcome.endings == {"x": DONE, "y": DONE, "z": DONE}
    assert x["branch"] == "okstra/adhoc/dispatch-001-x"
    assert x["headCommit"] == git(repo, "rev-parse", x["branch"])
    assert git(repo, "show", f"{x['branch']}:x.txt") == "one"
    assert (files_changed(repo, y), files_changed(repo, z)) == (["src/b.txt"], [])
    assert (repo.read("a.txt"), repo.read("x.txt")) == ("uncommitted\n", "")
    assert (repo.root / ".git/index").read_bytes() == index
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    assert f"Branch: {x['branch']} at " in repo.okstra("status").stdout


def test_a_hook_s_variables_do_not_reach_the_worker(repo):
    repo.env |= {"GIT_DIR": f"{repo.root}/.git", "GIT_INDEX_FILE": f"{repo.root}/.git/index"}

    outcome = repo.dispatch([isolated("w", "touch new; git add new")])

    assert files_changed(repo, outcome.rows["w"]) == ["new"]
    assert git(repo, "status", "--porcelain") == ""


def test_a_project_below_the_top_of_its_repository_may_write_all_of_it(repo):
    repo.root /= "src"
    repo.write(".okstra/project.json", "{}")

    outcome = repo.dispatch([isolated("w", "cat b.txt > ../a.txt; touch c.txt")])

    assert outcome.endings == {"w": DONE}
    assert repo.events("attempt.ended")[0]["audit"]["changed"] == ["../a.txt", "c.txt"]


def test_files_stay_between_retries_and_are_committed_once(repo):
    script = "echo $OKSTRA_ATTEMPT >> tries; git diff --quiet main HEAD && [ $OKSTRA_ATTEMPT = 2 ]"

    row = repo.dispatch([isolated("w", script, retries=1)]).rows["w"]

    assert row["status"] == "completed"
    assert git(repo, "show", f"{row['branch']}:tries") == "1\n2"
    assert git(repo, "rev-list", "--count", f"main..{row['branch']}") == "1"


def test_the_work_of_a_failed_job_is_committed_and_kept_when_it_is_tried_again(repo):
    first = repo.dispatch([isolated("w", "ls > seen; [ $OKSTRA_ATTEMPT = 2 ]")]).rows["w"]

    second = repo.okstra("resume", "--retry-failed", "--json").rows["w"]

    assert (first["reason"], second["status"]) == ("exit-nonzero", "completed")
    assert git(repo, "rev-parse", f"{first['branch']}-kept-1") == first["headCommit"]
    assert git(repo, "rev-parse", f"{second['branch']}~") == git(repo, "rev-parse", "main")


@pytest.mark.parametrize("ending", ["echo fine", "exit 1", "sleep 60"])
def test_a_read_only_agent_that_writes_is_not_retried_however_it_ends(repo, ending):
    repo.define_providers(bad=f"echo x > a.txt; {ending}", good="echo fine")
    keys = {"worktree": True, "retries": 2, "fallback": ["good"], "timeoutSeconds": 2}

    row = repo.dispatch([agent("w", "bad", **keys)]).rows["w"]

    assert (row["status"], row["reason"], row["attempt"]) == (*VIOLATION, 1)
    assert row["message"] == "a.txt: modified by a read-only job"
    assert files_changed(repo, row) == []
    assert "+x" in next(repo.root.glob(".okstra/**/worker-results/w-*.patch")).read_text()


def test_set_up_runs_once_with_the_copied_files_and_none_of_it_is_committed(repo):
    repo.write(".env", "KEY=1\n")
    count = repo.home / "count"
    configure(repo, copyFiles=[".env"], setupCommand=f"cp .env made; echo x >> {count}")

    script = "cp made used; [ $OKSTRA_ATTEMPT = 2 ]"
    outcome = repo.dispatch([isolated("w", script, retries=1)])

    assert outcome.endings == {"w": DONE}
    assert files_changed(repo, outcome.rows["w"]) == ["used"]
    assert count.read_text() == "x\n"


@pytest.mark.parametrize(
    ("command", "reason", "cause"),
    [
        ("echo no network; exit 3", "did-not-launch", "no network"),
        ("sleep 60", "deadline", "still running after 1 s"),
    ],
)
def test_a_failed_set_up_fails_its_job_with_the_cause(repo, command, reason, cause):
    configure(repo, setupCommand=command)

    rows = repo.dispatch(
        [isolated("w", "true", retries=2, timeoutSeconds=1), job("p", "true")]
    ).rows

    assert (rows["w"]["reason"], rows["w"]["attempt"]) == (reason, 1)
    assert cause in rows["w"]["message"]
    assert rows["p"]["status"] == "completed"


def test_a_worktree_that_cannot_be_audited_fails_its_job_and_not_the_run(repo):
    outcome = repo.dispatch([isolated("w", 'rm -rf "$PWD"'), isolated("other", "touch new")])

    assert outcome.endings == {"w": ("error", "result-invalid"), "other": DONE}
    assert "could not be audited" in outcome.rows["w"]["message"]


def stop_and_resume(repo, jobs, how=signal.SIGKILL):
    running = repo.start_dispatch(jobs)
    repo.process("w")
    running.send_signal(how)
    repo.finish(running)
    repo.release("w")
    return repo.okstra("resume", "--json")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_work_survives_an_interrupt(repo, how):
    script = f"echo $OKSTRA_ATTEMPT >> tries; {held(repo.root / 'w')}"

    outcome = stop_and_resume(repo, [isolated("w", script)], how)

    assert outcome.endings == {"w": DONE}
    assert git(repo, "show", f"{outcome.rows['w']['branch']}:tries") == "1\n2"


@pytest.mark.parametrize(
    "deed", ["git branch mine", "git -c user.name=W -c user.email=w@x commit --allow-empty -m x"]
)
def test_a_violation_survives_a_kill(repo, deed):
    script = f"[ $OKSTRA_ATTEMPT = 2 ] || {deed}; {held(repo.root / 'w')}"

    assert stop_and_resume(repo, [isolated("w", script)]).endings == {"w": VIOLATION}


def test_a_kill_during_set_up_runs_it_again(repo):
    configure(repo, setupCommand=f"touch half; {held(repo.root / 'w')}; touch whole")

    outcome = stop_and_resume(repo, [isolated("w", "[ -e whole ]")])

    assert outcome.endings == {"w": DONE}
    assert files_changed(repo, outcome.rows["w"]) == []


def test_a_kill_between_the_commit_and_its_event_loses_nothing(repo):
    dying = (
        "import os\n"
        "from okstra.cli.main import main\n"
        "from okstra.supervisor.sidecars import Sidecars\n"
        "Sidecars.mark_exited = lambda *_: os._exit(9)\n"
        "main()"
    )
    arguments = repo.dispatch_arguments([isolated("w", "echo $OKSTRA_ATTEMPT >> tries")])
    subprocess.run([sys.executable, "-c", dying, *arguments], cwd=repo.root, env=repo.env)
    assert git(repo, "show", "okstra/adhoc/dispatch-001-w:tries") == "1"

    outcome = repo.okstra("resume", "--json")

    assert outcome.endings == {"w": DONE}
    assert git(repo, "show", "okstra/adhoc/dispatch-001-w:tries") == "1\n2"


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize(("is_repository", "cause"), [(False, "git init"), (True, "no commit yet")])
def test_without_a_commit_nothing_starts(project, flags, is_repository, cause):
    if is_repository:
        git(project, "init", "-q")

    outcome = project.dispatch([job("p", "touch ran"), isolated("w", "true")], *flags)

    assert outcome.code == 2
    assert cause in outcome.stdout + outcome.stderr
    assert not (project.root / ".okstra/tasks").exists()


@pytest.mark.parametrize(
    ("keys", "flags", "code"),
    [
        ({}, ["--dry-run"], 0),
        ({"dependsOn": ["nobody"]}, [], 2),
        ({"cwd": ".."}, [], 2),
        ({"cwd": ".okstra"}, [], 2),
    ],
)
def test_a_batch_that_does_not_start_makes_no_branch(repo, keys, flags, code):
    outcome = repo.dispatch([isolated("v", "true"), isolated("w", "true", **keys)], *flags)

    assert outcome.code == code
    assert git(repo, "branch", "--list", "okstra/*") == ""


def test_a_batch_of_commands_imports_none_of_this(project):
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"

    imported = project.dispatch([job("p", "true")]).stderr

    assert "okstra.supervisor.attempt" in imported
    assert not any(name in imported for name in ("audited", "shared_folder", "repository"))


@pytest.mark.parametrize("place", ["repo", "project"])
def test_a_change_in_a_shared_folder_is_reported_and_fails_nobody(request, place):
    project = request.getfixturevalue(place)
    for name in ("dirty.txt", "left-alone.txt", "gone.txt"):
        project.write(name, "old")
    script = "touch -r dirty.txt ../t; printf new > dirty.txt; touch -r ../t dirty.txt"
    project.define_providers(
        one=f"{script}; rm gone.txt; echo 1",
        two="echo x > a.txt; mkdir __pycache__; touch __pycache__/m.pyc; echo 2",
    )

    outcome = project.dispatch([agent("a", "one", resultPath="a.md"), agent("b", "two", round=2)])

    assert outcome.code == 0
    assert outcome.json["unattributedChanges"] == ["a.txt", "dirty.txt", "gone.txt"]
    assert project.read("dirty.txt") == "new"
    assert "a.txt, dirty.txt, gone.txt" in project.okstra("status").stdout
    (change,), boundary = project.events("folder.changed"), project.events("progress")[-1]
    assert (change["seq"] < boundary["seq"], boundary["round"]) == (True, 2)


def test_an_isolated_agent_s_write_to_the_checkout_is_reported_even_once_committed(repo):
    commit = "env -u GIT_CONFIG_PARAMETERS git -c user.name=U -c user.email=u@x commit -qam x"
    repo.define_providers(stray=f"cd {repo.root}; echo x > a.txt; {commit}; echo done")

    outcome = repo.dispatch([agent("w", "stray", worktree=True)])

    assert "a.txt" in outcome.json["unattributedChanges"]


def test_the_snapshot_of_a_shared_folder_survives_a_kill(repo):
    repo.define_providers(slow=f"[ -e new ] || touch new; {held('w')}; echo done")

    outcome = stop_and_resume(repo, [agent("w", "slow")])

    assert outcome.json["unattributedChanges"] == ["new"]


def test_a_cancelled_batch_still_reports_its_folder(repo):
    repo.define_providers(slow=f"touch new; {held('w')}")
    running = repo.start_dispatch([agent("w", "slow"), agent("later", "slow", round=2)])
    wait_until(lambda: repo.read("w.pid"))

    repo.okstra("cancel")

    assert repo.finish(running).json["unattributedChanges"] == ["new"]


def writer(worker_id, **keys):
    return agent(worker_id, "claude", **{"access": "write", **keys})


@pytest.mark.parametrize(
    ("jobs", "batch", "is_refused"),
    [
        ([writer("a"), writer("b")], {}, True),
        ([writer("a", cwd="src"), writer("b")], {}, True),
        ([writer("a"), writer("b", dependsOn=["a"]), writer("c", dependsOn=["a"])], {}, True),
        ([writer("a"), writer("b", fallback=["codex"])], {"limits": {"claude": 1}}, True),
        ([writer("a"), writer("b")], {"limits": {"claude": 1}}, False),
        ([writer("a"), writer("b")], {"concurrency": 1}, False),
        ([writer("a"), writer("b", round=2)], {}, False),
        ([writer("a"), writer("b", worktree=True)], {}, False),
        ([writer("a"), writer("b", access="read")], {}, False),
        ([writer("a", cwd="src"), writer("b", cwd=".okstra")], {}, False),
        ([writer("c", dependsOn=["b"]), job("b", "true", dependsOn=["a"]), writer("a")], {}, False),
    ],
)
def test_two_writers_that_could_meet_in_one_folder_are_refused(repo, jobs, batch, is_refused):
    outcome = repo.dispatch(jobs, "--dry-run", **batch)

    assert outcome.code == (2 if is_refused else 0)
    assert ("at the same time" in outcome.stdout + outcome.stderr) == is_refused


def test_resume_removes_a_worktree_that_a_kill_left_after_its_job_had_completed(repo):
    row = repo.dispatch([isolated("w", "pwd > where")]).rows["w"]
    folder = git(repo, "show", f"{row['branch']}:where")
    git(repo, "worktree", "add", folder, row["branch"])
    [journal] = repo.root.glob(".okstra/**/events-*.jsonl")
    journal.write_bytes(journal.read_bytes().partition(b"supervisor.ended")[0])

    assert repo.okstra("resume", "--json").endings == {"w": DONE}

    assert len(git(repo, "worktree", "list").splitlines()) == 1
