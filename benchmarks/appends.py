"""500 batches added to one run, one after another, against the first 50 of them.

Each way of adding is timed in a process of its own, which is this file run as a script.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import anyio
from figures import at_most, ratios, report
from harness import OKSTRA, Scratch, in_turns
from peers import TRIVIAL

import okstra

FEW, MANY = 50, 500
_AGENT = "echo"
_WORKFLOW = """
import time

async def loop(ctx):
    marks = []
    for number in range({turns}):
        if not (await {call}).ok:
            raise RuntimeError("a job has failed")
        marks.append(time.perf_counter())
    return marks
"""


def _okstra(*arguments: str) -> dict[str, object]:
    done = subprocess.run([OKSTRA, *arguments, "--json"], stdout=subprocess.PIPE, check=True)
    return dict(json.loads(done.stdout))


def _job(number: int, **keys: object) -> list[okstra.Job]:
    return [okstra.Job(worker_id=f"job-{number}", command=[TRIVIAL], **keys)]


def _marks(append: Callable[[int], object]) -> list[float]:
    """The time after each append. One more comes first, which pays for the late imports."""
    marks = []
    for number in range(MANY + 1):
        append(number)
        marks.append(time.perf_counter())
    return marks


@contextmanager
def _live_run() -> Iterator[str]:
    jobs = [
        {"workerId": "keeper", "command": ["sleep", "3600"], "timeoutSeconds": 3600},
        {"workerId": "agent", "provider": _AGENT, "prompt": "Hello"},
    ]
    Path("jobs.json").write_text(json.dumps(jobs))
    run = str(_okstra("dispatch", "jobs.json", "--detach")["runId"])
    try:
        yield run
    finally:
        _okstra("cancel", run)


def _submit(**keys: object) -> list[float]:
    with _live_run() as run:
        return _marks(lambda number: okstra.submit(_job(number, **keys), run=run).__exit__())


def _send() -> list[float]:
    with _live_run() as run:
        return _marks(lambda number: okstra.send("agent", f"Turn {number}", run=run).__exit__())


def _command() -> list[float]:
    def append(number: int) -> None:
        jobs = [{"workerId": f"job-{number}", "command": [TRIVIAL]}]
        Path("more.json").write_text(json.dumps(jobs))
        _okstra("dispatch", "more.json", "--run", run, "--detach")

    with _live_run() as run:
        return _marks(append)


def _dispatch() -> list[float]:
    with okstra.submit(_job(-1)) as first:
        anyio.run(first.complete)
    return _marks(lambda number: anyio.run(partial(okstra.dispatch, _job(number), run=first.id)))


def _workflow(call: str) -> list[float]:
    Path("flow.py").write_text(_WORKFLOW.format(turns=MANY + 1, call=call))
    return list(_okstra("workflow", "flow.py:loop")["result"])


_WAYS: dict[str, Callable[[], list[float]]] = {
    "okstra.submit, to a live run": _submit,
    "okstra.submit, of jobs that wait": partial(_submit, depends_on=["keeper"]),
    "okstra.send": _send,
    "okstra.dispatch, to a finished run": _dispatch,
    "ctx.run": partial(_workflow, f"ctx.run(f'job-{{number}}', [{TRIVIAL!r}])"),
    "ctx.ask": partial(_workflow, f"ctx.ask(f'job-{{number}}', 'Hello', provider={_AGENT!r})"),
}
_COMMAND = {"okstra dispatch --run --detach": _command}


def _seconds(way: str, place: Scratch) -> tuple[float, float]:
    few, many = json.loads(place.output([sys.executable, __file__, way]))
    return few, many


def _compare(ways: list[str], turns: int) -> None:
    pairs = in_turns({way: partial(_seconds, way) for way in ways}, turns)
    few = {way: [pair[0] for pair in pairs[way]] for way in ways}
    many = {way: [pair[1] for pair in pairs[way]] for way in ways}
    report(f"{FEW} appends to one run", few, "s")
    report(f"{MANY} appends to one run", many, "s")
    for way in ways:
        at_most(11, f"{way}: {MANY} to {FEW}", ratios(many[way], few[way]))


def run(turns: int) -> None:
    _compare(list(_WAYS), turns)


def run_command(turns: int) -> None:
    _compare(list(_COMMAND), turns)


def _measure(way: str) -> None:
    home = Path(os.environ["OKSTRA_HOME"])
    home.mkdir(exist_ok=True)
    (home / "config.json").write_text(json.dumps({"providers": {_AGENT: {"command": "echo Yes"}}}))
    marks = (_WAYS | _COMMAND)[way]()
    print(json.dumps([marks[FEW] - marks[0], marks[MANY] - marks[0]]))


if __name__ == "__main__":
    _measure(sys.argv[1])
