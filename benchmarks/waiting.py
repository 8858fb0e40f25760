"""How soon a waiter exits once the result has landed, and what it costs until then."""

import os
import random
import subprocess
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import psutil
from figures import at_most, report
from harness import OKSTRA, Scratch, cpu_seconds, finish, in_turns, wait_until

Waiting = tuple[subprocess.Popen[bytes], Callable[[], object]]
"""A started waiter, and how to make the result land."""

_IDLE_SECONDS = 2


def _gated_run(place: Scratch) -> tuple[str, Callable[[], object]]:
    os.mkfifo(place.path / "gate")
    job = {"workerId": "w", "command": "cat gate > out.md", "resultPath": "out.md"}
    run = place.okstra_json("dispatch", place.write_json("jobs.json", [job]), "--detach")
    return run["teamStatePath"], lambda: (place.path / "gate").write_text("done")


def supervised(place: Scratch) -> Waiting:
    team_state, land = _gated_run(place)
    return place.start([OKSTRA, "worker-liveness", "--wait", "--team-state", team_state]), land


def whole_run(place: Scratch) -> Waiting:
    _, land = _gated_run(place)
    return place.start([OKSTRA, "wait", "--json"]), land


def by_hand(place: Scratch) -> Waiting:
    row = {
        "workerId": "w",
        "startedAt": datetime.now(UTC).isoformat(),
        "livenessMode": "audit-heartbeat",
        "auditSidecarPath": "audit.md",
        "resultPath": "out.md",
    }
    team_state = place.write_json("team.json", {"workers": [row]})
    waiter = place.start([OKSTRA, "worker-liveness", "--wait", "--team-state", team_state])
    return waiter, lambda: (place.path / "out.md").write_text("done")


def shell_loop(place: Scratch) -> Waiting:
    waiter = place.start(["sh", "-c", "until [ -s out.md ]; do sleep 0.1; done"])
    return waiter, lambda: (place.path / "out.md").write_text("done")


def _has_settled(waiter: subprocess.Popen[bytes]) -> bool:
    before = cpu_seconds(waiter.pid)
    time.sleep(0.2)
    is_asleep = psutil.Process(waiter.pid).status() == psutil.STATUS_SLEEPING
    return is_asleep and cpu_seconds(waiter.pid) - before < 0.005


def _milliseconds_to_exit(begin: Callable[[Scratch], Waiting], place: Scratch) -> float:
    waiter, land = begin(place)
    wait_until(lambda: _has_settled(waiter))
    time.sleep(random.random() / 4)  # Out of step with any polling.
    land()
    landed = time.perf_counter()
    finish(waiter)
    elapsed = time.perf_counter() - landed
    time.sleep(0.3)  # The supervisor's last writes.
    return elapsed * 1000


def _percent_of_a_core(begin: Callable[[Scratch], Waiting], place: Scratch) -> float:
    waiter, land = begin(place)
    wait_until(lambda: _has_settled(waiter))
    before = cpu_seconds(waiter.pid)
    time.sleep(_IDLE_SECONDS)
    used = cpu_seconds(waiter.pid) - before
    land()
    finish(waiter)
    time.sleep(0.3)
    return used / _IDLE_SECONDS * 100


def run(turns: int) -> None:
    ours = {
        "worker-liveness --wait, supervised row": supervised,
        "worker-liveness --wait, hand-written row": by_hand,
        "wait": whole_run,
    }
    waiters = ours | {"a shell loop that sleeps 0.1 s": shell_loop}
    timed = {name: partial(_milliseconds_to_exit, begin) for name, begin in waiters.items()}
    samples = in_turns(timed, turns)
    report("From the result landing to the waiter's exit", samples, "ms")
    for name in ours:
        if "--wait" in name:
            at_most(20, f"{name}: ms", samples[name])
    idle = {name: partial(_percent_of_a_core, begin) for name, begin in ours.items()}
    report("An idle waiter's share of a core", in_turns(idle, 1), "%")
