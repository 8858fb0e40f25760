"""The job keys for a shell and MCP servers, and the file that names servers."""

import json

import pytest

from okstra.contracts.jobs import Job
from okstra.intake.mcp_config import read_mcp_config
from okstra.util.errors import BadInput
from tests.intake.test_batches import check, faults
from tests.support import agent, job

DOCS = {"docs": {"command": "docs-server", "env": {"TOKEN": "s3cret-token"}}}


def with_server(**server):
    return agent("w", "claude", mcpServers={"docs": server})


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        (agent("w", "claude", network=True), "network: it lets commands reach"),
        (agent("w", "claude", access="write", sandbox=False), 'so it needs "access": "shell"'),
        (agent("w", "claude", access="shell", sandbox=False, network=False), "only the sandbox"),
        (job("w", "true", access="shell"), "a command runs with your rights"),
        (job("w", "true", sandbox=True), "sandbox: only a job with a provider"),
        (job("w", "true", args=["-v"]), 'put the arguments in "command"'),
        (agent("w", "ruff", mcpServers=DOCS), "ruff is an analyser"),
        (agent("w", "gemini", variant="high"), "gemini takes no variant"),
        (agent("w", "antigravity", access="shell"), "antigravity has no sandbox"),
        (agent("w", "claude", access="shell", fallback="antigravity"), "fallback[0]: antigravity"),
        (agent("w", "antigravity", mcpServers=DOCS), "cannot be given MCP servers"),
        (agent("w", "codex", mcpServers={"a": {"url": "http://a/sse"}}), 'reach an "sse" server'),
        (agent("w", "claude", mcpServers={"a b": DOCS["docs"]}), "mcpServers.a b"),
        (with_server(), 'mcpServers.docs: missing, expected "command" or "url"'),
        (with_server(command="a", url="http://s3cret"), "not both"),
        (with_server(command="a", headers={"A": "s3cret"}), "mcpServers.docs.headers"),
        (with_server(command="a", args="--key s3cret"), "expected a list of strings"),
        (with_server(command="a", env={"A": "${input:s3cret}"}), "env: okstra cannot ask"),
        (with_server(url="ftp://s3cret"), "expected an address"),
        (with_server(url="http://a", headers={"A": "s3cret\n"}), "mcpServers.docs.headers.A"),
    ],
)
def test_a_contradiction_is_one_fault_that_shows_no_secret(project, entry, fault):
    (found,) = faults(project, [entry])

    assert fault in found
    assert "s3cret" not in found


def test_defaults_reach_only_the_jobs_that_can_use_them(project):
    defaults = {"access": "shell", "network": True, "mcpServers": DOCS, "variant": "high"}
    jobs = [agent("a", "codex", model="m"), agent("b", "claude", access="read"), job("c", "true")]

    checked = check(project, {"defaults": defaults, "jobs": jobs})

    assert [(j.access, j.network, j.mcp_server_names, j.variants) for j in checked.plan.jobs] == [
        ("shell", True, ["docs"], {"codex:m": "high"}),
        ("read", False, ["docs"], {"claude": "high"}),
        ("read", False, None, None),
    ]
    assert "s3cret" not in checked.plan.model_dump_json()
    assert checked.mcp_servers["a"]["docs"].env == {"TOKEN": "s3cret-token"}


def test_a_command_that_was_dumped_with_all_its_keys_is_accepted(project):
    assert check(project, [Job(worker_id="a", command="true").model_dump()]).plan.jobs[0].sandbox


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mcp.json", json.dumps({"mcpServers": DOCS, "theme": "dark"})),
        ("mcp.json", "\ufeff" + json.dumps(DOCS | {"old": {"command": "x", "disabled": True}})),
        ("mcp.json", '// Ours\r\n{"servers": ' + json.dumps(DOCS) + ', "inputs": [],}'),
        ("config.toml", '[mcp_servers.docs]\ncommand = "docs-server"\nenv.TOKEN = "s3cret-token"'),
    ],
    ids=["usual", "bare", "with-comments", "codex"],
)
def test_a_config_file_is_read_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_text(text)

    servers = read_mcp_config(tmp_path / name)

    assert {key: one.model_dump(exclude_defaults=True) for key, one in servers.items()} == DOCS


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('{"mcpServers": {"a": s3cret}}', "line 1, column 22: not valid JSON"),
        ("[]", "expected one JSON object"),
        ('{"mcpServers": {}}', "names no enabled server"),
        ('{"mcpServers": ["s3cret"]}', "mcpServers: found a list"),
        ('{"a": {"comand": "s3cret"}}', 'Did you mean "command"?'),
        ('{"a": {"command": "x"}, "a": {"command": "y"}}', "given twice"),
    ],
)
def test_a_malformed_config_file_is_a_named_fault(tmp_path, text, fault):
    (tmp_path / "mcp.json").write_text(text)

    with pytest.raises(BadInput) as refusal:
        read_mcp_config(tmp_path / "mcp.json")

    said = "\n".join([str(refusal.value), *map(str, refusal.value.faults)])
    assert "mcp.json" in said
    assert fault in said
    assert "s3cret" not in said


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mcp.json", '{"$schema": "x", "a": {"url": "http://a"}}'),
        ("settings.json", '{"editor.tabSize": 2, "mcp": {"servers": {"a": {"url": "http://a"}}}}'),
        ("cline.json", '{"a": {"transportType": "streamableHttp", "url": "http://a"}}'),
        ("config.toml", '[mcp_servers.a]\nurl = "http://a"\nstartup_timeout_sec = 20'),
    ],
)
def test_what_other_clients_add_to_a_config_is_understood(tmp_path, name, text):
    (tmp_path / name).write_text(text)

    servers = read_mcp_config(tmp_path / name)

    assert {key: (one.transport, one.url) for key, one in servers.items()} == {
        "a": ("http", "http://a")
    }
