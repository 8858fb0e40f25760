"""What can be told, and is said, before Ray is even imported."""

import re
import socket
import subprocess

import pytest

from okstra.backends.base import Placement, RoundKey
from okstra.backends.ray import access
from okstra.backends.ray.backend import RayBackend, travelling
from okstra.backends.registry import BackendContext
from okstra.journal.layout import RunLayout
from okstra.process import wire
from okstra.providers.registry import login_variables
from okstra.upkeep.doctor_checks import check_ray
from tests.support import REPOSITORY, job


@pytest.fixture
def port():
    """One of ours, which refuses until it listens."""
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield sock


def address_of(sock):
    return "{}:{}".format(*sock.getsockname())


async def test_without_ray_an_attempt_does_not_launch_and_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setattr(access, "is_installed", lambda: False)
    layout = RunLayout(tmp_path, "key", "type", 1)
    backend = RayBackend(BackendContext(layout, None, None, 0o022, events=None, background=None))
    launch = wire.Launch(["true"], "/", {}, "/dev/null", "/dev/null", 1)

    async with backend.start(launch, Placement("w", "true", "", RoundKey(1, 1))) as worker:
        ending = await worker.receive()

    assert ending.cause == "spawn-failed"
    assert "not installed; run pip install '.[ray]' in a clone" in ending.detail


@pytest.mark.parametrize("address", ["localhost", "127.0.0.1:port", "127.0.0.1:99999", "[", ":1"])
def test_a_malformed_address_is_named(address):
    assert access.fault_of(address) == f'RAY_ADDRESS is "{address}", expected HOST:PORT or "auto"'


@pytest.mark.parametrize(
    ("is_installed", "cluster", "status", "words"),
    [
        (False, None, "ok", "only the ray backend needs it"),
        (False, "up", "warning", "Ray is not installed"),
        (True, None, "ok", "a local cluster"),
        (True, "down", "warning", "does not answer (Connection refused)"),
        (True, "up", "ok", "answers; each node needs okstra, the job's folder"),
    ],
)
def test_doctor_says_what_is_missing(monkeypatch, port, is_installed, cluster, status, words):
    monkeypatch.setattr(access, "is_installed", lambda: is_installed)
    monkeypatch.setenv("RAY_ADDRESS", address_of(port) if cluster else "")
    if cluster == "up":
        port.listen()

    check = check_ray()

    assert (check.status, bool(check.fix)) == (status, status != "ok")
    assert words in check.detail


def test_only_logins_and_the_jobs_own_variables_travel():
    names = ["PATH", "HOME", "SSH_AUTH_SOCK", "OKSTRA_HOME", "OKSTRA_DEPTH", "CODEX_API_KEY", "OWN"]

    assert list(travelling(dict.fromkeys(names, "x"), ["OWN"])) == names[-3:]


def test_a_worktree_job_stays_here_and_says_so(project):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in (["init", "-q"], [*identity, "commit", "-q", "--allow-empty", "-m", "First"]):
        subprocess.run(["git", *words], cwd=project.root, env=project.env, check=True)

    row = project.dispatch([job("w", "true", worktree=True, backend="ray")]).rows["w"]

    assert (row["status"], row["degradedFrom"]) == ("completed", "ray")
    assert "on the supervisor's disk" in project.events("backend.degraded")[0]["message"]


@pytest.mark.ray
def test_a_cluster_that_does_not_answer_fails_its_jobs_and_no_others(project, port):
    project.env["RAY_ADDRESS"] = address_of(port)
    jobs = [job(name, "touch ran", backend="ray") for name in "ab"]

    done = project.dispatch([*jobs, job("here", "true")])

    assert done.endings["a"] == done.endings["b"] == ("error", "did-not-launch")
    assert f"RAY_ADDRESS {address_of(port)} does not answer" in done.rows["a"]["message"]
    assert done.endings["here"] == ("completed", None)
    assert not (project.root / "ran").exists()


def test_the_manual_lists_exactly_the_login_variables_that_travel():
    lines = (REPOSITORY / "docs/reference/cluster.md").read_text("utf-8").splitlines()
    [row] = [line for line in lines if line.startswith("| `ANTHROPIC_API_KEY`")]
    listed = re.findall(r"`(\w+)`", row)

    assert set(listed) == login_variables()
    assert list(travelling(dict.fromkeys(listed, "x"), [])) == listed
