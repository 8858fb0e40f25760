"""How many more processes this one may start, under `ulimit -u` and its cgroups' `pids.max`.

Linux counts each thread as a process for both.
"""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PROC = Path("/proc")
_CGROUPS = Path("/sys/fs/cgroup")


class FreeProcesses(NamedTuple):
    """The room that one limit leaves, and that limit's name for a person."""

    number: int
    limit: str


def free_processes(wanted: int) -> FreeProcesses | None:
    """Return the tightest limit, or None if all of them leave room for `wanted`."""
    limits = [*_under_user_limit(wanted), *under_cgroups(_PROC / "self/cgroup", _CGROUPS)]
    return min((free for free in limits if free.number < wanted), default=None)


def _under_user_limit(wanted: int) -> Iterator[FreeProcesses]:
    limit, user = resource.getrlimit(resource.RLIMIT_NPROC)[0], os.getuid()
    if limit < 0 or user == 0:  # It does not bind root.
        return
    used = 0  # Without /proc, a start that is refused tells us the rest.
    with suppress(OSError, ValueError, IndexError):
        used = int((_PROC / "loadavg").read_text().split()[3].partition("/")[2])
        if limit - used < wanted:  # That was everybody's count, which is far quicker to get.
            used = sum(_threads_of(pid, user) for pid in os.listdir(_PROC) if pid.isdigit())
    yield FreeProcesses(limit - used, f"`ulimit -u` is {limit}")


def _threads_of(pid: str, user: int) -> int:
    with suppress(OSError):
        tasks = os.stat(f"{_PROC}/{pid}/task")
        return max(1, tasks.st_nlink - 2) if tasks.st_uid == user else 0
    return 0


def under_cgroups(membership: Path, mount: Path) -> Iterator[FreeProcesses]:
    """The limits of our cgroup and of those above it, in either version of cgroups."""
    lines = []
    with suppress(OSError, ValueError):
        lines = membership.read_text().splitlines()
    for line in lines:
        controllers, _, name = line.partition(":")[2].partition(":")
        if controllers and "pids" not in controllers.split(","):
            continue
        for group in (Path(name.lstrip("/")), *Path(name.lstrip("/")).parents):
            with suppress(OSError, ValueError):  # It has no such file, or that says "max".
                folder = mount / controllers / group
                limit = int((folder / "pids.max").read_text())
                used = int((folder / "pids.current").read_text())
                yield FreeProcesses(limit - used, f"{folder}/pids.max is {limit}")
