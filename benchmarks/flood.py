"""A worker that prints 512 MiB with no newline: the time against `> file`, and the memory."""

import shutil
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil
from figures import at_most, ratios, report
from harness import MIB, OKSTRA, Scratch, finish, in_turns, is_helper, peak_bytes
from peers import PARALLEL

FLOOD_MIB = 512
FLOOD, QUIET = f"head -c {FLOOD_MIB * MIB} /dev/zero", "head -c 0 /dev/zero"
FILE, SYNCED = "> file", "> file, then a sync"
OURS, OURS_QUIET, OURS_NET = "okstra", "okstra, printing nothing", "okstra, less that"
COMMAND, AGENT = "okstra, a command", "okstra, an agent"
_FLAT_MIB = 5
_FINAL_EVENT = '{"type": "result", "is_error": false, "result": "done"}'

Runner = Callable[[str, Scratch], list[str]]
"""Gives the command line that runs a script."""


def _shell(script: str, place: Scratch) -> list[str]:
    return ["sh", "-c", script]


def _command(script: str, place: Scratch) -> list[str]:
    job = {"workerId": "w", "command": script}
    return [OKSTRA, "dispatch", place.write_json("jobs.json", [job])]


def _agent(script: str, place: Scratch) -> list[str]:
    """Its output passes through the supervisor and the stream decoder."""
    program = place.path / "claude"
    program.write_text(f"#!/bin/sh\n{script}\necho\necho '{_FINAL_EVENT}'\n")
    program.chmod(0o755)
    place.env["PATH"] = f"{place.path}:{place.env['PATH']}"
    job = {"workerId": "w", "provider": "claude", "prompt": "Print."}
    return [OKSTRA, "dispatch", place.write_json("jobs.json", [job])]


def _parallel(script: str, place: Scratch) -> list[str]:
    return ["parallel", "--joblog", "joblog", "--results", "results", ":::", script]


def _seconds(runner: Runner, script: str, place: Scratch) -> float:
    return place.seconds(runner(script, place))


def _peak_mib(runner: Runner, script: str, place: Scratch) -> float:
    """The kernel's high-water marks, summed over the runner and its long-lived helpers."""
    started = place.start(runner(f"{script}; sleep 0.3", place))
    top = psutil.Process(started.pid)
    peaks: dict[int, list[int]] = defaultdict(list)
    while started.poll() is None:
        with suppress(psutil.Error):
            helpers = [each for each in top.children(recursive=True) if is_helper(each, place)]
            for process in (top, *helpers):
                peaks[process.pid].append(peak_bytes(process.pid))
        time.sleep(0.02)
    finish(started)
    # A child caught between fork and exec would count its parent's memory again.
    return sum(max(samples[2:]) for samples in peaks.values() if len(samples) > 3) / MIB


def _rise(runner: Runner, place: Scratch) -> float:
    place.seconds(runner(QUIET, place))  # A first run fills caches, and is bigger.
    quiet = _peak_mib(runner, QUIET, place)
    return _peak_mib(runner, FLOOD, place) - quiet


def _report_time(turns: int) -> None:
    candidates = {
        FILE: partial(_seconds, _shell, f"{FLOOD} > file"),
        SYNCED: partial(_seconds, _shell, f"{FLOOD} > file && sync file"),
        OURS: partial(_seconds, _command, FLOOD),
        OURS_QUIET: partial(_seconds, _command, QUIET),
    }
    seconds = in_turns(candidates, turns)
    seconds[OURS_NET] = [a - b for a, b in zip(seconds[OURS], seconds[OURS_QUIET], strict=True)]
    report(f"{FLOOD_MIB} MiB of output, which okstra also syncs", seconds, "s", versus=FILE)
    for ours, how in ((OURS, "with start-up"), (OURS_NET, "less a quiet run")):
        for theirs in (FILE, SYNCED):
            measure = f"{FLOOD_MIB} MiB, {how}: to {theirs}"
            at_most(1.5, measure, ratios(seconds[ours], seconds[theirs]))


def _report_memory(turns: int) -> None:
    runners = {COMMAND: _command, AGENT: _agent}
    if shutil.which("parallel"):
        runners[PARALLEL] = _parallel
    candidates = {name: partial(_rise, runner) for name, runner in runners.items()}
    rises = in_turns(candidates, turns, fewer={AGENT: 1, PARALLEL: 1})
    report(f"Rise in peak memory (RSS) when a worker prints {FLOOD_MIB} MiB", rises, "MiB")
    at_most(_FLAT_MIB, f"{FLOOD_MIB} MiB: rise in memory, MiB", rises[COMMAND])


def run(turns: int) -> None:
    _report_time(turns)
    _report_memory(turns)
