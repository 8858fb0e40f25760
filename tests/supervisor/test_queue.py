"""The queue through the command line: rounds, added batches, request ids, cancel and resume."""

import json

import psutil

from tests.support import agent, held, is_alive, job, wait_until


def logged(name, **keys):
    return job(name, f"echo {name} >> ran", **keys)


def test_rounds_dependencies_and_priorities_decide_the_order(project):
    jobs = [
        logged("last", round=5, priority=9),
        logged("after", dependsOn=["low"], priority=9),
        logged("low"),
        job("fails", "false", priority=2),
        logged("high", priority=1),
        logged("never", round=5, dependsOn=["fails"]),
    ]
    done = project.dispatch(jobs, "--concurrency", 1)

    assert project.read("ran").split() == ["high", "low", "after", "last"]
    assert (done.code, done.endings["never"]) == (1, ("not-run", "dependency-failed"))


def test_jobs_overlap_up_to_the_concurrency_and_no_further(project):
    project.dispatch([job(name, held(name)) for name in "abc"], "--detach", concurrency=2)
    project.process("a"), project.process("b")

    assert project.status().rows["c"]["status"] == "queued"
    project.release("a")
    assert is_alive(project.process("c"))


def test_fail_fast_ends_the_batch(project):
    jobs = [job("slow", held("w")), job("bad", "false"), logged("later", round=2)]
    done = project.dispatch(jobs, failFast=True)

    assert done.json["status"] == "failed"
    assert done.endings == {
        "slow": ("cancelled", "cancelled"),
        "bad": ("error", "exit-nonzero"),
        "later": ("not-run", "cancelled"),
    }


def test_a_batch_joins_a_live_run_and_a_finished_one(project):
    run = project.dispatch([job("w", held("w"))], "--detach").json

    joined = project.dispatch(
        [job("live", 'echo "$X" >> ran', env={"X": "live"})], "--run", run["runId"]
    )
    assert (joined.code, joined.json["supervisorPid"]) == (0, run["supervisorPid"])
    project.dispatch([logged("waits", dependsOn=["w"])], "--run", run["runId"], "--detach")
    project.release("w")
    assert project.okstra("wait").code == 0
    assert project.dispatch([logged("w")], "--run", run["runId"]).code == 2
    late = project.dispatch([logged("late")], "--run", run["teamStatePath"])

    assert (late.json["runId"], late.json["status"]) == (run["runId"], "completed")
    assert project.read("ran").split() == ["live", "waits", "late"]


def test_no_batch_falls_between_two_supervisors(project):
    run_id = project.dispatch([logged("first")]).json["runId"]
    names = [f"j{n}" for n in range(10)]

    racers = [project.start_dispatch([logged(name)], "--run", run_id, "--detach") for name in names]

    assert [project.finish(racer).code for racer in racers] == [0] * len(names)
    assert project.okstra("wait").code == 0
    assert sorted(project.read("ran").split()) == ["first", *names]


def test_a_repeated_request_id_starts_nothing(project):
    racers = [project.start_dispatch([logged("w")], "--request-id", "k") for _ in range(4)]
    runs = {project.finish(racer).json["runId"] for racer in racers}
    for _ in range(2):
        assert project.dispatch([logged("more")], "--request-id", "j", "--run", *runs).code == 0

    assert len(runs) == 1
    assert project.read("ran").split() == ["w", "more"]


def test_cancelling_some_workers_leaves_the_rest(project):
    jobs = [
        job("a", held("a")),
        job("b", held("b")),
        logged("queued", round=2),
        logged("needs-a", dependsOn=["a"]),
    ]
    project.dispatch(jobs, "--detach")
    a, b = project.process("a"), project.process("b")

    assert project.okstra("cancel", "--worker", "typo").code == 2
    assert project.okstra("cancel", "--worker", "a", "--worker", "queued").code == 0

    assert (is_alive(a), is_alive(b)) == (False, True)
    project.release("b")
    done = project.okstra("wait", "--json")
    assert (done.code, done.json["status"]) == (1, "cancelled")
    assert [status for status, _ in done.endings.values()] == [
        "cancelled",
        "completed",
        "cancelled",
        "not-run",
    ]


def test_cancel_needs_no_supervisor_and_resume_respects_it(project):
    run = project.dispatch(
        [job("w", f"trap '' TERM; {held('w')}"), logged("x", round=2)], "--detach"
    )
    worker = project.process("w")
    psutil.Process(run.json["supervisorPid"]).kill()

    assert project.okstra("cancel").code == 0

    assert not is_alive(worker)
    assert json.loads(project.read(run.json["teamStatePath"]))["status"] == "cancelled"
    assert (project.okstra("resume").code, project.read("ran")) == (1, "")


def test_retry_failed_runs_again_only_what_did_not_complete(project):
    project.write("brief.md", "first draft")
    flaky = job("flaky", "cat >> ran; test -e fixed", promptPath="brief.md")
    project.dispatch(
        [logged("fine"), flaky | {"dependsOn": ["fine"]}, logged("next", dependsOn=["flaky"])]
    )
    project.write("fixed", "")
    project.write("brief.md", "edited since")

    assert project.okstra("resume").code == 1
    assert project.okstra("resume", "--retry-failed").code == 0
    assert project.read("ran") == "fine\nfirst draftfirst draftnext\n"


def test_wait_can_be_called_again_and_again_and_sees_a_death(project):
    run = project.dispatch([job("w", held("w"))], "--detach").json
    early = project.okstra("wait", "--timeout", 0.1, "--json")
    assert (early.code, early.json["status"]) == (2, "in-progress")
    assert (
        project.okstra("wait", "no-such-run").code == project.okstra("wait", "--bogus").code == 64
    )

    waiter = project.start("wait", run["runId"], "--json")
    psutil.Process(run["supervisorPid"]).kill()

    done = project.finish(waiter)
    assert (done.code, done.json["status"]) == (1, "interrupted")
    assert "supervisorPid" not in done.json


def test_workers_cannot_nest_without_end(project):
    project.write(
        "again.json", json.dumps([job("w", "echo deeper >> ran; okstra dispatch again.json")])
    )

    done = project.okstra("dispatch", "again.json")

    assert done.code == 1
    assert project.read("ran").split() == ["deeper"] * 3
    assert any("nested" in path.read_text() for path in project.root.glob(".okstra/**/*.log"))


def test_team_state_follows_the_journal(project):
    path = project.dispatch([job("w", held("w")), logged("x")], "--detach").json["teamStatePath"]

    def statuses():
        return [row["status"] for row in json.loads(project.read(path))["workers"]]

    assert wait_until(lambda: statuses() == ["in-progress", "completed"])


def test_cancel_does_not_sit_out_a_pause(project):
    project.define_providers(limited="echo 'rate limit, try again in 20 minutes' >&2; exit 1")
    project.dispatch([agent("a", "limited"), logged("next", round=2)], "--detach")
    wait_until(lambda: project.events("provider.paused"))

    project.okstra("cancel", "--worker", "a")

    assert project.okstra("wait", "--timeout", 20, "--json").endings["next"] == ("completed", None)


def test_work_for_a_supervisor_that_is_stopping_gets_a_new_one(project):
    stubborn = job("w", f"[ $OKSTRA_ATTEMPT = 2 ] || {{ trap '' TERM; {held('w')}; }}")
    run = project.dispatch([stubborn], "--detach").json
    project.process("w")
    psutil.Process(run["supervisorPid"]).terminate()
    wait_until(lambda: project.events("supervisor.stopping"))

    assert project.dispatch([logged("more")], "--run", run["runId"], "--detach").code == 0

    assert project.okstra("wait").code == 0


def test_resume_queues_jobs_again_in_a_live_run(project):
    jobs = [
        job("flaky", "test -e fixed"),
        job("w", held("w"), round=2),
        logged("late", round=3, dependsOn=["flaky"]),
    ]
    project.dispatch(jobs, "--detach")
    project.process("w")
    project.write("fixed", "")

    project.okstra("resume", "--retry-failed", "--detach")

    wait_until(lambda: project.status().rows["flaky"]["status"] == "completed")
    project.release("w")
    assert project.okstra("wait").code == 0


def test_a_supervisor_that_was_suspended_does_not_blame_its_workers(project):
    chatty = job(
        "w",
        "echo $$ > w.pid; for i in $(seq 50); do echo $i; echo $i > at; sleep 0.1; done",
        idleTimeoutSeconds=2,
    )
    supervisor = psutil.Process(project.dispatch([chatty], "--detach").json["supervisorPid"])
    project.process("w")

    supervisor.suspend()
    wait_until(lambda: int(project.read("at") or 0) > 35)
    supervisor.resume()

    assert project.okstra("wait").code == 0


def test_deleting_a_run_ends_its_workers(project):
    dispatch = project.start_dispatch([job("w", held("w"))])
    worker = project.process("w")

    project.journal.unlink()

    done = project.finish(dispatch)
    assert (done.code, "was deleted" in done.stderr, is_alive(worker)) == (1, True, False)


def test_an_answer_respects_the_users_link_and_file_mode(project):
    project.define_providers(mine="echo answer")
    project.write("real.md", "old").chmod(0o600)
    (project.root / "link.md").symlink_to("real.md")

    project.dispatch([agent("w", "mine", resultPath="link.md")])

    assert (project.read("real.md"), (project.root / "real.md").stat().st_mode & 0o777) == (
        "answer\n",
        0o600,
    )
