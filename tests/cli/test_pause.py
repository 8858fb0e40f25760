"""`okstra pause`: running jobs end, and nothing starts until `resume`."""

import anyio

import okstra
from tests.support import held, job, wait_until


def started(project):
    return [event["workerId"] for event in project.events("attempt.started")]


def pause_with_one_running(project, first="true"):
    jobs = [job("a", f"{held('a')}; {first}", retries=1), job("b", "true")]
    supervisor = project.start_dispatch(jobs, concurrency=1)
    project.process("a")
    assert "1 job still running, 1 queued" in project.okstra("pause").stdout
    return supervisor


def assert_not_done(project):
    seen = project.status().json
    assert project.okstra("wait", "--timeout", 0.1).code == 2
    probe = ["--wait", "--timeout", 0.1, "--team-state", seen["teamStatePath"]]
    assert project.okstra("worker-liveness", *probe).code == 2
    assert "  paused  " in project.okstra("status").stdout
    return seen["status"], seen["paused"]


def test_no_job_retry_or_added_batch_starts_until_the_resume(project):
    supervisor = pause_with_one_running(project, "test -e tried || { touch tried; exit 1; }")
    project.release("a")
    wait_until(lambda: project.events("attempt.ended"))
    added = project.dispatch([job("c", "true")], "--run", "dispatch-001", "--detach", "--summary")

    assert "the run is paused" in added.json["notes"][0]
    assert assert_not_done(project) == ("in-progress", True)
    assert started(project) == ["a"]
    assert project.okstra(*added.json["next"].split()[1:]).json["counts"]["completed"] == 3
    done = project.finish(supervisor)
    assert (done.code, "paused" in done.json) == (0, False)
    assert "paused; running jobs end" in done.stderr


def test_a_pause_outlives_its_supervisor(project):
    pause_with_one_running(project).kill()
    wait_until(lambda: project.status().json["status"] == "interrupted")

    assert assert_not_done(project) == ("interrupted", True)
    project.release("a")
    assert project.okstra("resume").code == 0


def test_a_cancel_ends_a_paused_run_and_the_pause(project):
    supervisor = pause_with_one_running(project)

    cancelled = project.okstra("cancel", "--summary").json

    assert (cancelled["status"], "paused" in cancelled) == ("cancelled", False)
    assert project.finish(supervisor).code == 1
    assert project.dispatch([job("c", "true")], "--run", "dispatch-001").code == 0


def test_a_run_whose_last_job_was_running_ends_and_takes_more(project):
    supervisor = project.start_dispatch([job("a", held("a"))])
    project.process("a")
    project.okstra("pause")
    project.release("a")

    assert project.finish(supervisor).code == 0
    assert "not paused" in project.okstra("pause").stderr
    assert project.dispatch([job("c", "true")], "--run", "dispatch-001").code == 0


def test_a_workflow_waits_at_its_next_job(project):
    steps = f"await ctx.run('a', {held('a')!r}); await ctx.run('b', 'true')"
    project.write("flow.py", f"async def flow(ctx):\n    {steps}; return 7\n")
    project.okstra("workflow", "flow.py:flow", "--detach")
    project.process("a")
    project.okstra("pause")
    project.release("a")
    wait_until(lambda: len(project.events("round.started")) == 2)

    assert project.okstra("wait", "--timeout", 0.2).code == 2
    assert len(started(project)) == 1
    assert project.okstra("resume", "--summary").json["result"] == "7"


async def test_a_run_is_paused_from_python(project):
    with okstra.submit(
        [okstra.Job(worker_id="a", command="true")], project_root=project.root
    ) as run:
        assert await run.pause()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run.complete)
            while not project.events("round.started"):
                await anyio.sleep(0.01)
            assert (run.snapshot().paused, started(project)) == (True, [])
            with okstra.resume(project_root=project.root) as resumed:
                assert (await resumed.complete()).status == "completed"
