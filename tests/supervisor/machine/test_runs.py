import json
import shutil
import signal
import sys

import pytest

from tests.support import agent, held, is_alive, job, wait_until


def test_a_job_waits_for_another_projects_place_and_says_so(machine, project):
    first = machine.start("one", "a")
    project.process("a")
    project.release("b", "c")
    jobs = agent("b", "x"), agent("c", "y")
    second = machine.start("two", *jobs, limits={"x": 5}, concurrency=1)

    wait_until(lambda: machine.order == ["a", "c"])
    # While c fills the run's only place, b waits for that, and not for the machine.
    wait_until(lambda: machine.rows("two")[1]["status"] == "completed")
    row = machine.wait_of("two")

    holder = f"{machine.root('one')}:adhoc/dispatch-001"
    assert (row["workerId"], row["status"], row["startedAt"]) == ("b", "queued", None)
    assert row["message"].endswith(f"the limit for x on this machine is 1, used by {holder}")
    assert f"The next job {row['waitingFor']}" in machine.okstra("two", "status").stdout
    assert holder in machine.okstra("two", "status", "--summary").json["notes"][0]
    project.release("a")
    assert machine.finish(first) == ["completed"]
    done = project.finish(second)
    assert done.json["status"] == "completed"
    assert holder in done.stderr
    assert list((project.home / ".okstra/machine").iterdir()) == []


def test_a_big_run_takes_turns_with_a_small_one(machine, project):
    names = [f"a{number}" for number in range(8)]
    big = machine.start("one", *names)
    project.process("a0")
    small = machine.start("two", "b")
    machine.wait_of("two")
    project.release(*names, "b")

    assert machine.finish(big, small) == ["completed"] * 2
    assert machine.order.index("b") <= 2


def test_a_killed_supervisors_place_is_free_once_its_worker_is_gone(machine, project):
    first = machine.start("one", agent("a", "x", env={"FIRST": "trap 'sleep 0.5; exit' TERM"}))
    dying = project.process("a")
    second = machine.start("two", "b")
    machine.wait_of("two")

    first.kill()
    project.process("b")

    assert not is_alive(dying)
    project.release("b")
    assert machine.finish(second) == ["completed"]


@pytest.mark.parametrize("how", ["stopped", "cancelled", "interrupted"])
def test_a_waiter_that_cannot_go_on_keeps_nobody_out(machine, project, how):
    first = machine.start("one", "a")
    project.process("a")
    second = machine.start("two", "b")
    machine.wait_of("two")
    if how == "cancelled":
        machine.okstra("two", "cancel")
    else:
        second.send_signal(signal.SIGSTOP if how == "stopped" else signal.SIGINT)
    if how != "stopped":
        assert machine.finish(second) == [how]
    third = machine.start("three", "c")
    project.release("a", "b", "c")

    assert machine.finish(first, third) == ["completed"] * 2
    assert machine.order == ["a", "c"]
    if how == "stopped":
        assert f"`kill -CONT {second.pid}`" in project.okstra("ps").stdout
        second.send_signal(signal.SIGCONT)
        assert machine.finish(second) == ["completed"]


def test_a_worker_with_the_only_place_can_run_okstra(machine, project):
    inner = [agent("inner", "x", access="write")]
    project.write("inner.json", json.dumps(inner))
    project.release("outer", "inner")
    nested = {"FIRST": f"FIRST= {sys.executable} -m okstra dispatch inner.json || exit 1"}

    run = machine.start(".", agent("outer", "x", access="write", env=nested))

    assert machine.finish(run) == ["completed"]
    assert machine.order == ["outer", "inner"]


def test_a_writer_waits_for_another_runs_in_a_folder_around_its_own(machine, project):
    (machine.root("one") / "src").mkdir()
    (machine.root("two") / "link").symlink_to(machine.root("one") / "src")
    first = machine.start("one", job("a", f"cd ..; {held('a')}", access="write"))
    project.process("a")
    project.release("b", "c")
    second = machine.start("two", agent("b", "z", access="write", cwd="link"), agent("c", "z"))

    row = machine.wait_of("two")
    wait_until(lambda: machine.order == ["c"])

    one = machine.root("one")
    assert row["waitingFor"] == f"waits to write in {one}/src after {one}:adhoc/dispatch-001"
    project.release("a")
    assert machine.finish(first, second) == ["completed"] * 2


def test_a_writer_waits_for_one_of_an_earlier_batch_in_its_own_run(machine, project):
    run = machine.start("one", agent("a", "x", access="write"))
    project.process("a")
    project.release("b")
    later = project.write("later.json", json.dumps([agent("b", "z", access="write")]))
    machine.okstra("one", "dispatch", str(later), "--run", "dispatch-001", "--detach")

    row = machine.wait_of("one")

    assert row["waitingFor"].endswith(f"in {machine.root('one')} after another job of this run")
    assert machine.order == ["a"]
    project.release("a")
    assert machine.finish(run) == ["completed"]
    assert machine.order == ["a", "b"]


def test_a_worker_lends_its_place_and_folder_to_a_job_that_it_adds_to_its_run(machine, project):
    inner = project.write("inner.json", json.dumps([agent("b", "x", access="write")]))
    add = f"{sys.executable} -m okstra dispatch {inner} --run dispatch-001 --project-root one"
    project.release("a", "b")

    run = machine.start("one", agent("a", "x", access="write", env={"FIRST": add}))

    assert machine.finish(run) == ["completed"]
    assert machine.order == ["a", "b"]


def test_writers_that_depend_on_each_other_are_not_said_to_wait(project):
    chain = [
        job(f"w{number}", "true", access="write", dependsOn=[f"w{number - 1}"] * bool(number))
        for number in range(20)
    ]

    done = project.dispatch(chain)

    assert done.json["status"] == "completed"
    assert "waits to write" not in done.stderr


def test_a_new_limit_reaches_a_live_run_and_a_projects_cannot_raise_it(machine, project):
    project.write("one/.okstra/project.json", '{"limits": {"x": 9}}')
    run = machine.start("one", "a", "b", "c")
    assert "is 1, used by this run" in machine.wait_of("one")["waitingFor"]

    shutil.rmtree(project.home / ".okstra/machine")
    machine.limit(x=2)
    project.process("b")

    assert sorted(machine.order) == ["a", "b"]
    project.release("a", "b", "c")
    assert machine.finish(run) == ["completed"]


def test_a_home_that_cannot_be_written_is_said_and_the_run_keeps_its_limit(machine, project):
    (project.home / ".okstra/machine").write_text("not a folder")
    run = machine.start("one", "a", "b")
    assert machine.wait_of("one")["workerId"] == "b"
    project.release("a", "b")

    done = project.finish(run)

    assert done.json["status"] == "completed"
    assert "other runs cannot see this one's jobs" in done.stderr


def test_a_limit_on_an_unknown_provider_is_pointed_out(machine, project):
    machine.limit(cluade=1)
    project.release("a")

    assert 'Did you mean "claude"?' in project.finish(machine.start("one", "a")).stderr


@pytest.mark.parametrize("harm", ["deleted", "damaged"])
def test_live_runs_put_the_machines_files_right_and_keep_the_limit(machine, project, harm):
    first = machine.start("one", "a")
    project.process("a")
    second = machine.start("two", "b")
    machine.wait_of("two")
    home = project.home / ".okstra"

    for file in [home / "active.jsonl", *home.glob("machine/*" + ".json" * (harm == "damaged"))]:
        file.unlink() if harm == "deleted" else file.write_text("nonsense\n")

    def waits():
        return [run["waits"] for run in project.okstra("ps", "--json").json["runs"]]

    holder = f"{machine.root('one')}:adhoc/dispatch-001"
    wait = f"waits for a place: the limit for x on this machine is 1, used by {holder}"
    wait_until(lambda: waits() == [[wait], []])
    assert machine.order == ["a"]
    assert ("1 damaged line" in project.okstra("ps").stderr) == (harm == "damaged")
    assert "damaged" not in project.okstra("ps", "--forget").stderr
    project.release("a", "b")
    assert machine.finish(first, second) == ["completed"] * 2


def test_a_run_whose_project_is_moved_says_so_and_goes_on_there(machine, project):
    run = machine.start("one", "a", "b")
    project.process("a")

    machine.root("one").rename(project.root / "moved")
    project.release("a", "b")

    assert "its project was moved" in project.finish(run).stderr
    assert machine.okstra("moved", "resume", "--json").json["status"] == "completed"
