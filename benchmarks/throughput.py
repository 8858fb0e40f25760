"""Trivial jobs, 8 at a time, start-up included: 1,000 and 10,000 beside the peers."""

import os
import resource
import select
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from figures import Samples, at_least, at_most, note, ratios, report
from harness import MIB, OKSTRA, Scratch, finish, in_turns, peak_bytes
from peers import AT_A_TIME, MOST_QUEUED, PARALLEL, PEERS, PUEUE, TASK_SPOOLER, TRIVIAL, XARGS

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


def _counting_cpu(
    used: list[float], runner: Callable[[int, Scratch], float], count: int, place: Scratch
) -> float:
    """Add to `used` the CPU milliseconds a job of the runner and of all that it has waited for."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds = runner(count, place)
    used.append(1000 * (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / count)
    return seconds


def run(turns: int) -> None:
    peaks: Samples = defaultdict(list)
    cpu: Samples = defaultdict(list)
    runners = {OURS: partial(_okstra, peaks)}
    runners |= {name: peer.seconds for name, peer in PEERS.items() if peer.is_installed}
    counts = {name: PUEUE_JOBS if name == PUEUE else JOBS for name in runners}
    scaled = [name for name in runners if name != PUEUE]
    cases = [*counts.items(), *((name, MANY_JOBS) for name in scaled)]
    seconds = in_turns(
        {
            _sized(name, count): partial(
                _counting_cpu, cpu[_sized(name, count)], runners[name], count
            )
            for name, count in cases
        },
        turns,
        fewer={_sized(name, MANY_JOBS): _LONG_PEER_TURNS for name in (TASK_SPOOLER, PARALLEL)},
    )
    # Milliseconds a job are also seconds for 1,000.
    a_job = {
        (name, count): [1000 * value / count for value in seconds[_sized(name, count)]]
        for name, count in cases
    }
    _report_runners({name: a_job[name, count] for name, count in counts.items()})
    sizes = [(name, count) for name in scaled for count in (JOBS, MANY_JOBS)]
    _report_scale({_sized(*size): a_job[size] for size in sizes}, peaks)
    # task-spooler's jobs are children of its server, for which nobody waits.
    counted = [_sized(name, MANY_JOBS) for name in scaled if name != TASK_SPOOLER]
    title = "CPU time for each job, user and system, with all descendants"
    report(title, {name: cpu[name] for name in counted}, "ms", versus=_sized(XARGS, MANY_JOBS))


def run_largest(turns: int) -> None:
    """The most jobs that a batch may have."""
    peaks: Samples = defaultdict(list)
    seconds = in_turns({_sized(OURS, MAX_JOBS): partial(_okstra, peaks, MAX_JOBS)}, turns)
    report("The largest batch", seconds, "s")
    report("The supervisor's peak memory (RSS)", peaks, "MiB")
    at_most(300, f"{MAX_JOBS:,} jobs: the supervisor's peak, MiB", peaks[_sized(OURS, MAX_JOBS)])


def _report_runners(seconds: Samples) -> None:
    report(TITLE, seconds, "s", versus=OURS)
    for name in PEERS:
        if name not in seconds:
            note(f"{name} is skipped: {' or '.join(PEERS[name].programs)} is not on PATH.")
    if TASK_SPOOLER in seconds:
        note(f"task-spooler keeps a process for each queued job, so TS_MAXCONN is {MOST_QUEUED}.")
    if PUEUE in seconds:
        note(f"pueue is slow, so it ran {PUEUE_JOBS} jobs, and its time is scaled to {JOBS:,}.")
    for name in (PARALLEL, PUEUE):
        if name in seconds:
            measure = f"{JOBS:,} jobs: times as fast as {name}"
            at_least(1, measure, ratios(seconds[name], seconds[OURS]))


def _report_scale(a_job: Samples, peaks: Samples) -> None:
    many = _sized(OURS, MANY_JOBS)
    report("Time for each job", a_job, "ms", versus=many)
    targets = {(OURS, JOBS): 1, (TASK_SPOOLER, MANY_JOBS): 1, (XARGS, MANY_JOBS): 1.35}
    for case, target in targets.items():
        if (name := _sized(*case)) in a_job:
            times = ratios(a_job[many], a_job[name])
            at_most(target, f"{MANY_JOBS:,} jobs: a job, to {name}", times)
    report("The supervisor's peak memory (RSS)", peaks, "MiB")
    at_most(200, f"{MANY_JOBS:,} jobs: the supervisor's peak, MiB", peaks[many])
