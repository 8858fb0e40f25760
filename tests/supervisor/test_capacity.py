"""Running fewer jobs at once when the system has too few processes."""

import errno
import os
import threading
from collections import Counter
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

import okstra
from okstra.backends.base import Backend
from okstra.contracts import events as ev
from okstra.intake.batches import read_batch
from okstra.intake.resolve import Overrides
from okstra.process import wire
from okstra.supervisor import async_journal, capacity
from okstra.supervisor.free_processes import FreeProcesses, under_cgroups
from okstra.supervisor.run import supervise
from okstra.supervisor.submit import admit_batch
from okstra.tasks.hooks import TaskHooks
from okstra.util import files
from okstra.util.errors import RunHalted
from tests.journal.runs import FoldedRun, planned


class System(Backend):
    """It refuses to start a worker while `room` of them run."""

    def __init__(self, room):
        self.room, self.running, self.most = room, 0, 0

    @asynccontextmanager
    async def start(self, launch, placement):
        files.write_atomically(Path(launch.log_path), b"done")
        yield self

    async def receive(self):
        if self.running >= self.room:
            refusal = OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
            return wire.failure("spawn-failed", refusal, "a process")
        self.running += 1
        self.most = max(self.most, self.running)
        await anyio.sleep(0.1)
        self.running -= 1
        return wire.Exited(0, "exited")


async def run_on(system, project, jobs=8):
    batch = [okstra.Job(worker_id=f"w{n}", command=["true"], retries=0) for n in range(jobs)]
    intake = read_batch(batch, project.root, None, Overrides(None, None, False, True))
    submission = admit_batch(intake.root, intake.check, None, None)
    with okstra.Run(submission) as run:
        backends = {"cli-wrapper": lambda _: system}
        await supervise(
            submission.journal, submission.ownership, None, TaskHooks(), int, backends=backends
        )
        return run.snapshot()


async def test_a_known_limit_means_fewer_jobs_at_once_and_a_notice(project, monkeypatch):
    free = FreeProcesses(20, "`ulimit -u` is 50")
    monkeypatch.setattr(capacity, "free_processes", lambda wanted: free if wanted > 20 else None)

    seen = await run_on(system := System(room=8), project)

    [notice] = project.events("concurrency.lowered")
    assert (seen.status, system.most) == ("completed", 3)
    assert notice["message"].startswith("at most 3 jobs run at a time, not 8, because `ulimit -u`")


async def test_a_refused_job_spends_no_retry(project):
    seen = await run_on(System(room=2), project)

    assert seen.status == "completed"
    assert "the system has refused more" in project.events("concurrency.lowered")[0]["message"]


async def test_more_jobs_run_again_once_the_refusals_have_stopped(project, monkeypatch):
    monkeypatch.setattr(capacity, "_RECOVERY_SECONDS", 0.05)
    system = System(room=0)

    async def make_room():
        while not (list(project.root.rglob("events-*")) and project.events("concurrency.lowered")):
            await anyio.sleep(0.01)
        system.room = 8

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(make_room)
        await run_on(system, project, jobs=24)

    allowed = [event["concurrency"] for event in project.events("concurrency.lowered")]
    assert (allowed[0], allowed[-1]) == (1, 8)


async def test_an_old_refusal_does_not_limit_a_wider_batch_for_ever():
    run = FoldedRun([planned(f"w{n}") for n in range(8)], concurrency=8)
    run.record(ev.ConcurrencyLowered(concurrency=4, message="trying 4 jobs at a time"))

    async def record(event):
        run.record(event)

    room = capacity.Capacity(run.state, SimpleNamespace(record=record), Counter())
    await room.make_room(run.state.batches)
    await room.recover()

    assert run.state.lowered.concurrency == 8


async def test_a_run_in_which_nothing_can_start_stops_and_says_why(project, monkeypatch):
    monkeypatch.setattr(capacity, "_PATIENCE_SECONDS", 0.1)

    with pytest.raises(RunHalted, match=r"no job could start .* Fix that, then run `okstra resume"):
        await run_on(System(room=0), project, jobs=1)


@pytest.mark.parametrize(
    ("membership", "top"),
    [("0::/user/app", ""), ("5:cpu:/other\n4:pids:/user/app", "pids/")],
    ids=["version-2", "version-1"],
)
def test_a_cgroup_is_bound_by_those_above_it(project, membership, top):
    for group, limit, used in [("user/app", "max", 3), ("user", 100, 70), ("other", 1, 1)]:
        project.write(f"cgroup/{top}{group}/pids.max", f"{limit}\n")
        project.write(f"cgroup/{top}{group}/pids.current", f"{used}\n")

    [free] = under_cgroups(project.write("self", membership), project.root / "cgroup")

    assert free == (30, f"{project.root}/cgroup/{top}user/pids.max is 100")


async def test_a_run_waits_for_a_thread_that_the_system_has_refused(project, monkeypatch):
    real, calls = anyio.to_thread.run_sync, count()

    async def refuse_some(function, *arguments, **options):
        if next(calls) % 2:
            raise RuntimeError("can't start new thread")
        return await real(function, *arguments, **options)

    def refuse(_):
        raise RuntimeError("can't start new thread")

    thread = type("Refused", (threading.Thread,), {"start": refuse})
    monkeypatch.setattr(anyio.to_thread, "run_sync", refuse_some)
    monkeypatch.setattr(async_journal, "threading", SimpleNamespace(Thread=thread))

    assert (await run_on(System(room=8), project)).status == "completed"
    assert next(calls) > 2
