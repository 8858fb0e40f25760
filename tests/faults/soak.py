"""Kill supervisors at seeded moments until enough kills have hit, and print a table of them."""

import argparse
import math
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from itertools import count, cycle, product
from pathlib import Path

from tests.faults.crashing import Crash
from tests.faults.scenarios import SCENARIOS
from tests.faults.trial import BACKENDS, unbroken
from tests.fork_server import warm_up

_MOST_BLOWS = 12
_MOST_FAILURES = 5
_COLUMNS = ("runs", "kills", "of the group", "failures")


def main():
    options = _parse_options()
    scenarios = [options.scenario] if options.scenario else list(SCENARIOS)
    kinds = list(product(scenarios, [options.backend] if options.backend else BACKENDS))
    blows = options.blows or min(_MOST_BLOWS, math.ceil(options.kills / len(kinds)))
    began = time.monotonic()
    warm_up()
    for scenario in scenarios:
        unbroken(SCENARIOS[scenario])  # Once, for every fork to inherit.
    crashes = (Crash(*kind, seed, blows) for kind, seed in zip(cycle(kinds), count(options.seed)))
    tallies = _soak(crashes, options.kills, options.jobs)
    total = sum(tallies.values(), Counter())
    _print_row("scenario", "backend", _COLUMNS)
    for kind, tally in [*sorted(tallies.items()), (("all", ""), total)]:
        _print_row(*kind, [tally[column] for column in _COLUMNS])
    cost = sum(os.times()[:4]) / max(1, total["kills"])
    print(f"seed {options.seed}, {time.monotonic() - began:.0f} s, {cost:.2f} CPU-seconds a kill")
    if total["kills"] < options.kills:
        print(f"only {total['kills']} of {options.kills} kills have hit", file=sys.stderr)
    return int(total["failures"] > 0 or total["kills"] < options.kills)


def _parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=1000, help="stop once so many have hit")
    parser.add_argument("--seed", type=int, default=1, help="of the first run; the next counts on")
    parser.add_argument("--jobs", type=int, default=4, help="runs at once")
    parser.add_argument("--blows", type=int, help="kills to plan for each run")
    parser.add_argument("--scenario", choices=SCENARIOS, help="only this one")
    parser.add_argument("--backend", choices=BACKENDS, help="only this one")
    return parser.parse_args()


def _soak(crashes, kills, jobs):
    tallies, running = defaultdict(Counter), {}
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        while True:
            total = sum(tallies.values(), Counter())
            foreseen = total["kills"] + sum(crash.blows for crash in running.values())
            goes_on = total["failures"] < _MOST_FAILURES and total["runs"] < kills
            if goes_on and foreseen < kills and len(running) < jobs:
                crash = next(crashes)
                running[pool.submit(tally_of, crash)] = crash
            elif not running:
                return tallies
            else:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    crash = running.pop(future)
                    tallies[crash.scenario, crash.backend] += future.result()


def tally_of(crash):
    folder = Path(tempfile.mkdtemp(prefix="soak-"))
    try:
        blows = crash.run(folder)
    except Exception:
        again = " ".join(f"--{name} {value}" for name, value in crash._asdict().items())
        print(
            f"{traceback.format_exc()}Seed {crash.seed} failed, and its files are in {folder}.\n"
            f"To repeat it: python -m tests.faults.soak --kills 1 {again}\n",
            file=sys.stderr,
            flush=True,
        )
        return Counter(runs=1, failures=1)
    shutil.rmtree(folder)
    of_group = sum(blow.hits_group for blow in blows)
    return Counter({"runs": 1, "kills": len(blows), "of the group": of_group})


def _print_row(scenario, backend, cells):
    print(f"{scenario:20}{backend:12}" + "".join(f"{cell:>14}" for cell in cells))


if __name__ == "__main__":
    sys.exit(main())
