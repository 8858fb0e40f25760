"""A probe and `status --summary` in a run of 100,000 jobs, against a run of one.

One big run serves for all three states: it is timed while its jobs run, then after its supervisor
was killed, and then after a resume has finished it.
"""

import json
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from figures import Samples, at_most, note, ratios, report
from harness import OKSTRA, Scratch, scratch, wait_until
from throughput import trivial_batch

from okstra.contracts.jobs import MAX_JOBS

_BIG, _ONE = f"{MAX_JOBS:,} jobs", "one job"
_TEAM_STATES = ".okstra/tasks/*/runs/*/state/team-state-*.json"


def _summary(place: Scratch) -> dict[str, dict[str, int]]:
    return dict(json.loads(place.output([OKSTRA, "status", "--summary"])))


def _team_state(place: Scratch) -> Path | None:
    return next(place.path.glob(_TEAM_STATES), None)


@contextmanager
def _supervised(place: Scratch, batch: str, until: str) -> Iterator[None]:
    """Start a run and wait for a job with the status `until`. Kill its supervisor at the end."""
    supervisor = place.start([OKSTRA, "dispatch", batch])
    try:
        wait_until(lambda: _team_state(place) and _summary(place)["counts"][until], seconds=300)
        yield
    finally:
        supervisor.kill()
        supervisor.wait()


def _milliseconds(place: Scratch, argv: list[str]) -> float:
    began = time.perf_counter()
    done = subprocess.run(argv, cwd=place.path, env=place.env, capture_output=True)
    if done.returncode > 1:  # A probe exits 1 for a worker whose supervisor is gone.
        raise SystemExit(f"{argv!r} exited with {done.returncode}")
    return 1000 * (time.perf_counter() - began)


def _compare(state: str, big: Scratch, one: Scratch, turns: int) -> None:
    samples: Samples = defaultdict(list)
    sides = [(_BIG, big, MAX_JOBS, _team_state(big)), (_ONE, one, 1, _team_state(one))]
    for turn in range(turns):
        for size, place, count, team_state in sides:
            worker = f"job-{(count - 1) * turn // max(turns - 1, 1)}"
            probe = [OKSTRA, "worker-liveness", "--team-state", str(team_state), "--worker", worker]
            samples[f"worker-liveness, {size}"].append(_milliseconds(place, probe))
            summary = [OKSTRA, "status", "--summary"]
            samples[f"status --summary, {size}"].append(_milliseconds(place, summary))
    report(f"Short commands in a run that is {state}", samples, "ms")
    note(f"The first probe of {_BIG} took {samples[f'worker-liveness, {_BIG}'][0]:.0f} ms.")
    for command in ("worker-liveness", "status --summary"):
        times = ratios(samples[f"{command}, {_BIG}"], samples[f"{command}, {_ONE}"])
        at_most(1.25, f"{command}, {state}: {_BIG} to one", times)


def run(turns: int) -> None:
    with scratch() as big, scratch() as one:
        sleeper = one.write_json("jobs.json", [{"workerId": "job-0", "command": ["sleep", "3600"]}])
        with (
            _supervised(one, sleeper, until="in-progress"),
            _supervised(big, trivial_batch(MAX_JOBS, big), until="completed"),
        ):
            _compare("live", big, one, turns)
            if not _summary(big)["counts"]["queued"]:
                raise SystemExit("the big run ended while it was timed as live; take fewer turns")
        _compare("killed", big, one, turns)
        big.output([OKSTRA, "resume", "--summary"])
        with scratch() as finished:
            finished.output([OKSTRA, "dispatch", trivial_batch(1, finished)])
            _compare("finished", big, finished, turns)
