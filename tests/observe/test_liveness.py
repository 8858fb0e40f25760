"""`worker-liveness`, on team-state files written by hand and on supervised runs."""

import json
import os
import subprocess
import time
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from okstra.observe.liveness import LivenessLimits
from okstra.observe.waiting import Target, probe_once
from okstra.util.errors import BadInput
from tests.support import held, job

WRAPPED = {"livenessMode": "wrapper-status", "promptPath": "p.md"}
BEATING = {"livenessMode": "audit-heartbeat", "auditSidecarPath": "audit.md"}


def ago(seconds):
    return (datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()


def write_team(project, *rows, name=".okstra/team.json", **team):
    common = {"workerId": "w", "status": "in-progress", "startedAt": ago(1), "resultPath": "out.md"}
    workers = [
        {key: value for key, value in (common | row).items() if value is not None} for row in rows
    ]
    return project.write(name, json.dumps({"workers": workers, **team}))


def dead_pid():
    with subprocess.Popen(["true"]) as process:
        return process.pid


def sidecar(stage, age, pid=os.getpid):
    return lambda: json.dumps({"stage": stage, "pid": pid(), "startedAt": ago(age)})


def beat(age):
    return lambda: (
        f"# Audit\r\n- PROGRESS: old {ago(9999)}\r\n- PROGRESS: read the code {ago(age)}\r\n"
    )


@pytest.mark.parametrize(
    ("row", "age", "present", "state"),
    [
        (WRAPPED, 10, {}, "live"),
        (WRAPPED, 100, {}, "did-not-launch"),
        (WRAPPED, 100, {"p.log": ("", 5000)}, "live"),
        (WRAPPED, 100, {"p.md.log": ("", 0)}, "live"),
        (WRAPPED, 100, {"audit.md": (beat(0), 0)}, "did-not-launch"),
        (WRAPPED, 100, {"p.md.status.json": (sidecar("started", 99), 0)}, "live"),
        (WRAPPED, 100, {"p.status.json": ('{"stage": "sta', 0)}, "live"),
        (WRAPPED, 100, {"p.status.json": (sidecar("started", 99, dead_pid), 0)}, "stalled"),
        (WRAPPED, 100, {"p.status.json": (sidecar("exited", 99), 0)}, "failed"),
        (
            WRAPPED,
            100,
            {"p.status.json": (sidecar("exited", 99), 0), "out.md": ("x", 0)},
            "completed",
        ),
        (WRAPPED, 10, {"p.status.json": (sidecar("exited", 500), 0)}, "live"),
        (WRAPPED, 10, {"p.status.json": ('{"stage": "exited"}', 500)}, "live"),
        (
            WRAPPED,
            100,
            {"p.status.json": (sidecar("exited", 500), 400), "p.log": ("", 400)},
            "did-not-launch",
        ),
        (BEATING, 200, {}, "live"),
        (BEATING, 400, {}, "stalled"),
        (BEATING, 400, {"audit.md": (beat(100), 5000)}, "live"),
        (BEATING, 400, {"audit.md": (beat(350), 0), "p.log": ("", 0)}, "stalled"),
        (BEATING, 400, {"audit.md": (beat(-9999), 0)}, "stalled"),
        (BEATING, 10, {"audit.md": (beat(5000), 5000)}, "live"),
        (BEATING, 10, {"out.md": ("", 0)}, "live"),
        (BEATING, 10, {"out.md": ("x", 11)}, "completed"),
        (BEATING, 10, {"out.md": ("x", 20)}, "live"),
        (BEATING | {"status": "completed"}, 10, {"out.md": ("x", 20)}, "completed"),
        (BEATING | {"status": "completed"}, 10, {}, "failed"),
        (BEATING | {"status": "error"}, 10, {}, "failed"),
        (BEATING | {"status": "queued", "startedAt": None}, 0, {}, "queued"),
        (BEATING | {"status": "queued", "startedAt": None}, 0, {"out.md": ("x", 99)}, "queued"),
        (BEATING | {"status": "running"}, 10, {}, "live"),
    ],
)
def test_verdicts(project, row, age, present, state):
    for name, (text, file_age) in present.items():
        path = project.write(name, text() if callable(text) else text)
        os.utime(path, (time.time() - file_age,) * 2)
    team = write_team(project, {"startedAt": ago(age)} | row)

    [probe] = probe_once([Target(team, [])], LivenessLimits()).probes

    assert probe.state == state


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ({"auditSidecarPath": "a"}, "livenessMode is missing"),
        ({"livenessMode": "heartbeat"}, 'did you mean "audit-heartbeat"'),
        (
            {"livenessMode": "audit-heartbeat", "auditPath": "a"},
            'auditSidecarPath is missing.*"auditPath"',
        ),
        ({"livenessMode": "wrapper-status", "auditSidecarPath": "a"}, "promptPath is missing"),
        (BEATING | {"startedAt": None, "started": "x"}, 'startedAt is missing.*"started"'),
        (BEATING | {"status": "eror"}, 'did you mean "error"'),
        (BEATING | {"startedAt": "noon"}, 'startedAt: found "noon"'),
        (BEATING | {"workerId": "ww"}, 'unknown worker.*Did you mean "ww"'),
    ],
)
def test_bad_rows_are_refused_with_the_key_and_the_near_miss(project, row, named):
    with pytest.raises(BadInput, match=named):
        probe_once([Target(write_team(project, row), ["w"])], LivenessLimits())


def test_relative_paths_start_at_the_project_root_key(project):
    project.write("elsewhere/out.md", "x")
    team = write_team(project, BEATING, projectRoot=str(project.root / "elsewhere"))

    assert probe_once([Target(team, [])], LivenessLimits()).probes[0].state == "completed"


def test_exit_codes(project):
    def code(row, *flags):
        done = project.okstra("worker-liveness", "--team-state", write_team(project, row), *flags)
        assert done.json["ok"] == (done.code == 0)
        return done.code

    assert code(BEATING) == 0
    assert code(BEATING | {"startedAt": ago(400)}, "--wait") == 1
    assert code(WRAPPED, "--wait", "--launch-grace", 2) == 1
    assert code(BEATING, "--wait", "--timeout", 0.1) == 2
    assert code(BEATING | {"resultPath": None}, "--wait") == 64
    assert code(BEATING, "--wait", "--worker", "stranger") == 64
    assert code(BEATING, "--timeout", "soon") == 64


def test_each_worker_belongs_to_the_team_state_before_it(project):
    first = write_team(
        project, BEATING | {"workerId": "a"}, BEATING | {"workerId": "b"}, {}, name="1.json"
    )
    second = write_team(project, BEATING | {"workerId": "c"}, name="2.json")

    done = project.okstra(
        "worker-liveness",
        "--team-state",
        first,
        "--worker",
        "a",
        "--worker=b",
        "--team-state",
        second,
    )

    assert done.states == {"a": "live", "b": "live", "c": "live"}


@pytest.mark.parametrize("portable", ["", "1"])
def test_a_waiter_may_start_before_the_dispatch(project, portable):
    project.env["OKSTRA_PORTABLE"] = portable
    team = project.root / ".okstra/tasks/adhoc/runs/dispatch/state/team-state-dispatch-001.json"
    waiter = project.start(
        "worker-liveness", "--wait", "--team-state", team, "--worker", "late", "--interval", 600
    )
    run_id = project.dispatch([job("w", held("w"))], "--detach").json["runId"]
    script = (
        f'echo early > "$OKSTRA_RESULT_PATH"; [ "$OKSTRA_ATTEMPT" = 2 ] || exit 1; {held("late")}'
    )
    project.dispatch([job("late", script, retries=1)], "--detach", "--run", run_id)
    project.process("late")
    assert project.okstra("worker-liveness", "--team-state", team).states == {
        "w": "live",
        "late": "live",
    }
    assert waiter.poll() is None

    project.release("late")

    done = project.finish(waiter)
    assert (done.code, done.states) == (0, {"late": "completed"})


def test_a_failure_or_a_dead_supervisor_ends_the_wait(project):
    run = project.dispatch([job("w", held("w")), job("bad", "false")], "--detach").json
    wait = ["worker-liveness", "--wait", "--team-state", run["teamStatePath"]]
    assert project.okstra(*wait).states == {"w": "live", "bad": "failed"}

    waiter = project.start(*wait, "--worker", "w")
    psutil.Process(run["supervisorPid"]).kill()

    done = project.finish(waiter)
    assert (done.code, done.states) == (1, {"w": "stalled"})
    assert "okstra resume" in done.json["probes"][0]["reason"]


def test_a_file_that_is_not_there_yet_hides_no_failure_elsewhere(project):
    failed = write_team(project, BEATING | {"status": "error"})

    done = project.okstra(
        "worker-liveness",
        "--wait",
        "--team-state",
        "later.json",
        "--worker",
        "b",
        "--team-state",
        failed,
    )

    assert (done.code, done.states) == (1, {"b": "queued", "w": "failed"})
