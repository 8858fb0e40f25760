"""What `okstra watch` costs, itself and the 1,000-job run that it shows."""

import os
import pty
import subprocess
import termios
import threading
import time
from contextlib import suppress
from functools import partial

from figures import report
from harness import OKSTRA, Scratch, cpu_seconds, finish, in_turns, wait_until

JOBS = 1000


def _run(place: Scratch, *, watched: bool) -> tuple[float, float]:
    """Seconds, and the watcher's percent of a core, from the opening of a gate to the run's end."""
    os.mkfifo(place.path / "gate")
    jobs = [{"workerId": f"job-{n}", "command": ["/bin/true"], "round": 2} for n in range(JOBS)]
    batch = place.write_json("jobs.json", [{"workerId": "gate", "command": "cat gate"}, *jobs])
    dispatch = place.start([OKSTRA, "dispatch", batch])
    wait_until(lambda: list(place.path.glob(".okstra/**/gate-*.status.json")))
    watcher = _start_watcher(place) if watched else None
    time.sleep(1.5)
    before, began = cpu_seconds(watcher.pid) if watcher else 0, time.perf_counter()
    (place.path / "gate").write_text("go")
    finish(dispatch)
    seconds = time.perf_counter() - began
    used = cpu_seconds(watcher.pid) - before if watcher else 0
    if watcher:
        finish(watcher)
    return seconds, used / seconds * 100


def _start_watcher(place: Scratch) -> subprocess.Popen[bytes]:
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 120))

    def read_screen() -> None:
        with suppress(OSError):
            while os.read(screen, 65536):
                pass
        os.close(screen)

    threading.Thread(target=read_screen, daemon=True).start()
    env = place.env | {"TERM": "xterm"}
    watcher = subprocess.Popen(
        [OKSTRA, "watch"], cwd=place.path, env=env, stdin=terminal, stdout=terminal
    )
    os.close(terminal)
    return watcher


def run(turns: int) -> None:
    shares = []

    def seconds(place: Scratch, *, watched: bool) -> float:
        elapsed, share = _run(place, watched=watched)
        shares.extend([share] * watched)
        return elapsed

    candidates = {
        "alone": partial(seconds, watched=False),
        "watched": partial(seconds, watched=True),
    }
    report(f"A run of {JOBS:,} jobs", in_turns(candidates, turns), "s", versus="alone")
    report("The watcher's share of a core meanwhile", {"okstra watch": shares}, "%")
