"""Memory under a flood of output, and for workers that only sleep. Linux only."""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
from harness import MIB, OKSTRA, Scratch, finish, in_turns, pss, report, wait_until

FLOOD_BYTES = 512 * MIB
SLEEPERS = 50


def _prints(count: int) -> str:
    return f"sleep 0.5; head -c {count} /dev/zero; sleep 0.5"  # No newline anywhere.


def _okstra_command(place: Scratch, count: int) -> list[str]:
    return [
        OKSTRA,
        "dispatch",
        place.write_json("jobs.json", [{"workerId": "w", "command": _prints(count)}]),
    ]


def _okstra_agent(place: Scratch, count: int) -> list[str]:
    """Its output passes through the supervisor and the stream decoder."""
    program = place.path / "claude"
    program.write_text(f"#!/bin/sh\n{_prints(count)}\necho\necho '{_FINAL_EVENT}'\n")
    program.chmod(0o755)
    place.env["PATH"] = f"{place.path}:{place.env['PATH']}"
    job = {"workerId": "w", "provider": "claude", "prompt": "Print."}
    return [OKSTRA, "dispatch", place.write_json("jobs.json", [job])]


_FINAL_EVENT = '{"type": "result", "is_error": false, "result": "done"}'


def _parallel(place: Scratch, count: int) -> list[str]:
    return ["parallel", "--joblog", "joblog", "--results", "results", ":::", _prints(count)]


def _peak_bytes(place: Scratch, argv: list[str]) -> int:
    """The kernel's high-water marks, summed over the runner and its long-lived helpers."""
    runner = place.start(argv)
    top = psutil.Process(runner.pid)
    peaks: dict[int, list[int]] = defaultdict(list)
    while runner.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for process in [top, *filter(_is_ours, top.children(recursive=True))]:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peaks[process.pid].append(int(status.split("VmHWM:")[1].split()[0]) * 1024)
        time.sleep(0.02)
    finish(runner)
    # A child caught between fork and exec would count its parent's memory again.
    return sum(samples[-1] for samples in peaks.values() if len(samples) > 3)


def _is_ours(process: psutil.Process) -> bool:
    return any("okstra.process.guardian" in word for word in process.cmdline())


def _rise_under_flood(command: Callable[[Scratch, int], list[str]], place: Scratch) -> float:
    _peak_bytes(place, command(place, 1))  # A first run fills caches, and is bigger.
    quiet = _peak_bytes(place, command(place, 1))
    return (_peak_bytes(place, command(place, FLOOD_BYTES)) - quiet) / MIB


def _pss_with_sleepers(place: Scratch, backend: str, count: int) -> int:
    jobs = [{"workerId": f"w{n}", "command": ["sleep", "600"]} for n in range(count)]
    batch = place.write_json("jobs.json", {"concurrency": count, "jobs": jobs})
    run = place.okstra_json("dispatch", batch, "--detach", "--backend", backend)
    try:
        wait_until(lambda: all(_has_started(row) for row in run["workers"]))
        time.sleep(1)
        watchers = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if _is_ours(process) and str(place.path) in " ".join(process.cmdline()):
                    watchers.append(process)
        return pss([psutil.Process(run["supervisorPid"]), *watchers])
    finally:
        place.okstra_json("cancel")


def _has_started(row: dict[str, str]) -> bool:
    return os.path.exists(row["statusSidecarPath"])


def _per_idle_worker(backend: str, place: Scratch) -> float:
    one, many = (_pss_with_sleepers(place, backend, count) for count in (1, 1 + SLEEPERS))
    return (many - one) / SLEEPERS / MIB


def run(turns: int) -> None:
    runners = {
        "okstra, a command": _okstra_command,
        "okstra, an agent": _okstra_agent,
        "GNU parallel": _parallel,
    }
    floods = {name: partial(_rise_under_flood, command) for name, command in runners.items()}
    title = f"Rise in the runner's peak memory (RSS) when a worker prints {FLOOD_BYTES // MIB} MiB"
    report(title, in_turns(floods, max(1, turns // 2)), "MiB")
    idle = {backend: partial(_per_idle_worker, backend) for backend in ("cli-wrapper", "tmux-pane")}
    title = f"okstra's memory (PSS) for each of {SLEEPERS} more idle workers"
    report(title, in_turns(idle, max(1, turns // 2)), "MiB")
