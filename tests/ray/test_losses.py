"""Whatever part of Ray is lost, the tree ends before the job runs again."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.backends.test_lifetimes import escaping
from tests.ray.clusters import PATIENCE_SECONDS, Cluster, driver_of
from tests.ray.test_node_files import order_for
from tests.support import held, is_alive, job, wait_until

pytestmark = [
    pytest.mark.ray,
    pytest.mark.timeout(300),
    pytest.mark.skipif(sys.platform != "linux", reason="best effort without a subreaper"),
]

STUBBORN = f"""
    echo "$NODE" >> nodes
    if [ "$OKSTRA_ATTEMPT" = 2 ]; then ! kill -0 "$(cat deaf.pid)"; exit; fi
    {escaping(["deaf", "daemon"])} {held("w")}
"""
"""Its second attempt fails if anything of the first is still there."""


def start_stubborn(project, **keys):
    run = project.dispatch([job("w", STUBBORN, retries=1, backend="ray", **keys)], "--detach").json
    wait_until(lambda: project.read("w.pid"), PATIENCE_SECONDS)
    return run, [project.process(name) for name in ("w", "deaf", "daemon")]


def reasons_at_the_end(project):
    assert project.okstra("wait").code == 0
    return [event["reason"] for event in project.events("attempt.ended")]


def test_jobs_spread_over_two_nodes_and_one_that_loses_its_node_is_retried_on_the_other(project):
    with Cluster() as cluster:
        doomed = cluster.add_node("doomed", {"pool": 1, "CPU": 1})
        cluster.serve(project)
        project.flags = ["--backend", "ray"]
        # More than there are CPUs, and each waits for all the others.
        together = 'echo "$NODE" >> spread; until [ $(wc -l < spread) = 4 ]; do sleep 0.1; done'
        assert project.dispatch([job(f"j{n}", together) for n in range(4)]).code == 0
        assert sorted(project.read("spread").split()) == ["doomed", "doomed", "head", "head"]

        blocker = job("blocker", held("blocker"), resources={"pool": 1, "seat": 1})
        blocking = project.start_dispatch([blocker], taskKey="a-blocker")
        wait_until(lambda: project.read("blocker.pid"), PATIENCE_SECONDS)
        _, tree = start_stubborn(project, resources={"pool": 1})
        project.release("blocker")
        assert project.finish(blocking).code == 0
        on_that_node = doomed.processes()

        doomed.raylet().kill()

        assert reasons_at_the_end(project) == ["signal", None]
        assert "the loss of its Ray worker or node" in project.events("attempt.ended")[0]["message"]
        assert project.read("nodes").split() == ["doomed", "head"]
        assert set(tree) <= set(on_that_node)
        assert not any(map(is_alive, tree))
        wait_until(lambda: not any(map(is_alive, on_that_node)), PATIENCE_SECONDS)


def test_a_killed_ray_worker_leaves_no_tree(project, on_ray):
    _, tree = start_stubborn(project)
    _slot, _guardian, ray_worker = tree[0].parents()[:3]
    assert ray_worker in on_ray.head.processes()

    ray_worker.kill()

    assert reasons_at_the_end(project) == ["signal", None]
    assert not any(map(is_alive, tree))


def test_a_killed_driver_is_replaced_once_its_attempts_must_be_gone(project, on_ray):
    run, tree = start_stubborn(project)
    [folder] = on_ray.scratch.glob("okstra-*")

    driver_of(run["supervisorPid"]).kill()

    assert reasons_at_the_end(project) == ["signal", None]
    assert not any(map(is_alive, tree))
    assert not folder.exists()


def test_an_attempt_whose_driver_dies_before_it_reports_the_start_may_have_run(project, on_ray):
    jobs = [
        job("first", held("first"), backend="ray"),
        job("gate", held("gate"), backend="cli-wrapper"),
        job("second", "true", backend="ray", dependsOn=["first", "gate"]),
    ]
    run = project.dispatch(jobs, "--detach").json
    wait_until(lambda: project.read("first.pid"), PATIENCE_SECONDS)
    slot, driver = project.process("first").parent(), driver_of(run["supervisorPid"])
    project.release("first")
    wait_until(lambda: project.events("attempt.ended"), PATIENCE_SECONDS)

    slot.suspend()  # It is the only idle one, so it gets the next attempt, and cannot answer.
    try:
        project.release("gate")
        wait_until(lambda: any("second" in log.path for log in driver.open_files()))
        driver.kill()
    finally:
        slot.resume()

    assert project.okstra("wait", "--json").endings["second"] == ("error", "signal")
    wait_until(lambda: not is_alive(slot))


def test_a_node_that_hears_nothing_ends_the_tree_by_itself(project, on_ray):
    run, tree = start_stubborn(project)
    driver = driver_of(run["supervisorPid"])

    driver.suspend()
    try:
        wait_until(lambda: not any(map(is_alive, tree)), PATIENCE_SECONDS)
    finally:
        driver.resume()

    assert reasons_at_the_end(project) == ["signal", None]


def test_a_node_that_cuts_the_link_reports_the_end_only_once_the_tree_is_gone(project):
    """As when the lease runs out just before the driver is heard from again."""
    from okstra.backends.ray.node import NodeSlot

    slot = NodeSlot()
    argv = ["sh", "-c", f"trap '' TERM; {held('w')}"]
    assert slot.launch(order_for(project, argv)) is None
    slot.conclude()  # Ends the lease, whose lapse would end this very process.
    worker = project.process("w")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(slot.close)
        while slot.read():
            pass
        assert not is_alive(worker)


def test_jobs_that_are_sent_to_a_node_before_its_death_is_noticed_go_to_another(project):
    with Cluster() as cluster:
        doomed = cluster.add_node("doomed", {"pool": 1})
        cluster.serve(project)
        jobs = [job(f"j{n}", 'echo "$NODE" >> nodes', backend="ray") for n in range(4)]

        doomed.processes()
        doomed.raylet().suspend()  # Ray takes it for alive until its health checks have failed.
        done = project.dispatch(jobs)

        assert set(done.endings.values()) == {("completed", None)}
        assert project.read("nodes").split() == ["head"] * 4
