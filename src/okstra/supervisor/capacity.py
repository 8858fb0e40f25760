"""Fitting the jobs that run at once into the system's limits on open files and processes."""

import math
import os
import resource
from collections import Counter
from collections.abc import Collection

import anyio

from okstra.contracts import events as ev
from okstra.journal.state import BatchState, JobState, RunState
from okstra.supervisor.free_processes import free_processes
from okstra.supervisor.recorder import Recorder
from okstra.util import log
from okstra.util.errors import OkstraError

_FILES_PER_JOB = 3
_SPARE_FILES = 112
"""For what comes and goes: git, tmux, finished panes and the files being written."""
_PROCESSES_PER_COMMAND = 4
"""Its slot, its shell, and a pipeline of two."""
_PROCESSES_PER_AGENT = 32
"""An agent CLI has many threads, and starts tools."""
_JOBS_SAMPLED = 100
_USUAL_THREADS, _THREADS_WHEN_SHORT = 40, 3
_SPARE_PROCESSES = _THREADS_WHEN_SHORT + 5
"""For the guardian, and for our threads that write output and the journal's files."""
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 2
_RECOVERY_SECONDS = 10
_PATIENCE_SECONDS = 60


class Capacity:
    """The number of jobs that the system has room for. The scheduler reads it from the journal.

    Make it before the first job starts, since it counts the files that are open already.
    """

    def __init__(self, state: RunState, recorder: Recorder, running: Counter[str | None]) -> None:
        self._state, self._recorder, self._running = state, recorder, running
        self._open_before = len(os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else 0
        self._wanted = 0
        """The most jobs at once that have been asked for."""
        self._checked = (0, 0)
        """The numbers of jobs and of processes that were last compared with the limits."""
        self._ceiling: int | None = None
        """The number of jobs that the known limits allow, if that is fewer than are wanted."""
        self._allowed = state.lowered.concurrency if state.lowered else None
        """The number that the journal was last given, or None if it was never lowered."""
        self._refused = 0
        """How many of the running jobs could not be started, and wait to be queued again."""
        self.recovers_at = math.inf
        """When `recover` is due, on the event loop's clock."""
        self._stuck = (-1, 0.0)
        """How many jobs had ended when nothing could run any more, and when that was."""
        if free_processes(_USUAL_THREADS + _SPARE_PROCESSES):
            _use_few_threads()

    async def make_room(self, batches: Collection[BatchState]) -> None:
        """Raise the limit on files for these batches. If they do not fit, run fewer and say so."""
        widths = {batch: min(batch.plan.concurrency, len(batch.jobs)) for batch in batches}
        jobs = sum(widths.values())
        processes = sum(width * _processes_per_job(batch) for batch, width in widths.items())
        if jobs > self._wanted and self._allowed and self.recovers_at == math.inf:
            self.recovers_at = anyio.current_time()  # Recovery stopped at what was wanted then.
        self._wanted = max(self._wanted, jobs)
        if jobs <= self._checked[0] and processes <= self._checked[1]:
            return
        self._checked = (jobs, processes)
        tight = filter(None, (self._fit_files(jobs), self._fit_processes(jobs, processes)))
        if lowest := min(tight, default=None):
            fitting, cause = lowest
            self._ceiling = min(fitting, self._ceiling or fitting)
            await self._lower(self._ceiling, cause)

    async def wait_after_refusal(self, job: JobState) -> None:
        """The system had no process or file for the job, so run only as many as it has started."""
        _use_few_threads()
        self._refused += 1
        try:
            # The others that were started with it are refused meanwhile, so one notice serves all.
            await anyio.sleep(min(_FIRST_WAIT_SECONDS * job.attempt, _LONGEST_WAIT_SECONDS))
            working, now = self._running.total() - self._refused, anyio.current_time()
            if working or self._stuck[0] != len(self._state.closed):
                self._stuck = (len(self._state.closed), now)
            elif now - self._stuck[1] > _PATIENCE_SECONDS:
                raise OkstraError(f"no job could start for {_PATIENCE_SECONDS} s: {job.message}")
            self.recovers_at = now + _RECOVERY_SECONDS
            await self._lower(max(1, working), f"the system has refused more ({job.message})")
        finally:
            self._refused -= 1

    async def recover(self) -> None:
        """Try twice as many jobs once the refusals have stopped, as their cause may have passed."""
        if anyio.current_time() < self.recovers_at:
            return
        most, self.recovers_at = self._ceiling or self._wanted, math.inf
        if self._allowed and self._allowed < most:
            self._allowed = jobs = min(2 * self._allowed, most)
            self.recovers_at = anyio.current_time() + _RECOVERY_SECONDS
            message = f"trying {jobs} jobs at a time"
            await self._recorder.record(
                ev.ConcurrencyLowered(concurrency=jobs, message=message, level="info")
            )

    async def _lower(self, jobs: int, cause: str) -> None:
        if self._allowed is None or jobs < self._allowed:
            self._allowed = jobs
            at_most = "1 job runs" if jobs == 1 else f"at most {jobs} jobs run"
            instead = f", not {self._wanted}," if jobs < self._wanted else ""
            message = f"{at_most} at a time{instead} because {cause}"
            await self._recorder.record(ev.ConcurrencyLowered(concurrency=jobs, message=message))

    def _fit_files(self, jobs: int) -> tuple[int, str] | None:
        needed = self._open_before + _SPARE_FILES + _FILES_PER_JOB * jobs
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < needed:  # Only as far as needed, since workers inherit the limit.
            with log.suppress(ValueError, OSError):
                most = min(needed, hard) if hard >= 0 else needed
                resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
                soft = most
        free = soft - self._open_before
        fitting = max(1, (free - min(_SPARE_FILES, free // 2)) // _FILES_PER_JOB)
        if soft < 0 or fitting >= jobs:
            return None
        return fitting, f"only {soft} files may be open; `ulimit -n {needed}` would allow them all"

    def _fit_processes(self, jobs: int, processes: int) -> tuple[int, str] | None:
        if not jobs or (free := free_processes(processes + _SPARE_PROCESSES)) is None:
            return None
        _use_few_threads()
        # The jobs that run already have taken their processes, and so are not counted twice.
        more = max(0, free.number - _SPARE_PROCESSES) * jobs // processes
        if (fitting := max(1, self._running.total() + more)) >= jobs:
            return None
        return fitting, f"{free.limit}, which leaves room for {max(0, free.number)} more processes"


def _processes_per_job(batch: BatchState) -> int:
    """Estimate a job's processes from the first jobs, so that a huge batch takes no longer."""
    commands = {None, *(name for name, own in batch.plan.providers.items() if own.command)}
    has_agents = any(job.plan.provider not in commands for job in batch.jobs[:_JOBS_SAMPLED])
    return _PROCESSES_PER_AGENT if has_agents else _PROCESSES_PER_COMMAND


def _use_few_threads() -> None:
    """Our own threads count against the same limit, and one that cannot start stops the run."""
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS_WHEN_SHORT
