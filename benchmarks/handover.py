"""The time from a place freed in one run until a job of a waiting run has it, beside `flock`."""

import statistics
import time
from itertools import pairwise

from figures import at_most, report
from harness import OKSTRA, Scratch, finish, in_turns, wait_until

_JOBS = 10
_AIM_MS = 100
_JOB = """
note() { echo "$RUN $1 $EPOCHREALTIME" >> "$HOME/diary"; }
note began; until [ -e "$HOME/go" ]; do sleep 0.02; done; sleep 0.1; note ended; echo done
"""
"""It lasts long enough for the other run to have gone back to sleep."""


def _diary(place: Scratch) -> list[tuple[str, str, float]]:
    path = place.path / "home/diary"
    lines = map(str.split, path.read_text().split("\n")[:-1] if path.exists() else [])
    return [(run, deed, float(at.replace(",", "."))) for run, deed, at in lines]


def _median_gap(place: Scratch) -> float:
    entries = _diary(place)
    if [deed for _, deed, _ in entries] != ["began", "ended"] * 2 * _JOBS:
        raise SystemExit("the jobs did not run one at a time")
    return 1000 * statistics.median(
        later[2] - earlier[2]
        for earlier, later in pairwise(entries)
        if earlier[0] != later[0]  # Otherwise the place stayed in one run.
    )


def _dispatch(place: Scratch, name: str) -> list[str]:
    (place.path / name / ".okstra").mkdir(parents=True)
    job = {"provider": "one", "prompt": "Go", "env": {"RUN": name}}
    jobs = place.write_json(f"{name}.json", [job | {"workerId": f"w{n}"} for n in range(_JOBS)])
    return [OKSTRA, "dispatch", jobs, "--project-root", name]


def _with_one_place(place: Scratch) -> None:
    (place.path / "home/.okstra").mkdir()
    config = {"providers": {"one": {"command": ["bash", "-c", _JOB]}}, "limits": {"one": 1}}
    place.write_json("home/.okstra/config.json", config)


def _await_waiter(place: Scratch) -> None:
    journals = "second/.okstra/tasks/*/runs/*/logs/events-*.jsonl"
    wait_until(lambda: any("jobs.waiting" in j.read_text() for j in place.path.glob(journals)))
    time.sleep(0.2)


def after_a_job(place: Scratch) -> float:
    _with_one_place(place)
    with place.start(_dispatch(place, "first")) as first:
        wait_until(lambda: _diary(place))
        with place.start(_dispatch(place, "second")) as second:
            _await_waiter(place)
            (place.path / "home/go").touch()
    finish(first)
    finish(second)
    return _median_gap(place)


def after_a_kill(place: Scratch) -> float:
    _with_one_place(place)
    with place.start(_dispatch(place, "first")) as first:
        wait_until(lambda: _diary(place))
        with place.start(_dispatch(place, "second")) as second:
            _await_waiter(place)
            killed_at = time.time()
            first.kill()
            wait_until(lambda: len(_diary(place)) > 1)
            (place.path / "home/go").touch()
    finish(second)
    return 1000 * (_diary(place)[1][2] - killed_at)


def with_flock(place: Scratch) -> float:
    loop = f'for _ in $(seq {_JOBS}); do RUN=$1 flock lock bash -c "$2"; sleep 0.05; done'
    (place.path / "home/go").touch()
    for process in [place.start(["sh", "-c", loop, "sh", run, _JOB]) for run in "ab"]:
        finish(process)
    return _median_gap(place)


def run(turns: int) -> None:
    ended, killed = "okstra, after a job's end", "okstra, after SIGKILL of the supervisor"
    samples = in_turns({ended: after_a_job, killed: after_a_kill, "flock": with_flock}, turns)
    report("Until a waiting run's job has the only place", samples, "ms", versus="flock")
    at_most(_AIM_MS, "ms from a job's end until another run's job begins", samples[ended])
    at_most(_AIM_MS, "ms from a kill until another run's job begins", samples[killed])
