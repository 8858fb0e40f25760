import json
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.hosts.conftest import BIN
from tests.hosts.test_teams import member, team_text, write_team
from tests.support import OKSTRA

pytestmark = pytest.mark.real_cli
each_scope = pytest.mark.parametrize("scope", [[], ["--global"]], ids=["project", "global"])
BODY = "Lead step by step"


def host(project, *argv):
    """Runs a host whose PATH does not lead to okstra."""
    path = project.env["PATH"].replace(f"{Path(OKSTRA).parent}:", "")
    return subprocess.check_output(
        argv,
        cwd=project.root,
        env=project.env | {"PATH": path},
        stdin=subprocess.DEVNULL,
        text=True,
        timeout=90,
    )


@each_scope
@pytest.mark.parametrize(
    ("cli", "flags", "mention"),
    [("claude", ["-p"], "/okstra"), ("codex", ["exec", "--skip-git-repo-check"], "$okstra")],
)
def test_the_skill_is_found_and_waits_to_be_invoked(
    project, mock_model, scope, cli, flags, mention
):
    requests = mock_model()
    project.okstra("init", "--host", cli, *scope)

    host(project, cli, *flags, "Hello")
    assert "- okstra: " in requests.read_text()
    assert BODY not in requests.read_text()

    host(project, cli, *flags, f"{mention} review this")
    assert BODY in requests.read_text()


@each_scope
@pytest.mark.parametrize(
    ("cli", "arguments"),
    [
        ("gemini", ["--skip-trust", "--model", "gemini-2.5-pro", "--prompt"]),
        ("opencode", ["run", "--model", "mock/m"]),
    ],
)
def test_the_other_hosts_offer_the_skill(project, mock_model_b, scope, cli, arguments):
    requests = mock_model_b()
    project.okstra("init", "--host", cli, *scope)

    host(project, cli, *arguments, "Hello")

    assert "when the user asks for okstra by name" in requests.read_text()
    assert BODY not in requests.read_text()


@each_scope
def test_claude_fires_the_hooks(project, mock_model, needs_tmux, scope):
    requests, session = mock_model(), str(uuid.uuid4())
    project.okstra("init", "--host", "claude", *scope)
    jobs = [{"workerId": "done", "command": "true"}]
    project.tmux("new-session", "-d", "sleep 600")
    project.dispatch(jobs, "--backend", "tmux-pane", "--keep-panes")
    project.okstra("worker", "start", "--worker", "slow-reviewer")
    team = write_team(project, "ours", team_text([member("%0"), member("%99")], session))
    assert len(project.panes("pane_id")) > 1

    host(project, "claude", "-p", "--session-id", session, "Hello")

    assert project.panes("pane_id") == [("%0",)]
    assert [each["isActive"] for each in json.loads(team.read_text())["members"]] == [True, False]
    assert "slow-reviewer" not in requests.read_text()

    for prompt in ("/compact", "Go on"):
        host(project, "claude", "-p", "--resume", session, prompt)

    assert "pending: slow-reviewer" in requests.read_text()


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_the_wrapper_gets_an_answer(project, mock_model, cli):
    mock_model()
    project.write("x.md", "Why?")
    assert host(project, BIN / f"okstra-{cli}-exec.sh", "x.md") == "The answer is 42."
