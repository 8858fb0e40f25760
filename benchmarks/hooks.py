"""The compact reminder with no unfinished run in the project, against a bare Python start."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from figures import report
from harness import Scratch, in_turns

REMINDER = str(Path(__file__).parents[1] / "bin/okstra-compact-reminder.sh")
BARE = "a bare Python start"
_STARTS = 20
_RUNS_ELSEWHERE = 100


def milliseconds(place: Scratch, argv: Sequence[str]) -> float:
    event, samples = json.dumps({"cwd": str(place.path), "source": "compact"}).encode(), []
    for _ in range(_STARTS):
        began = time.perf_counter()
        done = subprocess.run(argv, input=event, env=place.env, capture_output=True, check=True)
        samples.append((time.perf_counter() - began) * 1000)
        if done.stdout or done.stderr:
            raise SystemExit(f"{argv[0]} was not silent")
    return statistics.median(samples)


def beside_other_projects(place: Scratch) -> float:
    entry = {"runId": "adhoc/dispatch-001", "runDirRel": ".okstra/tasks/adhoc/runs/dispatch"}
    entries = (entry | {"projectRoot": f"/projects/{n}"} for n in range(_RUNS_ELSEWHERE))
    home = Path(place.env["OKSTRA_HOME"])
    home.mkdir()
    (home / "active.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in entries))
    return milliseconds(place, [REMINDER])


def run(turns: int) -> None:
    candidates = {
        BARE: lambda place: milliseconds(place, [sys.executable, "-c", "pass"]),
        "the reminder, no run anywhere": lambda place: milliseconds(place, [REMINDER]),
        f"the reminder, {_RUNS_ELSEWHERE} runs in other projects": beside_other_projects,
    }
    report("The compact reminder", in_turns(candidates, turns), "ms", versus=BARE)
