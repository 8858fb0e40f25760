"""A run whose journal is locked or deleted by somebody else, or that has few files to open."""

import fcntl
import resource
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.fork_server import Limits
from tests.support import held, is_alive, job, wait_until


@contextmanager
def journal_locked(project):
    with project.journal.open("rb") as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)
        yield


def leave_an_event_waiting(project):
    """End the job "quick", whose last event the supervisor then has to write."""
    quick = project.process("quick")
    project.release("quick")
    wait_until(lambda: not is_alive(quick))


def test_a_deadline_ends_its_worker_while_another_process_holds_the_lock(project):
    dispatch = project.start_dispatch(
        [job("w", held("w"), timeoutSeconds=2), job("quick", held("quick"))]
    )
    worker = project.process("w")
    project.process("quick")

    with journal_locked(project):
        leave_an_event_waiting(project)
        wait_until(lambda: not is_alive(worker))

    assert project.finish(dispatch).endings == {
        "w": ("timeout", "deadline"),
        "quick": ("completed", None),
    }


def test_sigterm_ends_the_workers_while_another_process_holds_the_lock(project):
    dispatch = project.start_dispatch([job("w", held("w")), job("quick", held("quick"))])
    worker = project.process("w")
    project.process("quick")

    with journal_locked(project):
        leave_an_event_waiting(project)
        pattern = "quick-*.status.json"
        wait_until(lambda: any("exited" in f.read_text() for f in project.root.rglob(pattern)))
        dispatch.terminate()
        wait_until(lambda: not is_alive(worker))

    done = project.finish(dispatch)
    assert (done.code, done.endings) == (
        143,
        {"w": ("cancelled", "interrupted"), "quick": ("completed", None)},
    )


def test_ctrl_c_gives_up_on_a_lock_that_is_never_released(project):
    dispatch = project.start_dispatch([job("w", held("w"))])
    worker = project.process("w")

    with journal_locked(project):
        dispatch.send_signal(signal.SIGINT)
        done = project.finish(dispatch)

    assert (done.code, done.json["status"], is_alive(worker)) == (1, "interrupted", False)
    assert f"another process has held the lock on {project.journal}" in done.json["message"]
    project.release("w")
    assert project.okstra("resume", "--json").endings == {"w": ("completed", None)}


@pytest.mark.parametrize(("rival", "code"), [("other", 0), ("slow", 2)])
def test_a_batch_is_checked_outside_the_lock_and_again_if_another_came_first(project, rival, code):
    subprocess.run(["git", "init", "-q"], cwd=project.root, env=project.env, check=True)
    commit = ["git", "-c", "user.name=A", "-c", "user.email=a@b.c", "commit", "--allow-empty"]
    subprocess.run([*commit, "-qm", "First"], cwd=project.root, env=project.env, check=True)
    run_id = project.dispatch([job("first", "true")]).json["runId"]
    project.install(
        "git", f'cd {project.root}; {held("git")}; cd - >/dev/null; PATH=${{PATH#*:}} git "$@"'
    )
    slow = project.start_dispatch([job("slow", "true", worktree=True)], "--run", run_id)
    wait_until(lambda: project.read("git.pid"))

    assert project.dispatch([job(rival, "true")], "--run", run_id).code == 0

    project.release("git")
    done = project.finish(slow)
    assert (done.code, "duplicate id" in done.stderr) == (code, bool(code))


def test_git_clean_during_a_run_is_named_with_a_step_that_works(project, backend):
    subprocess.run(["git", "init", "-q"], cwd=project.root, env=project.env, check=True)
    clean = ["git", "clean", "-qfdx", "-e", "*.pid", "-e", "jobs-*"]
    arguments = project.dispatch_arguments(
        [job("w", held("w")), *(job(f"busy-{n}", "sleep 0.01") for n in range(2000))]
        if backend == "cli-wrapper"
        else [job("w", held("w"))],
        concurrency=2,
    )
    dispatch = project.start(*arguments, stderr=(project.home / "stderr").open("w"))
    worker = project.process("w")
    waiter = project.start("wait", "--json")
    subprocess.run([*clean, "-e", ".okstra"], cwd=project.root, env=project.env, check=True)
    assert project.status().json["status"] == "in-progress"

    subprocess.run(clean, cwd=project.root, env=project.env, check=False)

    done = project.finish(dispatch)
    assert (done.code, is_alive(worker), project.panes("pane_id")) == (1, False, [])
    assert "git clean -fdx -e .okstra" in done.json["error"]
    assert "okstra resume" not in (project.home / "stderr").read_text() + done.stdout
    assert project.finish(waiter).code != 0


@pytest.mark.parametrize("flags", [[], ["--detach"]])
def test_a_low_limit_on_open_files_means_fewer_jobs_at_once(project, flags):
    limit_files = Limits({resource.RLIMIT_NOFILE: 64})
    jobs = [job(f"w{number}", ["sleep", "0.1"]) for number in range(80)]
    arguments = project.dispatch_arguments(jobs, "--concurrency", 80, *flags)

    done = project.okstra(*arguments, preexec_fn=limit_files)

    assert (done.code, project.okstra("wait").code) == (0, 0)
    [lowered] = project.events("concurrency.lowered")
    assert 1 < lowered["concurrency"] < 64
    assert f"at most {lowered['concurrency']} jobs run at a time, not 80" in done.stderr
