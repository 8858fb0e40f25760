"""The real CLIs as hosts: their transcripts, and the sandbox that they run commands in."""

import subprocess

import pytest

from tests.support import OKSTRA, agent

pytestmark = pytest.mark.real_cli

TOKENS_PER_REPLY = 570
CODEX = ["codex", "exec", "--skip-git-repo-check", "--sandbox", "workspace-write"]
CLAUDE = ["claude", "-p", "--allowedTools=Bash"]


def lead(project, *argv):
    options = {"cwd": project.root, "env": project.env, "stdin": subprocess.DEVNULL, "timeout": 60}
    return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout


def start_run(project):
    return project.okstra("worker", "start", "--worker", "my-worker", "--json").json[
        "teamStatePath"
    ]


def replies(project, team_state):
    seen = project.okstra("token-usage", team_state, "--json").json
    usages = {"lead": seen["leadUsage"]} | {
        row["workerId"]: row["usage"] for row in seen["workers"]
    }
    return {name: usage["totalTokens"] / TOKENS_PER_REPLY for name, usage in usages.items()}


@pytest.mark.parametrize(
    ("cli", "host", "again"),
    [
        ("claude", CLAUDE, ["--resume"]),
        ("claude", CLAUDE, ["--fork-session", "--resume"]),
        ("codex", CODEX, ["resume"]),
        ("codex", CODEX, ["fork"]),
    ],
)
def test_a_lead_is_counted_across_sessions_without_its_workers(
    project, mock_model, cli, host, again
):
    team_state = start_run(project)
    mock_model(
        turns=[{"shell": f"{OKSTRA} token-usage {team_state} --record-observed-session"}, {}]
    )

    lead(project, *host, "Go")
    [recorded] = project.events("session.observed")
    assert replies(project, team_state) == {"lead": 2}
    lead(project, *host, *again, recorded["sessionId"], "Go on")
    project.dispatch([agent("w", cli)], "--run", team_state)

    assert replies(project, team_state) == {"lead": 3}


def test_claudes_subagents_are_counted_as_their_worker(project, mock_model):
    team_state = start_run(project)
    call = ["Agent", {"description": "my-worker", "prompt": "Look"}]
    requests = mock_model(turns=[{"call": call}, {}])

    lead(project, *CLAUDE, "Go")

    counted = replies(project, team_state)
    assert counted.keys() == {"lead", "my-worker"}
    assert sum(counted.values()) == len(requests.read_text().splitlines())


@pytest.mark.parametrize(("rule", "status"), [(False, "failure"), (True, "warning")])
def test_doctor_notices_the_sandbox_of_codex(project, mock_model, rule, status):
    requests = mock_model(turns=[{"shell": f"{OKSTRA} doctor"}, {}])
    if rule:
        (project.home / ".codex/rules").mkdir()
        (project.home / ".codex/rules/default.rules").write_text(
            f'prefix_rule(pattern=["{OKSTRA}"], decision="allow")'
        )

    lead(project, *CODEX, "Go")

    assert f"{status}  sandbox" in requests.read_text()
