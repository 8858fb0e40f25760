"""How long the supervisor's event loop stands still, in a review of 2,000 findings.

A task on the loop asks to be woken every millisecond. The longest gap between two wake-ups covers
a slow step, a thread that holds the GIL, and the garbage collector alike. A gap is judged by the
CPU time that the process used in it, which other work on the machine changes less. The CPU
time of the loop's own thread in one step of a task tells a slow step from the other two causes.
"""

import json
import os
import random
import string
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from figures import at_most, report
from harness import Scratch, finish, in_turns

FEW, MANY = 20, 2_000
MEASURES = {
    "step": "The longest step of a task, in CPU time of the loop's thread",
    "CPU": "The longest gap between wake-ups, in CPU time of all threads",
    "wall": "The longest gap between wake-ups, in wall time",
}
WORKERS = ("ann", "bob", "cat")
_DEFECTS_IN_A_FILE, _LINES_APART = 5, 30
_WORKER = r"""
import json, re, sys
prompt = sys.stdin.read()
if '"votes"' in prompt:
    vote = {"verdict": "agree", "explanation": "The cited line does what the finding says."}
    ids = dict.fromkeys(re.findall(r"\bF-[0-9]{3,}", prompt))
    print(json.dumps({"votes": [vote | {"findingId": name} for name in ids]}))
elif '"findings"' in prompt:
    print(open(sys.argv[1]).read())
else:
    print(json.dumps({"verdict": "The findings stand."}))
"""


def _findings(count: int) -> dict[str, list[object]]:
    """Each has one author, so that both other workers have to vote on it."""
    chance, by_worker = random.Random(count), {name: list[object]() for name in WORKERS}
    words = ["".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(3_000)]
    for number in range(count):
        file, place = divmod(number, _DEFECTS_IN_A_FILE)
        by_worker[WORKERS[number % len(WORKERS)]].append(
            {
                "summary": " ".join(chance.sample(words, 12)),
                "severity": chance.choice(["low", "medium", "high"]),
                "evidence": " ".join(chance.sample(words, 40)),
                "citations": [{"path": f"m{file}.py", "line": 1 + place * _LINES_APART}],
            }
        )
    return by_worker


def prepare(place: Scratch, count: int) -> list[str]:
    """Make a project and its workers, and return okstra's arguments."""
    root, home = place.path / "project", Path(place.env["OKSTRA_HOME"])
    root.mkdir()
    home.mkdir()
    for file in range(count // _DEFECTS_IN_A_FILE):
        lines = (f"V{line} = {file}\n" for line in range(_DEFECTS_IN_A_FILE * _LINES_APART))
        (root / f"m{file}.py").write_text("".join(lines))
    identity = ("-c", "user.name=B", "-c", "user.email=b@example.com")
    for command in ("init --quiet", "add .", "commit --quiet --message=first"):
        subprocess.run(["git", *identity, *command.split()], cwd=root, env=place.env, check=True)
    providers = {}
    for name, findings in _findings(count).items():
        answer = place.path / place.write_json(f"{name}.json", {"findings": findings})
        providers[name] = {"command": [sys.executable, "-c", _WORKER, str(answer)], "family": name}
    place.write_json(str(home / "config.json"), {"providers": providers})
    return ["run", "Find the defects", "--workers", ",".join(WORKERS), "--project-root", str(root)]


def _review(count: int, place: Scratch) -> dict[str, float]:
    gaps = place.path / "gaps.json"
    finish(
        place.start([sys.executable, os.path.abspath(__file__), str(gaps), *prepare(place, count)])
    )
    [data] = place.path.glob("project/.okstra/**/final-report-*.data.json")
    findings = json.loads(data.read_text())["findings"]
    if len(findings) < 0.99 * count or not all(finding["votes"] for finding in findings):
        raise SystemExit(f"the review has not voted on {count} findings")
    longest: dict[str, float] = json.loads(gaps.read_text())
    return longest


def run(turns: int) -> None:
    samples = in_turns({f"{n:,} findings": partial(_review, n) for n in (FEW, MANY)}, turns)
    by_clock = {
        clock: {name: [gaps[clock] for gaps in turns] for name, turns in samples.items()}
        for clock in MEASURES
    }
    for clock, figures in by_clock.items():
        report(MEASURES[clock], figures, "ms")
    many = f"{MANY:,} findings"
    at_most(50, f"CPU ms of the loop's longest step, {many}", by_clock["step"][many])
    at_most(50, f"CPU ms of the loop's longest gap, {many}", by_clock["CPU"][many])


def _run_okstra_with_a_ticker(result: Path) -> None:
    import trio

    from okstra.cli.main import main

    longest, run_loop = dict.fromkeys(MEASURES, 0.0), trio.run

    class StepTimer(trio.abc.Instrument):
        def before_task_step(self, task: trio.lowlevel.Task) -> None:
            self.began = time.thread_time()

        def after_task_step(self, task: trio.lowlevel.Task) -> None:
            longest["step"] = max(longest["step"], (time.thread_time() - self.began) * 1000)

    async def tick() -> None:
        while True:
            wall, cpu = time.perf_counter(), time.process_time()
            try:
                await trio.sleep(0.001)
            finally:  # The last step counts too.
                longest["wall"] = max(longest["wall"], (time.perf_counter() - wall) * 1000)
                longest["CPU"] = max(longest["CPU"], (time.process_time() - cpu) * 1000)

    async def with_ticker(function: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        trio.lowlevel.spawn_system_task(tick)
        await trio.lowlevel.checkpoint()
        return await function(*arguments)

    def run_and_save(*arguments: Any, **options: Any) -> Any:
        value = run_loop(with_ticker, *arguments, **options, instruments=[StepTimer()])
        result.write_text(json.dumps(longest))
        return value

    trio.run = run_and_save
    main()


if __name__ == "__main__":
    _run_okstra_with_a_ticker(Path(sys.argv.pop(1)))
