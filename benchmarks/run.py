"""Runs okstra beside its peers: python benchmarks/run.py [NAME]... [--turns N] [--json FILE]"""

import compileall
import json
import os
import platform
import time
from dataclasses import asdict
from pathlib import Path

import appends
import audit
import big_run
import click
import cluster
import commands
import daily_loop
import event_loop
import flood
import grouping
import handover
import hooks
import plans
import question
import replay
import review
import sleepers
import stages
import throughput
import waiting
import watching
from figures import FIGURES

import okstra

BENCHMARKS = {
    "throughput": (throughput.run, 5),
    "sleepers": (sleepers.run, 5),
    "flood": (flood.run, 5),
    "waiting": (waiting.run, 5),
    "handover": (handover.run, 5),
    "commands": (commands.run, 7),
    "appends": (appends.run, 3),
    "appends-by-command": (appends.run_command, 1),
    "big-run": (big_run.run, 15),
    "daily-loop": (daily_loop.run, 11),
    "question": (question.run, 5),
    "replay": (replay.run, 5),
    "review": (review.run, 5),
    "grouping": (grouping.run, 2),
    "event-loop": (event_loop.run, 3),
    "plans": (plans.run, 5),
    "stages": (stages.run, 3),
    "audit": (audit.run, 3),
    "hooks": (hooks.run, 5),
    "watching": (watching.run, 3),
    "cluster": (cluster.run, 3),
    "largest": (throughput.run_largest, 1),
}
"""Each with its turns."""
USUAL = [name for name in BENCHMARKS if name not in ("appends-by-command", "big-run", "largest")]
"""Each of those needs minutes."""


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--turns", type=click.IntRange(min=1), help="Runs of each candidate.")
@click.option(
    "--json", "saved", type=click.Path(dir_okay=False, path_type=Path), help="Save the figures."
)
def main(names: tuple[str, ...], turns: int | None, saved: Path | None) -> None:
    # As an installer does. Otherwise every start of an editable install might compile.
    compileall.compile_dir(Path(okstra.__file__).parent, quiet=1)
    machine = f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"
    print(f"{machine}\nEach figure is a median, with the range in brackets.")
    for name in names or USUAL:
        run, usual_turns = BENCHMARKS[name]
        began = time.monotonic()
        run(turns or usual_turns)
        print(f"  [{name} took {time.monotonic() - began:.0f} s]", flush=True)
        if saved:  # After each, so that a later failure loses nothing.
            saved.write_text(json.dumps({"machine": machine} | asdict(FIGURES), indent=1) + "\n")
    if FIGURES.verdicts:
        print("\nTargets", *FIGURES.verdicts, sep="\n")


if __name__ == "__main__":
    main()
