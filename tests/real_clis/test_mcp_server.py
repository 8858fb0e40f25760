"""The real Claude Code as the host of `okstra mcp`."""

import json
import subprocess

import pytest

from tests.support import OKSTRA, job

pytestmark = pytest.mark.real_cli


def test_claude_fans_out_and_cannot_approve_without_its_user(project, mock_model):
    jobs = [job("doc", "echo {item}", forEach={"items": ["one", "two"]})]
    calls = {
        "dispatch": {"jobs": jobs, "summary": True},
        "wait": {"summary": True},
        "results": {},
        "approve": {"plan": "nowhere", "userSaid": "Yes"},
    }
    log = mock_model(turns=[{"call": [f"mcp__okstra__{name}", calls[name]]} for name in calls])
    servers = json.dumps({"mcpServers": {"okstra": {"command": str(OKSTRA), "args": ["mcp"]}}})

    done = subprocess.run(
        [
            *("claude", "-p", "Go.", "--output-format=json"),
            *("--mcp-config", servers, "--allowedTools", "mcp__okstra"),
        ],
        cwd=project.root,
        env=project.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
        timeout=180,
    )

    messages = json.loads(log.read_text().splitlines()[-1])["body"]["messages"]
    blocks = [block for m in messages if isinstance(m["content"], list) for block in m["content"]]
    replies = [block["content"] for block in blocks if block["type"] == "tool_result"]
    _, ended, results = (json.loads(reply[0]["text"]) for reply in replies[:3])
    assert ended["status"] == "completed"
    assert [result["text"] for result in results["results"]] == ["one\n", "two\n"]
    denied = [denial["tool_name"] for denial in json.loads(done.stdout)["permission_denials"]]
    assert denied == ["mcp__okstra__approve"]
