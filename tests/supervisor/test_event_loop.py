"""The supervisor shares its event loop: it never blocks it, whether that is trio's or asyncio's."""

import asyncio
import builtins
import fcntl
import io
import itertools
import os
import subprocess
import threading
import time
import traceback
from collections import defaultdict

import anyio
import pytest

import okstra
from okstra.journal.file import READ_AHEAD_BYTES
from okstra.supervisor import recorder
from okstra.util import files, locks
from tests.support import held, is_alive

BIG = READ_AHEAD_BYTES + 1
PRINT_BIG = f"head -c {BIG} /dev/zero | tr '\\0' x"

on_each_loop = pytest.mark.parametrize("loop", ["trio", "asyncio"])


class BlockingCalls:
    """Notes each call that can block, and where it came from if that is the event loop's thread."""

    def __init__(self, monkeypatch):
        self.seen, self.on_the_loop = set(), []
        self._tries = defaultdict(itertools.count)
        for owner, name, kind, blocks in (
            (os, "fsync", "sync", lambda fd: True),
            (time, "sleep", "sleep", lambda seconds: True),
            (subprocess.Popen, "__init__", "program", lambda *_: True),
            (fcntl, "flock", "lock", self._waits_for_lock),
            (os, "pread", "big read", lambda fd, size, offset: size >= BIG),
            (io, "open", "big read", _is_big_file),
            (builtins, "open", "big read", _is_big_file),
        ):
            monkeypatch.setattr(owner, name, self._noting(getattr(owner, name), kind, blocks))

    def _noting(self, function, kind, blocks):
        def noted(*arguments, **options):
            if blocks(*arguments):
                self.seen.add(kind)
                if threading.current_thread() is threading.main_thread():
                    self.on_the_loop.append(f"{kind}:\n{''.join(traceback.format_stack(limit=8))}")
            return function(*arguments, **options)

        return noted

    def _waits_for_lock(self, fd, operation):
        # Two tries in three find the lock busy, so code that would then wait for it does.
        tries = self._tries[threading.get_ident(), fd]
        if operation == fcntl.LOCK_EX | fcntl.LOCK_NB and next(tries) % 3 < 2:
            raise BlockingIOError
        return not operation & (fcntl.LOCK_NB | fcntl.LOCK_UN)


def _is_big_file(path, mode="r", *_):
    found = None if isinstance(path, int) else files.stat_or_none(path)
    return "r" in mode and found is not None and found.st_size >= BIG


@on_each_loop
def test_a_run_does_nothing_slow_on_the_loop(project, monkeypatch, backend, loop):
    project.write("a.txt", "a\n")
    for words in ("init -q", "add a.txt", "-c user.name=a -c user.email=a@b.test commit -qm a"):
        subprocess.run(["git", *words.split()], cwd=project.root, env=project.env, check=True)
    project.define_providers(mine=f'cat > /dev/null; [ "$OKSTRA_ATTEMPT" = 2 ] && {PRINT_BIG}')
    jobs = [
        okstra.Job(worker_id="loud", command=PRINT_BIG, env={"A": "b"}),
        okstra.Job(worker_id="agent", provider="mine", prompt="?" * BIG, retries=1),
        okstra.Job(worker_id="editor", command="echo b > a.txt", worktree=True),
        okstra.Job(worker_id="failing", command="false"),
    ]
    batch = okstra.Batch(jobs=jobs, defaults=okstra.JobDefaults(backend=backend))
    calls = BlockingCalls(monkeypatch)

    rows = anyio.run(lambda: okstra.dispatch(batch, project_root=project.root), backend=loop)

    assert [row.status for row in rows] == ["completed", "completed", "completed", "error"]
    assert calls.seen >= {"sync", "program", "lock", "big read"}
    assert not calls.on_the_loop, "\n".join(calls.on_the_loop)


@on_each_loop
def test_neither_does_following_or_cancelling_a_big_run(project, monkeypatch, loop):
    jobs = [okstra.Job(worker_id="w", command=held("w"))]
    jobs += [okstra.Job(worker_id=f"w{n}", command="#" * 9000, depends_on=["w"]) for n in range(40)]

    async def follow_and_cancel(run, other):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run.complete)
            tasks.start_soon(other.complete)
            async with other.events() as events:
                async for event in events:
                    if event.event == "attempt.started":
                        return await other.cancel()
        return None

    with (
        okstra.submit(jobs, project_root=project.root) as run,
        okstra.open_run(project_root=project.root) as other,
    ):
        calls = BlockingCalls(monkeypatch)
        cancelled = anyio.run(follow_and_cancel, run, other, backend=loop)

    assert len(cancelled) == len(jobs)
    assert calls.seen >= {"sync", "lock", "big read"}
    assert not calls.on_the_loop, "\n".join(calls.on_the_loop)


@on_each_loop
def test_a_task_may_submit_while_a_thread_of_the_run_holds_the_lock(project, monkeypatch, loop):
    """`submit` stops the loop until it has the lock, so releasing that must not need the loop."""
    is_writing, is_awaited = threading.Event(), threading.Event()
    write, acquire = recorder.write_team_state, locks.acquire

    def write_slowly(*arguments, **options):
        is_writing.set()
        is_awaited.wait(60)
        write(*arguments, **options)

    def note_and_acquire(fd, path, **options):
        if path == project.journal:
            is_awaited.set()
        acquire(fd, path, **options)

    async def add_work(run):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run.complete)
            await anyio.to_thread.run_sync(is_writing.wait)
            more = [okstra.Job(worker_id="more", command="true")]
            with okstra.submit(more, project_root=project.root, run=run.id):
                project.release("w")

    jobs = [okstra.Job(worker_id="w", command=held("w"))]
    with okstra.submit(jobs, project_root=project.root) as run:
        monkeypatch.setattr(recorder, "write_team_state", write_slowly)
        monkeypatch.setattr(locks, "acquire", note_and_acquire)
        anyio.run(add_work, run, backend=loop)

        assert is_awaited.is_set()
        assert [row.status for row in run.snapshot().workers] == ["completed", "completed"]


def test_asyncios_own_cancel_interrupts_the_run_cleanly(project):
    async def interrupt(run):
        task = asyncio.create_task(run.complete())
        worker = await asyncio.to_thread(project.process, "w")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return worker

    jobs = [okstra.Job(worker_id="w", command=held("w"))]
    with okstra.submit(jobs, project_root=project.root) as run:
        assert not is_alive(asyncio.run(interrupt(run)))

    assert [event["status"] for event in project.events("attempt.ended")] == ["cancelled"]
    assert [event["status"] for event in project.events("supervisor.ended")] == ["interrupted"]
