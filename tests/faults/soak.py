"""Kill okstra at seeded moments until enough kills have hit, and print a table of them."""

import argparse
import math
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import NamedTuple

from tests.faults import applying, contention, crashing, posting
from tests.faults.scenarios import SCENARIOS
from tests.faults.trial import BACKENDS, unbroken
from tests.fork_server import warm_up

_MOST_BLOWS = 12
_MOST_FAILURES = 5
_COLUMNS = ("runs", "kills", "of the group", "mid-write", "failures")
"""A kill is mid-write if a change is half applied, or a comment is taken but not yet confirmed."""

TRIALS = {
    **{name: (partial(crashing.survive, name), BACKENDS) for name in SCENARIOS},
    "apply": (applying.survive, applying.FLAGS),
    "post": (posting.survive, posting.FORGES),
    "limits": (contention.survive, BACKENDS[:1]),
}
"""For each scenario, what runs it and counts the kills that hit, and the names of its variants."""


class Crash(NamedTuple):
    """All that is needed to repeat a trial, but for the machine's own timing."""

    scenario: str
    variant: str
    seed: int
    blows: int

    def run(self, folder):
        survive, _ = TRIALS[self.scenario]
        chance = random.Random(f"{self.scenario} {self.variant} {self.seed}")
        return survive(self.variant, chance, self.blows, folder)


def main():
    options = _parse_options()
    kinds = [
        (scenario, variant)
        for scenario in options.scenario or TRIALS
        for variant in TRIALS[scenario][1]
        if options.variant in (None, variant)
    ]
    if not kinds:
        sys.exit(f"none of these scenarios has the variant {options.variant}")
    blows = options.blows or min(_MOST_BLOWS, math.ceil(options.kills / len(kinds)))
    began = time.monotonic()
    warm_up()
    for scenario in SCENARIOS.keys() & dict(kinds):
        unbroken(SCENARIOS[scenario])  # Once, for every fork to inherit.
    crashes = (Crash(*kind, seed, blows) for kind, seed in zip(cycle(kinds), count(options.seed)))
    tallies = _soak(crashes, options.kills, options.jobs)
    total = sum(tallies.values(), Counter())
    _print_row("scenario", "variant", _COLUMNS)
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
    parser.add_argument("--scenario", choices=TRIALS, nargs="+", help="only these")
    parser.add_argument("--variant", help="only this backend, forge or way to apply")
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
                    tallies[crash.scenario, crash.variant] += future.result()


def tally_of(crash):
    folder = Path(tempfile.mkdtemp(prefix="soak-"))
    try:
        tally = crash.run(folder)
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
    return tally + Counter(runs=1)


def _print_row(scenario, variant, cells):
    print(f"{scenario:20}{variant:12}" + "".join(f"{cell:>13}" for cell in cells))


if __name__ == "__main__":
    sys.exit(main())
