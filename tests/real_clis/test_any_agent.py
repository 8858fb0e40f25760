"""Real CLIs as providers that the user has defined: by ACP, and by `extends`."""

import json
import re

import pytest

from tests.support import REPOSITORY, agent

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


def local_recipe(cli, url):
    """The manual's own recipe for a local model, pointed at the mock."""
    manual = (REPOSITORY / "docs/reference/own-providers.md").read_text()
    blocks = re.findall(r"```json\n(.*?)```", manual.replace("http://127.0.0.1:8080", url), re.S)
    recipes = (json.loads(block)["providers"].get("local", {}) for block in blocks)
    return next(recipe for recipe in recipes if recipe.get("extends") == cli)


def test_opencode_is_extended_to_a_local_server(project, mock_model_b):
    requests = mock_model_b("--scenario", "tool")
    project.write("README.md", "# Shop\n")
    del project.env["OPENCODE_CONFIG_CONTENT"]
    define(project, local=local_recipe("opencode", project.env["GOOGLE_GEMINI_BASE_URL"]))

    row = project.dispatch([agent("a", "local", retries=0)]).rows["a"]

    assert project.read(row["resultPath"]) == ANSWER
    assert row["usage"]["toolUses"] == 1
    assert "qwen3-coder" in requests.read_text()


@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_an_extended_cli_sends_only_its_own_key_and_keeps_its_sessions(project, mock_model, cli):
    requests = mock_model()
    define(project, local=local_recipe(cli, project.env.pop("ANTHROPIC_BASE_URL")))
    (project.home / ".codex/config.toml").write_text("analytics.enabled = false")

    project.dispatch([agent("a", "local", prompt="Say PINEAPPLE", retries=0)])
    sent = project.okstra("send", "a", "And once more")

    assert sent.stdout.strip() == "The answer is 42."
    assert len({row["sessionId"] for row in project.status().rows.values()}) == 1
    seen = [json.loads(line) for line in requests.read_text().splitlines()]
    assert {request["key"].split()[-1] for request in seen} == {"anything"}
    assert seen[-1]["body"]["model"] == "qwen3-coder"
    assert "PINEAPPLE" in json.dumps(seen[-1])
