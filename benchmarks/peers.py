"""The job runners that okstra is measured beside. Each returns its seconds for `count` jobs."""

import json
import shutil
import time
from collections.abc import Callable
from typing import NamedTuple

from harness import Scratch, finish, wait_until

AT_A_TIME = 8
TRIVIAL = "/bin/true"
MOST_QUEUED = 200
"""task-spooler keeps a process for each queued job. At this many, `tsp` waits to add another."""


class Peer(NamedTuple):
    programs: tuple[str, ...]
    seconds: Callable[[int, Scratch], float]

    @property
    def is_installed(self) -> bool:
        return all(map(shutil.which, self.programs))


def _numbers(count: int, place: Scratch) -> list[str]:
    (place.path / "numbers").write_text("".join(f"{number}\n" for number in range(count)))
    return ["-a", "numbers"]


def _xargs(count: int, place: Scratch) -> float:
    return place.seconds(["xargs", f"-P{AT_A_TIME}", "-n1", *_numbers(count, place), TRIVIAL])


def _parallel(count: int, place: Scratch) -> float:
    records = ["--joblog", "joblog", "--results", "results"]
    return place.seconds(["parallel", f"-j{AT_A_TIME}", *records, *_numbers(count, place), TRIVIAL])


def _task_spooler(count: int, place: Scratch) -> float:
    place.env = {name: value for name, value in place.env.items() if not name.startswith("TS_")}
    place.env |= {
        "TS_SOCKET": f"{place.path}/socket",
        "TMPDIR": str(place.path),
        "TS_SLOTS": str(AT_A_TIME),
        "TS_MAXCONN": str(MOST_QUEUED),
    }
    feed = ["xargs", "-n1", *_numbers(count, place), "tsp", TRIVIAL]
    try:
        # The last job to be added is the last to start, so the others are as good as over.
        seconds = place.seconds(feed) + place.seconds(["tsp", "-w"])
        wait_until(lambda: b" running " not in place.output(["tsp", "-l"]))
    finally:
        finish(place.start(["tsp", "-K"]))
    if len(list(place.path.glob("ts-out.*"))) != count:
        raise SystemExit("task-spooler did not run every job")
    return seconds


def _pueue(count: int, place: Scratch) -> float:
    socket = place.path / "socket"
    shared = dict.fromkeys(("pueue_directory", "runtime_directory"), str(place.path))
    shared |= {"use_unix_socket": True, "unix_socket_path": str(socket)}
    config = place.write_json("pueue.yml", {"shared": shared})  # JSON is YAML too.
    place.env["PUEUE_CONFIG_PATH"] = str(place.path / config)
    feed = ["xargs", "-n1", *_numbers(count, place), "pueue", "add", TRIVIAL]

    def done() -> int:
        tasks = json.loads(place.output(["pueue", "status", "--json"]))["tasks"]
        return sum("Done" in task["status"] for task in tasks.values())

    began = time.perf_counter()
    with place.start(["pueued"]) as daemon:
        try:
            wait_until(socket.exists)
            finish(place.start(["pueue", "parallel", str(AT_A_TIME)]))
            finish(place.start(feed))
            wait_until(lambda: done() == count, 300)  # `pueue wait` looks too seldom to be fair.
            return time.perf_counter() - began
        finally:
            daemon.terminate()


XARGS, PARALLEL, TASK_SPOOLER, PUEUE = "xargs -P", "GNU parallel", "task-spooler", "pueue"
PEERS = {
    XARGS: Peer(("xargs",), _xargs),
    PARALLEL: Peer(("parallel",), _parallel),
    TASK_SPOOLER: Peer(("xargs", "tsp"), _task_spooler),
    PUEUE: Peer(("xargs", "pueue", "pueued"), _pueue),
}
