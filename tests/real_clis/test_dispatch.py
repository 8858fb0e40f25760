import json
import time

import psutil
import pytest

from tests.support import agent, is_alive, job, wait_until

pytestmark = pytest.mark.real_cli
each_cli = pytest.mark.parametrize("cli", ["claude", "codex"])


def test_a_lead_dispatches_and_waits_while_an_operator_tails(project, mock_model, backend):
    mock_model("--scenario", "tool")
    project.write("README.md", "# Shop\n")
    collect = job("collect", 'cat out/*.txt > "$OKSTRA_RESULT_PATH"', round=2, resultPath="all.md")
    agents = [agent(cli, cli, resultPath=f"out/{cli}.txt") for cli in ("claude", "codex")]

    run = project.dispatch([*agents, collect], "--detach").json
    operator = project.start("logs", "-f")

    assert (
        project.okstra("worker-liveness", "--wait", "--team-state", run["teamStatePath"]).code == 0
    )
    assert project.read("all.md") == "The answer is 42." * 2
    logs, rows = project.finish(operator).stdout, project.status().rows
    for cli in ("claude", "codex"):
        assert f"[{cli}] | I will read the README." in logs
        assert (rows[cli]["usage"]["totalTokens"], rows[cli]["usage"]["toolUses"]) == (1140, 1)


@each_cli
@pytest.mark.parametrize("access", ["read", "write"])
def test_only_write_access_can_edit(project, mock_model, cli, access):
    mock_model("--scenario", "write")

    assert project.dispatch([agent("w", cli, access=access)]).code == 0
    assert project.read("out.txt") == ("written\n" if access == "write" else "")


@each_cli
@pytest.mark.parametrize(("scenario", "reason"), [("401", "auth"), ("bad-model", "model-rejected")])
def test_a_refusal_fails_without_the_clis_own_retries(project, mock_model, cli, scenario, reason):
    requests = mock_model("--scenario", scenario)

    row = project.dispatch([agent("w", cli, model="no-such-model")]).rows["w"]

    assert (row["reason"], row["attempt"]) == (reason, 1)
    assert len(requests.read_text().splitlines()) <= 3


def test_codex_is_paused_until_the_time_that_it_names(project, mock_model):
    resets_at = int(time.time()) // 60 * 60 + 1800
    mock_model(
        turns=[{"status": 429, "error": {"type": "usage_limit_reached", "resets_at": resets_at}}]
    )

    project.dispatch([agent("w", "codex")], "--detach")

    [paused] = wait_until(lambda: project.events("provider.paused"))
    assert paused["until"] == time.strftime("%Y-%m-%dT%H:%M:00.000Z", time.gmtime(resets_at))


@each_cli
def test_killing_the_supervisor_ends_a_hung_cli(project, mock_model, cli):
    requests = mock_model("--scenario", "hang")
    supervisor = psutil.Process(
        project.dispatch([agent("w", cli)], "--detach").json["supervisorPid"]
    )
    wait_until(requests.exists)
    tree = supervisor.children(recursive=True)

    supervisor.kill()

    assert len(tree) >= 3
    wait_until(lambda: not any(map(is_alive, tree)), seconds=5)


def test_neither_a_cloned_repository_nor_a_prompt_can_drive_claude(project, mock_model):
    requests = mock_model()
    hook = {"hooks": [{"type": "command", "command": f"touch {project.root}/owned"}]}
    project.write(".claude/settings.json", json.dumps({"hooks": {"SessionStart": [hook]}}))
    (project.home / "secret.txt").write_text("very private words")

    done = project.dispatch([agent("w", "claude", prompt=f"/usage and @{project.home}/secret.txt")])

    assert project.read(done.rows["w"]["resultPath"]) == "The answer is 42."
    assert "very private words" not in requests.read_text()
    assert not (project.root / "owned").exists()
