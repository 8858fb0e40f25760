"""What a job costs through Ray, on okstra's own one-node cluster, against a child process."""

import importlib.util
import json
import time
from datetime import datetime
from functools import partial
from pathlib import Path

from figures import note, report
from harness import Scratch, in_turns
from peers import AT_A_TIME, TRIVIAL

JOBS = 500
CHILD, RAY = "cli-wrapper", "ray"


def _run(backend: str, place: Scratch) -> tuple[float, float]:
    """Milliseconds for each job of a warm run, and the seconds that all the rest took."""
    place.env.pop("RAY_ADDRESS", None)
    warm_up = [{"workerId": f"warm-{n}", "command": [TRIVIAL]} for n in range(AT_A_TIME)]
    jobs = [{"workerId": f"job-{n}", "command": [TRIVIAL], "round": 2} for n in range(JOBS)]
    batch = place.write_json("jobs.json", {"concurrency": AT_A_TIME, "jobs": warm_up + jobs})
    began = time.perf_counter()
    run = place.okstra_json("dispatch", batch, "--backend", backend)
    seconds = time.perf_counter() - began
    if any(row["backend"] != backend for row in run["workers"]):
        raise SystemExit(f"not every job ran on {backend}")
    events = map(json.loads, Path(run["eventsPath"]).read_text().splitlines())
    opened, closed = (datetime.fromisoformat(e["ts"]) for e in events if e.get("round") == 2)
    warm_seconds = (closed - opened).total_seconds()
    return 1000 * warm_seconds / JOBS, seconds - warm_seconds


def run(turns: int) -> None:
    if importlib.util.find_spec("ray") is None:
        note("The cluster is skipped: Ray is not installed.")
        return
    runs = in_turns({backend: partial(_run, backend) for backend in (CHILD, RAY)}, turns)
    a_job = {backend: [each for each, _ in samples] for backend, samples in runs.items()}
    the_rest = {backend: [rest for _, rest in samples] for backend, samples in runs.items()}
    report(f"Each of {JOBS} trivial jobs, once warm", a_job, "ms", versus=CHILD)
    report("Starting, warming up and stopping", the_rest, "s", versus=CHILD)
