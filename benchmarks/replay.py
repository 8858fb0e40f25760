"""`okstra resume` of a workflow that has 10,000 recorded steps, against the core imports."""

import json
import shutil
import subprocess
from functools import partial

from figures import at_most, report
from harness import CORE, CORE_IMPORTS, OKSTRA, Scratch, in_turns, scratch

STEPS = 10_000
_RESUME = f"okstra resume, {STEPS:,} steps"
_WORKFLOW = f"""
import os

async def count(ctx):
    total = 0
    for number in range({STEPS}):
        # A step that ran again would give another value, and so another total.
        total += await ctx.step(f"step-{{number}}", lambda: 0 if os.path.exists("go") else 1)
    open("go")
    return total
"""


def record(place: Scratch) -> None:
    """Take every step, and then fail, so that a resume has all of them to replay."""
    (place.path / "flow.py").write_text(_WORKFLOW)
    argv = [OKSTRA, "workflow", "flow.py:count"]
    subprocess.run(argv, cwd=place.path, env=place.env, capture_output=True)
    (place.path / "go").touch()


def resume(recorded: Scratch, place: Scratch) -> float:
    shutil.copytree(recorded.path, place.path, dirs_exist_ok=True)
    seconds = place.seconds([OKSTRA, "resume"])
    if json.loads(place.output([OKSTRA, "status", "--json"]))["result"] != STEPS:
        raise SystemExit("the resume did not replay every step")
    return seconds


def run(turns: int) -> None:
    with scratch() as recorded:
        record(recorded)
        candidates = {_RESUME: partial(resume, recorded), CORE: lambda p: p.seconds(CORE_IMPORTS)}
        samples = in_turns(candidates, turns)
    report("Replaying a workflow", samples, "s", versus=CORE)
    at_most(2, f"seconds to resume {STEPS:,} recorded steps", samples[_RESUME])
