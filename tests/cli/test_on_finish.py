"""`--on-finish` runs once for each ending, within its limit, and leaves the result alone."""

import json
from functools import partial

import anyio
import pytest

from okstra.contracts.records import FinishCommand
from okstra.journal.file import Journal
from okstra.journal.project import find_run
from okstra.tasks import on_finish
from tests.support import agent, held, is_alive, job, wait_until

NOTE = ("--on-finish", "cat >> heard")


def heard(project):
    path = project.root / "heard"
    lines = path.read_text().splitlines() if path.exists() else []
    return [json.loads(line)["status"] for line in lines]


def test_it_runs_once_for_each_ending_detached_or_resumed(project):
    jobs, request = [job("a", "test -e ok", retries=0)], ("--request-id", "r", *NOTE)
    project.dispatch(jobs, "--detach", *request)
    wait_until(lambda: project.events("on-finish.ended"))

    project.dispatch(jobs, *request)
    project.okstra("resume")
    project.write("ok", "")
    project.okstra("resume", "--retry-failed")

    assert heard(project) == ["failed", "completed"]
    assert "heard" not in json.dumps(project.events())


def test_it_hears_of_an_interrupt_and_of_a_cancel_without_a_supervisor(project):
    supervisor = project.start_dispatch([job("a", held("a"))], *NOTE)
    project.process("a")
    supervisor.terminate()
    assert project.finish(supervisor).code == 143

    project.okstra("cancel")

    assert heard(project) == ["interrupted", "cancelled"]


def test_a_follow_up_takes_one(project):
    project.define_providers(mine="echo yes")
    project.dispatch([agent("a", "mine")])

    assert project.okstra("send", "a", "And then?", *NOTE).code == 0

    assert heard(project) == ["completed"]


def test_its_failure_is_reported_and_what_it_left_is_ended(project):
    command = f"sh -c '{held('left')}' & {held('hook')}; echo no route; exit 7"
    supervisor = project.start_dispatch([job("a", "true")], "--on-finish", command)
    left = project.process("left")
    project.release("hook")

    done = project.finish(supervisor)

    assert (done.code, done.json["status"], is_alive(left)) == (0, "completed", False)
    assert done.json["onFinishError"] == "--on-finish exited with code 7: no route"
    assert done.json["onFinishError"] in done.stderr


def test_its_limit_holds_even_if_the_supervisor_is_killed(project):
    flags = ("--on-finish", held("hook"), "--on-finish-timeout")
    done = project.dispatch([job("a", "true")], *flags, 0.1, "--summary")
    assert (done.code, done.json["notes"]) == (
        0,
        ["--on-finish was ended after its limit of 0.1 s"],
    )
    (project.root / "hook.pid").unlink(missing_ok=True)

    supervisor = project.start_dispatch([job("a", "true")], *flags, 2)
    hook = project.process("hook")
    supervisor.kill()

    wait_until(lambda: not is_alive(hook))


def test_one_that_always_resumes_is_stopped_by_the_nesting_limit(project):
    again = "cat >> heard; okstra resume --retry-failed"

    assert project.dispatch([job("a", "false", retries=0)], "--on-finish", again).code == 1

    assert heard(project) == ["failed"] * 3


def test_it_may_resume_the_run_in_the_background(project):
    again = 'cat >> heard; touch ok; okstra resume "$OKSTRA_RUN_ID" --retry-failed --detach'
    jobs = [job("a", f"test -e ok || exit 1; {held('a')}", retries=0)]

    assert project.dispatch(jobs, "--on-finish", again).code == 1

    project.release("a")
    wait_until(lambda: len(project.events("on-finish.ended")) == 2)
    assert heard(project) == ["failed", "completed"]


def claim_and_die(project):
    """Leave a run as a supervisor does that is killed once it has journaled the command's start."""
    project.dispatch([job("a", "true")])
    with Journal(find_run(project.root, None)) as journal:
        on_finish.set_command(journal, FinishCommand(command=NOTE[1], timeout_seconds=30))
        with journal.locked():
            return on_finish._claim(journal)


@pytest.mark.parametrize("command", [["resume"], ["resume", "--detach"], ["cancel"]], ids=" ".join)
def test_a_start_that_was_journaled_but_never_made_is_made_up_for(project, command):
    claim_and_die(project)

    project.okstra(*command)
    assert heard(project) == ["completed"]

    project.okstra(*command)
    assert heard(project) == ["completed"]


async def test_one_who_was_only_slow_to_start_it_does_not_run_it_again(project):
    start = claim_and_die(project)
    project.okstra("resume")

    late = partial(on_finish._run, find_run(project.root, None), start, is_interrupted=False)

    assert (await anyio.to_thread.run_sync(late), heard(project)) == (None, ["completed"])


@pytest.mark.parametrize("is_interrupted", [False, True])
async def test_a_locked_journal_delays_it_and_never_drops_it(project, monkeypatch, is_interrupted):
    project.dispatch([job("a", "true")])
    monkeypatch.setattr(on_finish, "_LOCK_WAIT_SECONDS", 0.05)
    layout, warnings = find_run(project.root, None), []

    async def run():
        await on_finish.run_if_due(journal, warnings.append, is_interrupted=is_interrupted)

    with Journal(layout) as journal, Journal(layout) as other:
        on_finish.set_command(journal, FinishCommand(command=NOTE[1], timeout_seconds=30))
        async with anyio.create_task_group() as group:
            with other.locked():
                group.start_soon(run)
                await anyio.wait_all_tasks_blocked()
                await anyio.sleep(0.2)

    if is_interrupted:
        assert ("was not run" in warnings.pop(), heard(project)) == (True, [])
        project.okstra("resume")
    assert (warnings, heard(project)) == ([], ["completed"])
