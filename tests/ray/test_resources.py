import pytest

from tests.support import held, job, wait_until

pytestmark = [pytest.mark.ray, pytest.mark.timeout(300), pytest.mark.usefixtures("on_ray")]


def test_resources_that_no_node_has_fail_at_once(project):
    done = project.dispatch(
        [
            job("much", "true", resources={"seat": 2}, retries=2),
            job("unknown", "true", resources={"seat": 1, "quantum": 1}),
            job("fits", "true", resources={"seat": 0.5, "CPU": 1, "memory": 1000, "quantum": 0}),
        ]
    )

    assert done.endings["much"] == done.endings["unknown"] == ("error", "did-not-launch")
    assert "no node has 2 seat; the most that any has is 1 seat" in done.rows["much"]["message"]
    assert done.rows["much"]["attempt"] == 1
    assert done.endings["fits"] == ("completed", None)


def test_the_wait_for_busy_resources_counts_against_no_limit_and_can_be_cancelled(project):
    seat = {"resources": {"seat": 1}}
    run = project.dispatch([job("holder", held("holder"), **seat)], "--detach").json["runId"]
    project.process("holder")
    waiting = [
        job("patient", "test -e holder.go", idleTimeoutSeconds=3, timeoutSeconds=3, **seat),
        job("unwanted", "touch ran", **seat),
        job("clock", "sleep 4"),
    ]
    project.dispatch(waiting, "--detach", "--run", run)
    wait_until(lambda: project.events("attempt.ended"))

    assert project.okstra("cancel", "--worker", "unwanted").code == 0
    project.release("holder")

    endings = project.okstra("wait", "--json").endings
    assert endings["patient"] == ("completed", None)
    assert endings["unwanted"] == ("cancelled", "cancelled")
    assert not (project.root / "ran").exists()
