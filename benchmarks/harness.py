"""What the benchmarks share: scratch projects, turn-taking, and reading processes."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

OKSTRA = str(Path(sys.executable).with_name("okstra"))
MIB = 2**20


class Scratch:
    """A temporary project, with a home and a tmux socket of its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        (path / ".okstra").mkdir()
        (path / "home").mkdir()
        self.env = {name: value for name, value in os.environ.items() if "TMUX" not in name}
        self.env |= {"HOME": f"{path}/home", "OKSTRA_HOME": f"{path}/home/.okstra"}
        self.env["OKSTRA_TMUX_SOCKET"] = f"{path}/tmux"

    def write_json(self, name: str, value: Any) -> str:
        (self.path / name).write_text(json.dumps(value))
        return name

    def start(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        return subprocess.Popen(
            argv, cwd=self.path, env=self.env, stdin=quiet, stdout=quiet, stderr=quiet
        )

    def seconds(self, argv: Sequence[str]) -> float:
        began = time.perf_counter()
        finish(self.start(argv))
        return time.perf_counter() - began

    def okstra_json(self, *arguments: str) -> Any:
        argv = [OKSTRA, *arguments, "--json"]
        done = subprocess.run(argv, cwd=self.path, env=self.env, capture_output=True, check=True)
        return json.loads(done.stdout)


@contextmanager
def scratch() -> Iterator[Scratch]:
    """Under /var/tmp, since /tmp may be memory, where a sync costs nothing."""
    with tempfile.TemporaryDirectory(prefix="okstra-bench-", dir="/var/tmp") as folder:
        yield Scratch(Path(folder))


def finish(process: subprocess.Popen[bytes]) -> None:
    if process.wait():
        raise SystemExit(f"{process.args!r} exited with {process.returncode}")


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("a benchmark's set-up timed out")
        time.sleep(0.02)


def in_turns(
    candidates: dict[str, Callable[[Scratch], float]], turns: int
) -> dict[str, list[float]]:
    """Interleaved, so that the machine's noise falls on every candidate alike."""
    samples: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(turns):
        for name, measure in candidates.items():
            os.sync()
            with scratch() as place:
                samples[name].append(measure(place))
    return samples


def report(
    title: str, samples: dict[str, list[float]], unit: str, versus: str | None = None
) -> None:
    print(f"\n{title}")
    for name, values in samples.items():
        median = statistics.median(values)
        line = f"  {name:<44}{median:9.2f} {unit} ({min(values):.2f} to {max(values):.2f})"
        if versus:
            line += f"  {statistics.median(samples[versus]) / median:.2f}x as fast as {versus}"
        print(line, flush=True)


def pss(processes: Sequence[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def cpu_seconds(pid: int) -> float:
    """From the scheduler's own count, which is far finer than clock ticks."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(stat.read_text().split()[0]) for stat in threads) / 1e9
