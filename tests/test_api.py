import os

import anyio
import pytest

import okstra
from tests.support import held, is_alive


def test_every_public_name_exists():
    assert all(getattr(okstra, name) for name in okstra.__all__)
    assert not hasattr(okstra, "take_in")


async def test_dispatch_returns_the_rows(project):
    batch = okstra.Batch(
        defaults=okstra.JobDefaults(env={"WHO": "world"}),
        jobs=[
            okstra.Job(worker_id="a", command="echo $WHO"),
            okstra.Job(workerId="b", command=["false"]),
        ],
    )

    a, b = await okstra.dispatch(batch, project_root=project.root)

    assert (a.status, project.read(a.result_path), b.reason) == (
        "completed",
        "world\n",
        "exit-nonzero",
    )


async def test_a_bad_batch_raises_with_its_faults_and_writes_nothing(project):
    with pytest.raises(okstra.BadInput) as refusal:
        await okstra.dispatch(
            [okstra.Job(worker_id="a", command="x", depends_on=["b"])], project_root=project.root
        )

    assert [fault.key for fault in refusal.value.faults] == ["dependsOn[0]"]
    assert list((project.root / ".okstra").iterdir()) == []


async def test_events_stream_while_the_run_goes_on(project):
    seen = []
    with okstra.submit(
        [okstra.Job(worker_id="w", command=held("w"))], project_root=project.root
    ) as run:
        async with anyio.create_task_group() as tasks, run.events() as events:
            tasks.start_soon(run.complete)
            async for event in events:
                seen.append(event)
                if event.event == "attempt.started":
                    project.release("w")

    assert [event.seq for event in seen] == [event["seq"] for event in project.events()]
    assert seen[-1].status == "completed"


async def test_cancelling_the_scope_ends_the_workers_and_resume_goes_on(project):
    with okstra.submit(
        [okstra.Job(worker_id="w", command=held("w"))], project_root=project.root
    ) as run:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run.complete)
            worker = await anyio.to_thread.run_sync(project.process, "w")
            tasks.cancel_scope.cancel()

        assert not is_alive(worker)
        assert run.snapshot().status == "interrupted"
    project.release("w")
    with okstra.resume(project_root=project.root) as run:
        assert (await run.complete()).status == "completed"


async def dispatch_more(project, run_id):
    more = [okstra.Job(worker_id="more", command="true")]
    return await okstra.dispatch(more, project_root=project.root, run=run_id)


async def submit_more(project, run_id):
    more = [okstra.Job(worker_id="more", command="true")]
    with okstra.submit(more, project_root=project.root, run=run_id) as run:
        return (await run.complete()).workers


async def resume(project, run_id):
    with okstra.resume(run_id, project_root=project.root) as run:
        return (await run.complete()).workers


@pytest.mark.parametrize(
    ("add_work", "has_said_so"),
    [(dispatch_more, True), (submit_more, True), (submit_more, False), (resume, True)],
)
async def test_work_for_a_run_that_another_task_is_leaving_is_done(project, add_work, has_said_so):
    stubborn = f"[ $OKSTRA_ATTEMPT = 2 ] || {{ trap '' TERM; {held('w')}; }}"
    jobs = [okstra.Job(worker_id="w", command=stubborn)]
    with okstra.submit(jobs, project_root=project.root) as first:
        async with anyio.create_task_group() as tasks:
            completing = tasks.start_soon(first.complete)
            await anyio.to_thread.run_sync(project.process, "w")
            completing.cancel()
            while has_said_so and not project.events("supervisor.stopping"):
                await anyio.sleep(0.01)

            rows = await add_work(project, first.id)

    assert {row.status for row in rows} == {"completed"}


async def test_waiting_dispatches_leave_the_supervisor_the_threads_to_stop_with(project):
    stubborn = f"[ $OKSTRA_ATTEMPT = 2 ] || {{ trap '' TERM; {held('w')}; }}"
    project.define_providers(mine=f"{stubborn}; echo done")
    jobs = [okstra.Job(worker_id="w", provider="mine", prompt="?")]
    with okstra.submit(jobs, project_root=project.root) as first:
        async with anyio.create_task_group() as tasks:
            completing = tasks.start_soon(first.complete)
            await anyio.to_thread.run_sync(project.process, "w")
            # One dispatch then stands for as many as there are threads.
            anyio.to_thread.current_default_thread_limiter().total_tokens = 1
            completing.cancel()
            while not project.events("supervisor.stopping"):
                await anyio.sleep(0.01)

            rows = await dispatch_more(project, first.id)

    assert {row.status for row in rows} == {"completed"}


@pytest.mark.parametrize("keys", [{"command": "echo out"}, {"provider": "mine", "prompt": "?"}])
async def test_a_result_is_on_disk_before_the_journal_says_completed(project, monkeypatch, keys):
    project.define_providers(mine="echo answer")
    synced_in_time, real_fsync = set(), os.fsync

    def fsync(fd):
        if not any(
            b"attempt.ended" in path.read_bytes() for path in project.root.rglob("events-*")
        ):
            synced_in_time.add(os.fstat(fd).st_ino)
        real_fsync(fd)

    monkeypatch.setattr(os, "fsync", fsync)

    [row] = await okstra.dispatch([okstra.Job(worker_id="w", **keys)], project_root=project.root)

    assert {
        os.stat(path).st_ino for path in (row.result_path, os.path.dirname(row.result_path))
    } <= synced_in_time
