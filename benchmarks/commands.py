"""Short commands, against the imports that they cannot do without."""

import os
import sys

from figures import at_most, ratios, report
from harness import CORE, CORE_IMPORTS, OKSTRA, Scratch, scratch
from throughput import MANY_JOBS, trivial_batch

CLICK = "import click"


def _probe_of_a_new_run(count: int, place: Scratch) -> list[str]:
    run = place.okstra_json("dispatch", trivial_batch(count, place))
    return [OKSTRA, "worker-liveness", "--team-state", run["teamStatePath"], "--worker", "job-0"]


def run(turns: int) -> None:
    large = f"{MANY_JOBS:,} jobs"
    with scratch() as place:
        ours = {
            "okstra --version": ([OKSTRA, "--version"], 1.2, CLICK),
            "worker-liveness, one job": (_probe_of_a_new_run(1, place), 0.7, CORE),
            f"worker-liveness, one of {large}": (_probe_of_a_new_run(MANY_JOBS, place), 0.7, CORE),
            # `status` shows the newest run, which is the large one.
            f"status, {large}": ([OKSTRA, "status"], 2, CORE),
            f"status --json, {large}": ([OKSTRA, "status", "--json"], 2, CORE),
        }
        commands = {CLICK: [sys.executable, "-c", CLICK], CORE: CORE_IMPORTS}
        commands |= {name: argv for name, (argv, _, _) in ours.items()}
        os.sync()
        samples: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(turns):
            for name, argv in commands.items():
                samples[name].append(1000 * place.seconds(argv))
    report("Short commands", samples, "ms")
    for name, (_, limit, unit) in ours.items():
        at_most(limit, f"{name}: to {unit}", ratios(samples[name], samples[unit]))
