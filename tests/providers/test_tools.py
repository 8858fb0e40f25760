"""What a job's tools make of a CLI's command line, and when it is not started at all."""

import json
from datetime import UTC, datetime

import pytest

from okstra.contracts.mcp_servers import McpServer
from okstra.intake.readiness import machine_fault
from okstra.providers.base import AgentOptions
from okstra.providers.registry import BUILT_IN
from tests.support import agent, recording

SERVERS = {
    "docs": McpServer(command="docs", args=["s3cret"], env={"TOKEN": "s3cret"}),
    "web": McpServer(url="https://example.com/s3cret", headers={"Key": "s3cret"}),
}


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "opencode"])
def test_args_are_passed_and_no_secret_is_in_argv_or_the_environment(cli):
    job = AgentOptions(mcp_servers=SERVERS, args=["--mine", "1"], private_folder="/private")

    invocation = BUILT_IN[cli].invocation(job)

    assert "--mine 1" in " ".join(invocation.argv)
    assert "s3cret" not in json.dumps([invocation.argv, invocation.env, invocation.json_env])


def test_a_missing_program_is_named_with_its_package(tmp_path, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Linux")

    assert "apt install bubblewrap socat" in str(machine_fault(BUILT_IN["claude"], str(tmp_path)))


def test_okstras_sandbox_is_not_offered_on_macos(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")

    assert "needs Linux" in str(machine_fault(BUILT_IN["opencode"]))
    assert machine_fault(BUILT_IN["claude"]) is None


BROKEN = "Sandbox is required but failed to initialize: no bridge sockets. Restart to retry."


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        (
            {
                "type": "system",
                "subtype": "init",
                "mcp_servers": [{"name": "a", "status": "failed"}],
            },
            'MCP server "a" did not start',
        ),
        (
            {
                "type": "user",
                "message": {
                    "content": [{"type": "tool_result", "is_error": True, "content": BROKEN}]
                },
            },
            "no bridge sockets",
        ),
    ],
)
def test_claudes_answer_does_not_count_if_its_tools_did_not_start(event, cause):
    decoder = BUILT_IN["claude"].decoder(None)
    for line in (event, {"type": "result", "result": "All is well."}):
        decoder.feed_stdout(json.dumps(line).encode() + b"\n")

    failure = decoder.reading(0, datetime.now(UTC)).failure

    assert failure.reason == "did-not-launch"
    assert cause in failure.message


def test_a_fallback_needs_a_sandbox_too_and_a_resume_still_has_the_servers(project):
    project.install("bwrap", "echo 'bwrap: No permissions' >&2; exit 1")
    project.install("socat", "exit 0")
    copy = f'for word; do case $word in */mcp.json) cp "$word" {project.root}/given;; esac; done'
    project.install("claude", f"{copy}; cat {recording('claude', 'ok')}")
    web = {"url": "http://127.0.0.1/${WHERE}", "headers": {"Key": "s3cret-key"}}
    jobs = [
        agent("shell", "claude", access="shell", fallback=["gemini"]),
        agent("unset", "claude", mcpServers={"web": web}),
        agent("absent", "claude", mcpServers={"docs": {"command": "no-such-server"}}),
    ]

    rows = project.dispatch(jobs).rows

    assert {row["reason"] for row in rows.values()} == {"did-not-launch"}
    assert (rows["shell"]["provider"], rows["shell"]["attempt"]) == ("gemini", 2)
    assert '"sandbox": false' in rows["shell"]["message"]
    assert "needs the variable WHERE" in rows["unset"]["message"]
    assert '"docs" cannot start: it is not installed' in rows["absent"]["message"]
    assert not (project.root / "given").exists()

    project.env["WHERE"] = "mcp"
    project.okstra("resume", "--retry-failed")

    given = json.loads(project.read("given"))["mcpServers"]["web"]
    assert given == web | {"type": "http", "url": "http://127.0.0.1/mcp"}
