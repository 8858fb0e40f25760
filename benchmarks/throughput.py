"""Trivial jobs, 8 at a time, start-up included: 1,000 beside the peers, and 10,000."""

import os
import select
import time
from collections import defaultdict
from functools import partial

from figures import Samples, at_least, at_most, note, ratios, report
from harness import MIB, OKSTRA, Scratch, finish, in_turns, peak_bytes
from peers import AT_A_TIME, MOST_QUEUED, PARALLEL, PEERS, PUEUE, TASK_SPOOLER, TRIVIAL

from okstra.contracts.jobs import MAX_JOBS

JOBS, MANY_JOBS, PUEUE_JOBS = 1_000, 10_000, 100
TITLE = f"{JOBS:,} trivial jobs, {AT_A_TIME} at a time"
OURS = "okstra"
_LONG_PEER_TURNS = 2


def trivial_batch(count: int, place: Scratch) -> str:
    jobs = [{"workerId": f"job-{number}", "command": [TRIVIAL]} for number in range(count)]
    return place.write_json("jobs.json", {"concurrency": AT_A_TIME, "jobs": jobs})


def _okstra(peaks: Samples, count: int, place: Scratch) -> float:
    batch, peak = trivial_batch(count, place), 0
    began = time.perf_counter()
    supervisor = place.start([OKSTRA, "dispatch", batch])
    with open(os.pidfd_open(supervisor.pid), "rb", buffering=0) as ending:
        while not select.select([ending], [], [], 0.02)[0]:
            peak = max(peak, peak_bytes(supervisor.pid))
    seconds = time.perf_counter() - began
    finish(supervisor)
    peaks[_sized(OURS, count)].append(peak / MIB)
    return seconds


def _sized(name: str, count: int) -> str:
    return f"{name}, {count:,} jobs"


def run(turns: int) -> None:
    peaks: Samples = defaultdict(list)
    runners = {OURS: partial(_okstra, peaks)}
    runners |= {name: peer.seconds for name, peer in PEERS.items() if peer.is_installed}
    counts = {name: PUEUE_JOBS if name == PUEUE else JOBS for name in runners}
    scaled = [name for name in (OURS, TASK_SPOOLER) if name in runners]
    cases = [*counts.items(), *((name, MANY_JOBS) for name in scaled)]
    seconds = in_turns(
        {_sized(name, count): partial(runners[name], count) for name, count in cases},
        turns,
        fewer={_sized(TASK_SPOOLER, MANY_JOBS): _LONG_PEER_TURNS},
    )
    # Milliseconds a job are also seconds for 1,000.
    a_job = {
        (name, count): [1000 * value / count for value in seconds[_sized(name, count)]]
        for name, count in cases
    }
    _report_runners({name: a_job[name, count] for name, count in counts.items()})
    sizes = [(name, count) for name in scaled for count in (JOBS, MANY_JOBS)]
    _report_scale({_sized(*size): a_job[size] for size in sizes}, peaks)


def run_largest(turns: int) -> None:
    """The most jobs that a batch may have."""
    peaks: Samples = defaultdict(list)
    seconds = in_turns({_sized(OURS, MAX_JOBS): partial(_okstra, peaks, MAX_JOBS)}, turns)
    report("The largest batch", seconds, "s")
    report("The supervisor's peak memory (RSS)", peaks, "MiB")


def _report_runners(seconds: Samples) -> None:
    report(TITLE, seconds, "s", versus=OURS)
    for name in PEERS:
        if name not in seconds:
            note(f"{name} is skipped: {' or '.join(PEERS[name].programs)} is not on PATH.")
    if TASK_SPOOLER in seconds:
        note(f"task-spooler keeps a process for each queued job, so TS_MAXCONN is {MOST_QUEUED}.")
    if PUEUE in seconds:
        note(f"pueue is slow, so it ran {PUEUE_JOBS} jobs, and its time is scaled to {JOBS:,}.")
    for name, target in ((PARALLEL, 3), (PUEUE, 1)):
        if name in seconds:
            measure = f"{JOBS:,} jobs: times as fast as {name}"
            at_least(target, measure, ratios(seconds[name], seconds[OURS]))


def _report_scale(a_job: Samples, peaks: Samples) -> None:
    many = _sized(OURS, MANY_JOBS)
    report("Time for each job", a_job, "ms", versus=many)
    for name in (_sized(OURS, JOBS), _sized(TASK_SPOOLER, MANY_JOBS)):
        if name in a_job:
            at_most(1, f"{MANY_JOBS:,} jobs: a job, to {name}", ratios(a_job[many], a_job[name]))
    report("The supervisor's peak memory (RSS)", peaks, "MiB")
    at_most(200, f"{MANY_JOBS:,} jobs: the supervisor's peak, MiB", peaks[many])
