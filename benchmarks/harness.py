"""What the benchmarks share: scratch projects, turn-taking, and reading processes."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

OKSTRA = str(Path(sys.executable).with_name("okstra"))
MIB = 2**20
CORE = "the core imports"
CORE_IMPORTS = [
    sys.executable,
    "-c",
    "import anyio, click, structlog, trio, pydantic\n"
    "class One(pydantic.BaseModel): field: int\n"
    "anyio.run(anyio.sleep, 0, backend='trio')",
]

T = TypeVar("T")


class Scratch:
    """A temporary project, with a home and a tmux socket of its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        (path / ".okstra").mkdir()
        (path / "home").mkdir()
        self.env = {name: value for name, value in os.environ.items() if "MUX" not in name}
        self.env |= {"HOME": f"{path}/home", "OKSTRA_HOME": f"{path}/home/.okstra"}
        self.env["OKSTRA_TMUX_SOCKET"] = f"{path}/tmux"
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)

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

    def output(self, argv: Sequence[str]) -> bytes:
        done = subprocess.run(argv, cwd=self.path, env=self.env, capture_output=True, check=True)
        return done.stdout

    def okstra_json(self, *arguments: str) -> Any:
        return json.loads(self.output([OKSTRA, *arguments, "--json"]))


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
    candidates: Mapping[str, Callable[[Scratch], T]],
    turns: int,
    fewer: Mapping[str, int] | None = None,
) -> dict[str, list[T]]:
    """Interleaved, so that noise falls on every candidate alike. `fewer` caps the turns of some."""
    samples: dict[str, list[T]] = {name: [] for name in candidates}
    for turn in range(turns):
        # Shuffled, since each leaves the page cache in a state that helps or hinders the next.
        for name, measure in random.Random(turn).sample([*candidates.items()], len(candidates)):
            if turn < (fewer or {}).get(name, turns):
                os.sync()
                with scratch() as place:
                    samples[name].append(measure(place))
    return samples


def is_helper(process: psutil.Process, place: Scratch) -> bool:
    """Whether it is a guardian, a slot or the holder of a pane, of a run in `place`."""
    with suppress(psutil.Error):
        argv = process.cmdline()
        if argv[-1:] == ["okstra-pane"]:
            return process.environ().get("HOME") == place.env["HOME"]
        is_guardian = "okstra.process.guardian" in " ".join(argv[:6])
        return is_guardian and any(word.startswith(str(place.path)) for word in argv)
    return False


def peak_bytes(pid: int) -> int:
    """The kernel's high-water mark of its RSS, or 0 once it has exited."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return 0


def cpu_seconds(pid: int) -> float:
    """From the scheduler's own count, which is far finer than clock ticks."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(stat.read_text().split()[0]) for stat in threads) / 1e9
