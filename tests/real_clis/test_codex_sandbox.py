"""Codex reads through a sandbox, which needs user namespaces."""

import subprocess

import pytest

from tests.real_clis.conftest import bundled_with_codex
from tests.support import agent

pytestmark = pytest.mark.real_cli


@pytest.fixture
def in_a_container(project):
    """Runs okstra where user namespaces are denied, as they are in Docker."""
    prefix = [bundled_with_codex("bwrap"), "--dev-bind", "/", "/"]
    prefix += ["--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    if subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("bwrap cannot make a user namespace here")
    return lambda *arguments: project.finish(project.start(*arguments, prefix=prefix))


def test_the_worker_fails_with_the_cause_and_costs_nothing(project, mock_model, in_a_container):
    requests = mock_model("--scenario", "tool")

    row = in_a_container(*project.dispatch_arguments([agent("w", "codex")])).rows["w"]

    assert (row["reason"], row["attempt"]) == ("did-not-launch", 1)
    assert "bwrap: " in row["message"]
    assert "user namespaces" in row["message"]
    assert not requests.exists()


def test_doctor_says_so(project, mock_model, in_a_container):
    def check_of_codex(done):
        return next(check for check in done.json["checks"] if check["name"] == "codex")

    mock_model()

    confined = check_of_codex(in_a_container("doctor", "--json"))

    assert confined["status"] == "warning"
    assert "its sandbox does not start" in confined["detail"]
    assert check_of_codex(project.okstra("doctor", "--json"))["status"] == "ok"


def test_a_review_is_not_clean(project, mock_model, in_a_container):
    mock_model(turns=[{"read": "pay.py"}, {"answer": '{"findings": []}'}])
    subprocess.run(["git", "init", "--quiet", project.root], check=True)
    project.write("pay.py", "charge(card)\n")

    done = in_a_container("review", "--workers", "codex", "--fail-on", "high")

    assert done.code == 1
    assert "its sandbox does not start" in done.stdout + done.stderr
