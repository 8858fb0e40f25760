"""What workers that only sleep cost, in CPU and in memory."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import psutil
from figures import at_most, note, report
from harness import MIB, Scratch, cpu_seconds, in_turns, is_helper, wait_until

CHILD, PANE = "cli-wrapper", "tmux-pane"
WORKERS = {CHILD: 200, PANE: 20}
"""A pane takes three processes, so 200 would pass 500."""
_IDLE_SECONDS = 2


class Cost(NamedTuple):
    percent_of_a_core: float
    mib_each: float
    mib_in_all: float


@contextmanager
def _asleep(backend: str, count: int, place: Scratch) -> Iterator[list[psutil.Process]]:
    """Yield okstra's own processes."""
    jobs = [{"workerId": f"w{n}", "command": ["sleep", "600"]} for n in range(count)]
    batch = place.write_json("jobs.json", {"concurrency": count, "jobs": jobs})
    run = place.okstra_json("dispatch", batch, "--detach", "--backend", backend)
    supervisor = psutil.Process(run["supervisorPid"])
    try:
        wait_until(lambda: all(os.path.exists(row["statusSidecarPath"]) for row in run["workers"]))
        time.sleep(0.5)
        yield [supervisor, *(each for each in psutil.process_iter() if is_helper(each, place))]
    finally:
        place.okstra_json("cancel")
        with suppress(psutil.NoSuchProcess):
            wait_until(lambda: supervisor.status() == psutil.STATUS_ZOMBIE)


def _pss_mib(processes: list[psutil.Process]) -> float:
    return sum(process.memory_full_info().pss for process in processes) / MIB


def _cost(backend: str, place: Scratch) -> Cost:
    with _asleep(backend, 1, place) as ours:
        with_one = _pss_mib(ours)
    with _asleep(backend, WORKERS[backend], place) as ours:
        before = sum(cpu_seconds(process.pid) for process in ours)
        time.sleep(_IDLE_SECONDS)
        used = sum(cpu_seconds(process.pid) for process in ours) - before
        in_all = _pss_mib(ours)
    return Cost(100 * used / _IDLE_SECONDS, (in_all - with_one) / (WORKERS[backend] - 1), in_all)


def run(turns: int) -> None:
    names = {backend: f"{count} workers, {backend}" for backend, count in WORKERS.items()}
    backends = [CHILD, PANE] if shutil.which("tmux") else [CHILD]
    candidates = {names[backend]: partial(_cost, backend) for backend in backends}
    costs = in_turns(candidates, turns)
    cpu, each, in_all = (
        {name: [getattr(cost, field) for cost in costs[name]] for name in costs}
        for field in Cost._fields
    )
    report("Workers asleep: okstra's share of a core", cpu, "%")
    at_most(2, f"{WORKERS[CHILD]} asleep: % of a core", cpu[names[CHILD]])
    report("Workers asleep: okstra's memory (PSS) in all", in_all, "MiB")
    report("Workers asleep: okstra's memory (PSS) for each after the first", each, "MiB")
    at_most(1, f"{WORKERS[CHILD]} asleep: MiB each", each[names[CHILD]])
    if PANE not in backends:
        note(f"{PANE} is skipped: tmux is not on PATH.")
        return
    at_most(3, f"{WORKERS[PANE]} asleep in panes: MiB each", each[names[PANE]])
