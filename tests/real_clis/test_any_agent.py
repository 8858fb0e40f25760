"""Real CLIs as providers that the user has defined: by ACP, by `extends`, and by `{prompt}`."""

import json

import pytest

from tests.support import agent

pytestmark = pytest.mark.real_cli
ANSWER = "The retry handler charges the card a second time."
ACP = {
    "gemini": {"protocol": "acp", "command": ["gemini", "--acp"], "model": "gemini-2.5-pro"},
    "opencode": {"protocol": "acp", "command": ["opencode", "acp"], "model": "mock/m"},
}


def define(project, **providers):
    (project.home / ".okstra/config.json").write_text(json.dumps({"providers": providers}))


@pytest.mark.parametrize("cli", ACP)
def test_an_acp_agent_runs_a_job_and_a_follow_up(project, mock_model_b, cli):
    requests = mock_model_b("--scenario", "write", "--narration", "I will write it.")
    define(project, mine=ACP[cli])

    first = project.dispatch(
        [agent("a", "mine", prompt="Say PINEAPPLE", access="write", retries=0)]
    )
    sent = project.okstra("send", "a", "And once more")

    assert project.read(first.rows["a"]["resultPath"]) == sent.stdout.strip() == ANSWER
    assert project.read("out.txt") == "written\n"
    assert "PINEAPPLE" in requests.read_text().splitlines()[-1]
    one, two = project.status().rows.values()
    assert "PINEAPPLE" not in project.read(two["promptPath"])
    assert one["sessionId"] == two["sessionId"]
    assert (one["usage"]["toolUses"], two["usage"]["toolUses"]) == (1, 0)
    assert two["usage"]["totalTokens"] == 1242


def test_an_acp_agent_that_asks_is_refused_a_write_with_read_access(project, mock_model_b):
    mock_model_b("--scenario", "write")
    define(project, mine=ACP["gemini"])

    done = project.dispatch([agent("a", "mine", retries=0)])

    assert done.endings == {"a": ("completed", None)}
    assert project.read("out.txt") == ""
    assert "refused by the job's access" in project.okstra("logs").stdout


def test_opencode_is_extended_to_a_local_server(project, mock_model_b):
    requests = mock_model_b("--scenario", "tool")
    project.write("README.md", "# Shop\n")
    del project.env["OPENCODE_CONFIG_CONTENT"]
    server = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{project.env['GOOGLE_GEMINI_BASE_URL']}/v1"},
        "models": {"qwen3-coder": {}},
    }
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"local": server}})}
    define(project, local={"extends": "opencode", "model": "local/qwen3-coder", "env": env})

    row = project.dispatch([agent("a", "local", retries=0)]).rows["a"]

    assert project.read(row["resultPath"]) == ANSWER
    assert row["usage"]["toolUses"] == 1
    assert "qwen3-coder" in requests.read_text()
