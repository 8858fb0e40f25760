"""Fitting the jobs that run at once into the limit on open files."""

import os
import resource

from okstra.contracts import events as ev
from okstra.util import log

_FILES_PER_JOB = 3
_SPARE_FILES = 112
"""For what comes and goes: git, tmux, finished panes and the files being written."""


class FileLimit:
    """The process's limit on open files, which is raised as more jobs run at once.

    Make it before the first job starts, since it counts the files that are open already.
    """

    def __init__(self) -> None:
        self._open_before = len(os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else 0
        self._most_jobs: int | None = None

    def make_room(self, jobs: int) -> ev.ConcurrencyLowered | None:
        """Raise the limit for that many jobs at once. If it cannot rise so far, say so once."""
        needed = self._open_before + _SPARE_FILES + _FILES_PER_JOB * jobs
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < needed:  # Only as far as needed, since workers inherit the limit.
            with log.suppress(ValueError, OSError):
                most = min(needed, hard) if hard >= 0 else needed
                resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
                soft = most
        if soft < 0 or self._most_jobs:
            return None
        free = soft - self._open_before
        fitting = max(1, (free - min(_SPARE_FILES, free // 2)) // _FILES_PER_JOB)
        if fitting >= jobs:
            return None
        self._most_jobs = fitting
        return ev.ConcurrencyLowered(
            concurrency=fitting,
            message=(
                f"at most {fitting} jobs run at a time, not {jobs}, because only {soft} files may "
                f"be open; `ulimit -n {needed}` would allow them all"
            ),
        )
