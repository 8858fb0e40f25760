"""One suite for every backend: nothing outlives its attempt, and no work is lost or repeated."""

import os
import resource
import signal
import sys

import psutil
import pytest

from tests.fork_server import Limits
from tests.support import held, is_alive, job, wait_until

pytestmark = pytest.mark.usefixtures("backend")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="best effort without a subreaper")

ESCAPES = {
    "background": "sh -c '{}' &",
    "deaf": "sh -c 'trap \"\" TERM; {}' &",
    "session": "setsid sh -c '{}' &",
    "daemon": "(setsid env -i /bin/sh -c '{}' >/dev/null 2>&1 &) &",
}


def escaping(names=ESCAPES):
    """Shell that leaves children behind, each in its own way."""
    return " ".join(ESCAPES[name].format(f"echo $$ > {name}.pid; exec sleep 600") for name in names)


@on_linux
@pytest.mark.parametrize("ending", ["exit", "cancel", "sigterm"])
def test_nothing_outlives_its_attempt(project, ending):
    dispatch = project.start_dispatch([job("w", f"{escaping()} {held('w')}")])
    tree = [project.process(name) for name in [*ESCAPES, "w"]]

    if ending == "exit":
        project.release("w")
        assert project.finish(dispatch).code == 0
    elif ending == "cancel":
        assert project.okstra("cancel").code == 0
    else:
        dispatch.terminate()
        assert project.finish(dispatch).code == 143

    assert not any(map(is_alive, tree))


def test_the_portable_fallback_ends_the_tree_too(project, backend):
    if backend == "ray":
        pytest.skip("the node's own environment chooses the fallback")
    project.env["OKSTRA_PORTABLE"] = "1"
    names = ["background", "deaf"]
    dispatch = project.start_dispatch([job("w", f"{escaping(names)} {held('w')}")])
    tree = [project.process(name) for name in names]

    project.release("w")

    assert project.finish(dispatch).code == 0
    assert not any(map(is_alive, tree))


def test_sigterm_comes_first_with_time_to_clean_up(project):
    script = f"trap 'sleep 0.3; echo tidy > tidied; exit 0' TERM; {held('w')}"
    dispatch = project.start_dispatch([job("w", script)])
    project.process("w")

    project.okstra("cancel")

    assert project.read("tidied") == "tidy\n"
    assert project.finish(dispatch).endings == {"w": ("cancelled", "cancelled")}


@on_linux
def test_a_siblings_processes_are_never_touched(project):
    keeper = job("keeper", f"{escaping(['daemon'])} {held('keeper')}")
    run = project.dispatch(
        [keeper, job("brief", f"{escaping(['session'])} {held('brief')}")], "--detach"
    )
    kept, ended = project.process("daemon"), project.process("session")

    project.release("brief")
    team_state = run.json["teamStatePath"]
    assert (
        project.okstra(
            "worker-liveness", "--wait", "--team-state", team_state, "--worker", "brief"
        ).code
        == 0
    )

    assert (is_alive(kept), is_alive(ended)) == (True, False)


@on_linux
def test_sigkill_of_the_supervisor_leaves_nothing_and_resume_repeats_nothing(project):
    jobs = [
        job("done", "echo done >> ran"),
        job(
            "w",
            f'echo w >> ran; [ "$OKSTRA_ATTEMPT" = 2 ] && exit; {escaping()} {held("w")}',
            dependsOn=["done"],
        ),
        job("later", "echo later >> ran", round=2),
    ]
    supervisor = psutil.Process(project.dispatch(jobs, "--detach").json["supervisorPid"])
    tree = [project.process(name) for name in [*ESCAPES, "w"]]
    helpers = tree[-1].parents()[:2]

    supervisor.kill()

    wait_until(lambda: not any(map(is_alive, tree + helpers)), seconds=5)
    wait_until(lambda: not project.panes("pane_id"))
    assert project.status().json["status"] == "interrupted"
    resumed = project.okstra("resume", "--json")
    assert (resumed.code, resumed.json["status"]) == (0, "completed")
    assert project.read("ran").split() == ["done", "w", "w", "later"]


def test_resume_waits_until_the_earlier_attempt_is_gone(project):
    script = f"""
        if [ "$OKSTRA_ATTEMPT" = 2 ]; then ! kill -0 "$(cat w.pid)"; exit; fi
        trap '' TERM; {held("w")}
    """
    dispatch = project.start_dispatch([job("w", script)])
    project.process("w")

    dispatch.kill()
    dispatch.wait()

    assert project.okstra("resume", "--json").endings == {"w": ("completed", None)}


def test_two_resumes_at_once_run_each_job_once(project):
    rest = [job(f"j{n}", f"echo j{n} >> ran", round=2) for n in range(6)]
    dispatch = project.start_dispatch([job("first", held("first")), *rest])
    project.process("first")
    dispatch.kill()
    dispatch.wait()
    project.release("first")

    resumes = [project.start("resume", "--json") for _ in range(3)]

    assert [project.finish(resume).json["status"] for resume in resumes] == ["completed"] * 3
    assert sorted(project.read("ran").split()) == [f"j{n}" for n in range(6)]


@pytest.mark.parametrize("signum", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_a_signal_interrupts_the_run_and_it_can_be_resumed(project, signum):
    jobs = [job("w", held("w")), job("next", ["true"], dependsOn=["w"])]
    arguments = project.dispatch_arguments(jobs)
    dispatch = project.start(*arguments)
    worker = project.process("w")

    dispatch.send_signal(signum)

    done = project.finish(dispatch)
    assert (done.code, done.json["status"]) == (128 + signum, "interrupted")
    assert done.endings == {"w": ("cancelled", "interrupted"), "next": ("queued", None)}
    assert not is_alive(worker)
    assert project.panes("pane_id") == []
    project.release("w")
    assert project.okstra("resume").code == 0


def test_sighup_stays_ignored_under_nohup(project):
    dispatch = project.start(*project.dispatch_arguments([job("w", held("w"))]), prefix=["nohup"])
    project.process("w")

    dispatch.send_signal(signal.SIGHUP)
    project.release("w")

    assert project.finish(dispatch).code == 0


@on_linux
def test_a_killed_slot_leaves_no_tree_and_fails_only_its_attempt(project):
    script = f"""
        if [ "$OKSTRA_ATTEMPT" = 2 ]; then ! kill -0 "$(cat deaf.pid)"; exit; fi
        {escaping(["deaf"])} {held("w")}
    """
    dispatch = project.start_dispatch([job("w", script, retries=1)])
    project.process("deaf")

    project.process("w").parent().kill()

    assert project.finish(dispatch).endings == {"w": ("completed", None)}
    assert [event["reason"] for event in project.events("attempt.ended")] == ["signal", None]


def test_a_worker_that_outlived_all_of_okstra_is_not_overlapped(project, backend):
    if backend == "ray":
        pytest.skip("a process on a node cannot be looked for from here")
    dispatch = project.start_dispatch([job("w", held("w"))])
    worker = project.process("w")
    wait_until(lambda: list(project.root.glob(".okstra/**/*.status.json")))
    slot, guardian = worker.parents()[:2]
    for process in (slot, guardian):
        process.suspend()
    dispatch.kill()
    slot.kill()
    guardian.kill()
    wait_until(lambda: project.status().json["status"] == "interrupted")

    refused = project.okstra("resume")

    assert refused.code == 1
    assert f"still runs as pid {worker.pid}" in refused.stderr
    project.release("w")
    wait_until(lambda: not is_alive(worker))
    assert project.okstra("resume").code == 0


def test_a_detached_run_is_outside_the_callers_group_and_tree(project):
    arguments = project.dispatch_arguments([job("w", held("w"))], "--detach")
    caller = project.start(
        *arguments, prefix=["sh", "-c", '"$@"; exec sleep 600', "sh"], start_new_session=True
    )
    caller.stdout.readline()
    supervisor = psutil.Process(project.status().json["supervisorPid"])
    assert caller.pid not in [parent.pid for parent in supervisor.parents()]

    os.killpg(caller.pid, signal.SIGKILL)  # The group that was made just above.
    project.release("w")

    assert project.okstra("wait").code == 0


def test_an_unwritable_folder_stops_the_run_with_one_message(project):
    jobs = [
        job("first", "echo ran >> count; touch out"),
        job("second", 'echo x > "$OKSTRA_RESULT_PATH"', round=2, resultPath="out/x.md"),
    ]
    done = project.dispatch(jobs)

    assert (done.code, done.json["status"]) == (1, "interrupted")
    [message] = [line for line in done.stderr.splitlines() if line.startswith("okstra:")]
    assert str(project.root / "out") in message
    assert "okstra resume" in message
    (project.root / "out").unlink()
    assert project.okstra("resume").code == 0
    assert project.read("count") == "ran\n"


def limit_file_size(size):
    return Limits({resource.RLIMIT_FSIZE: size})


def test_a_full_disk_under_a_log_stops_the_run(project):
    jobs = [
        job("big", "head -c 300000 /dev/zero", dependsOn=["small"]),
        job("small", "echo ran >> count"),
    ]
    done = project.okstra(*project.dispatch_arguments(jobs), preexec_fn=limit_file_size(100_000))

    assert (done.code, done.json["status"]) == (1, "interrupted")
    assert done.stderr.count("File too large") == 1
    wait_until(lambda: not project.panes("pane_id"))
    resumed = project.okstra("resume", "--json")
    assert resumed.code == 0
    assert os.path.getsize(resumed.rows["big"]["resultPath"]) == 300_000
    assert project.read("count") == "ran\n"


def test_a_full_disk_under_the_journal_stops_the_run(project):
    jobs = [
        job("sleeper", held("w")),
        job("w", "until [ -e w.pid ]; do sleep 0.05; done; test -e w.go", retries=50),
    ]
    done = project.okstra(*project.dispatch_arguments(jobs), preexec_fn=limit_file_size(3900))

    assert done.code == 1
    assert done.stderr.count("File too large") == 1
    assert "events-dispatch-001.jsonl" in done.stderr
    project.release("w")
    assert project.okstra("resume").code == 0
    assert [event["seq"] for event in project.events()] == list(range(1, len(project.events()) + 1))


def test_unread_and_closed_outputs_neither_stall_nor_corrupt(project):
    name = "w" * 100
    jobs = [job(f"{name}{n}", "seq 20000") for n in range(4)]
    dispatch = project.start_dispatch([job("gate", held("gate")), *jobs])
    project.process("gate")
    follower = project.start("logs", "-f")  # Nobody reads it, so it fills its pipe and blocks.
    dispatch.stdout.close()
    dispatch.stderr.close()
    dispatch.stdout = dispatch.stderr = None

    project.release("gate")

    assert dispatch.wait(timeout=60) == 0
    lines = project.finish(follower).stdout.splitlines()
    assert [line.split("| ")[1] for line in lines if line.startswith(f"[{name}3] |")] == [
        str(n) for n in range(1, 20001)
    ]
