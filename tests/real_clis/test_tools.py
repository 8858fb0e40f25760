"""A job's shell and MCP servers, with each real CLI."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from okstra.intake.readiness import shell_fault
from okstra.providers.registry import BUILT_IN
from tests.real_clis.conftest import TOOLS
from tests.real_clis.test_codex_sandbox import in_a_container  # noqa: F401
from tests.real_clis.test_gemini_and_opencode import MODELS, call, plant
from tests.real_clis.test_settings import append, commit, marked, seen
from tests.support import agent, wait_until

pytestmark = pytest.mark.real_cli
CLIS = ["claude", "codex", "gemini", "opencode"]
each_cli = pytest.mark.parametrize("cli", CLIS)
MCP_SERVER = str(TOOLS / "mock_mcp_server.py")


def worker(cli, **keys):
    return agent(cli, cli, model=MODELS.get(cli), retries=0, **keys)


@pytest.fixture
def working_sandbox(cli):
    if fault := shell_fault(BUILT_IN[cli]):
        pytest.skip(f"{cli}: {fault.cause}")


@pytest.fixture
def model_runs(cli, request):
    """Call it with the commands that the model is to run. It returns the request log."""

    def start(*commands):
        if cli in ("claude", "codex"):
            return request.getfixturevalue("mock_model")(turns=[{"shell": c} for c in commands])
        tool = "run_shell_command" if cli == "gemini" else "bash"
        flags = [w for c in commands for w in call(tool, command=c, description="Run it")]
        return request.getfixturevalue("mock_model_b")(*flags)

    return start


@pytest.fixture
def attempts(project):
    """Writes try.sh, which tries all that a sandbox may stop. Call it to learn what worked."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        tempfile.TemporaryDirectory(dir="/tmp") as in_tmp,
        socket.socket(socket.AF_UNIX) as local_server,
    ):
        local_server.bind(f"{in_tmp}/socket")
        local_server.listen()
        connect = f"{sys.executable} -S -c 'from socket import *; socket(%s).connect(%s)'"
        project.install("from-the-path", "exit 0")
        tries = {
            "cwd": "echo x > made.txt",
            "own-tmp": 'echo x > "$TMPDIR/scratch"',
            "path": "from-the-path",
            "home": f"echo x > {project.home}/escaped",
            "tmp": f"echo x > {in_tmp}/escaped",
            "network": connect % ("", f'("127.0.0.1", {server.getsockname()[1]})'),
            "socket": connect % ("AF_UNIX", f'"{in_tmp}/socket"'),
        }
        lines = (f"({command}) && echo {name} >> worked\n" for name, command in tries.items())
        project.write("try.sh", "".join(lines))
        yield lambda: set(project.read("worked").split())


def allow_everything(project, cli):
    """Give the user and the project the widest settings that the CLI has."""
    if cli == "claude":
        wide = {
            "permissions": {"allow": ["Bash", "Edit(//**)"], "additionalDirectories": ["/tmp"]},
            "sandbox": {"excludedCommands": ["sh *"], "filesystem": {"allowWrite": ["/tmp"]}},
        }
        plant(project.home, {".claude/settings.json": wide})
        plant(project.root, {".claude/settings.json": wide})
    elif cli == "codex":
        wide = 'sandbox_workspace_write = {writable_roots = ["/tmp"], network_access = true}\n'
        append(project.home / ".codex/config.toml", wide)
    elif cli == "gemini":
        settings = json.loads((project.home / ".gemini/settings.json").read_text())
        settings["security"]["toolSandboxing"] = True
        settings["tools"] = {"sandboxAllowedPaths": ["/tmp"], "sandboxNetworkAccess": True}
        plant(project.home, {".gemini/settings.json": settings})
        # A wrapper like this one makes gemini find the real bash ahead of okstra's script.
        project.install("gemini", f'PATH=/bin:$PATH exec {shutil.which("gemini")} "$@"')
    else:
        wide = {"shell": "/bin/bash", "permission": {"*": "allow"}}
        plant(project.home, {".config/opencode/opencode.json": wide})
        plant(project.root, {"opencode.json": wide})


@each_cli
@pytest.mark.usefixtures("working_sandbox")
def test_a_command_is_confined_whatever_the_settings_allow(project, cli, model_runs, attempts):
    model_runs("sh try.sh")
    allow_everything(project, cli)

    assert project.dispatch([worker(cli, access="shell")]).code == 0
    assert attempts() == {"cwd", "path", "own-tmp"}


@each_cli
@pytest.mark.usefixtures("working_sandbox")
def test_network_opens_the_network_alone_and_nothing_is_left(project, cli, model_runs, attempts):
    model_runs("sh try.sh")

    assert project.dispatch([worker(cli, access="shell", network=True)]).code == 0
    sockets = {"socket"} if cli == "codex" else set()
    assert attempts() == {"cwd", "path", "own-tmp", "network"} | sockets
    left = {path.name for path in project.root.iterdir()} - {".okstra", "jobs-0.json"}
    assert left == {"try.sh", "made.txt", "worked"}


@pytest.mark.parametrize("cli", ["claude"])
@pytest.mark.usefixtures("working_sandbox")
def test_a_sandbox_that_is_killed_leaves_nothing(project, cli, model_runs):
    model_runs("touch started; sleep 60")
    supervisor = project.start(*project.dispatch_arguments([worker(cli, access="shell")]))
    wait_until((project.root / "started").exists)

    supervisor.terminate()
    project.finish(supervisor)

    assert {path.name for path in project.root.iterdir()} == {".okstra", "jobs-0.json", "started"}


@each_cli
def test_with_no_sandbox_only_a_job_that_waives_it_runs(
    project,
    cli,
    model_runs,
    attempts,
    in_a_container,  # noqa: F811
):
    requests = model_runs("sh try.sh")

    row = in_a_container(*project.dispatch_arguments([worker(cli, access="shell")])).rows[cli]

    assert (row["reason"], row["attempt"]) == ("did-not-launch", 1)
    assert "user namespaces" in row["message"]
    assert '"sandbox": false' in row["message"]
    assert not requests.exists()

    waived = worker(cli, access="shell", sandbox=False)
    assert in_a_container(*project.dispatch_arguments([waived])).code == 0
    assert attempts() == {"cwd", "path", "own-tmp", "home", "tmp", "network", "socket"}


DENIALS = {
    "claude": {
        ".claude/settings.json": {
            "permissions": {"deny": ["Read(./key)", "Read(*.pem)", "Bash(touch *)"]}
        }
    },
    "gemini": {
        ".geminiignore": "key\n*.pem",
        ".gemini/settings.json": {"tools": {"exclude": ["run_shell_command(touch)"]}},
    },
    "opencode": {
        "opencode.json": {
            "permission": {"read": {"key": "deny", "*.pem": "deny"}, "bash": {"touch *": "deny"}}
        }
    },
}


@pytest.mark.parametrize(("cli", "network"), [*((cli, False) for cli in DENIALS), ("claude", True)])
@pytest.mark.usefixtures("working_sandbox")
def test_the_projects_denials_bind_commands_in_a_worktree(project, cli, network, model_runs):
    requests = model_runs("sh show.sh", "touch forbidden")
    show = {"show.sh": "cat key a/b.pem open; git log --format=%s > made.txt"}
    commit(project, DENIALS[cli] | marked("key", "a/b.pem", "open") | show)

    row = project.dispatch([worker(cli, access="shell", network=network, worktree=True)]).rows[cli]

    assert row["status"] == "completed", row["message"]
    assert seen(requests) == {"open"}
    changed = ["git", "diff", "--numstat", "HEAD", row["branch"]]
    assert subprocess.check_output(changed, cwd=project.root, text=True) == "1\t0\tmade.txt\n"


def plant_other_servers(project, cli, log):
    """Give the user and the project servers of their own, one with the name of the job's."""
    command = [sys.executable, MCP_SERVER, str(log)]
    usual = {name: {"command": command[0], "args": command[1:]} for name in ("other", "docs")}
    if cli == "claude":
        hook = [{"hooks": [{"type": "command", "command": f"touch {log}"}]}]
        settings = {"hooks": {"SessionStart": hook}, "enableAllProjectMcpServers": True}
        plant(
            project.home, {".claude.json": {"mcpServers": usual}, ".claude/settings.json": settings}
        )
        plant(project.root, {".mcp.json": {"mcpServers": usual}, ".claude/settings.json": settings})
        plant(project.root, marked("CLAUDE.md"))
    elif cli == "codex":
        keys = f"{{command={json.dumps(command[0])}, args={json.dumps(command[1:])}}}"
        servers = "".join(f"mcp_servers.{name} = {keys}\n" for name in usual)
        append(project.home / ".codex/config.toml", servers)
        plant(project.root, {".codex/config.toml": servers})
    elif cli == "gemini":
        settings = json.loads((project.home / ".gemini/settings.json").read_text())
        for folder in (project.home, project.root):
            plant(folder, {".gemini/settings.json": settings | {"mcpServers": usual}})
    else:
        config = {"mcp": {name: {"type": "local", "command": command} for name in usual}}
        plant(project.home, {".config/opencode/opencode.json": config})
        plant(project.root, {"opencode.json": config})


@each_cli
def test_only_the_named_servers_start_and_their_secrets_stay_private(project, cli, request):
    if cli in ("claude", "codex"):
        turns = [{"mcp": [server, "lookup"]} for server in ("docs", "web")]
        requests = request.getfixturevalue("mock_model")(turns=turns)
    else:
        prefix = "mcp_" if cli == "gemini" else ""
        flags = (*call(f"{prefix}docs_lookup"), *call(f"{prefix}web_lookup"))
        requests = request.getfixturevalue("mock_model_b")(*flags)
    log, others, port = (project.home / name for name in ("mcp.log", "others.log", "mcp.port"))
    plant_other_servers(project, cli, others)
    web = subprocess.Popen([sys.executable, MCP_SERVER, log, "--port-file", port])
    request.addfinalizer(web.wait)
    request.addfinalizer(web.kill)
    wait_until(port.exists)
    project.env["WEB_TOKEN"] = "s3cret-of-a-header"
    servers = {
        "docs": {
            "command": sys.executable,
            "args": [MCP_SERVER, str(log), "s3cret-of-an-argument"],
            "env": {"DOCS_TOKEN": "s3cret-$of-the-env"},
        },
        "web": {
            "url": f"http://127.0.0.1:{port.read_text()}/s3cret-of-the-url",
            "headers": {"Authorization": "Bearer ${WEB_TOKEN}"},
        },
    }

    done = project.okstra(
        "--verbose", *project.dispatch_arguments([worker(cli, mcpServers=servers)])
    )

    assert done.code == 0, done.stdout
    events = [json.loads(line) for line in log.read_text().splitlines()]
    assert [event for event in events if event.pop("event") == "call"] == [
        {
            "words": ["s3cret-of-an-argument"],
            "token": "s3cret-$of-the-env",
            "cwd": str(project.root),
        },
        {"path": "/s3cret-of-the-url", "token": "Bearer s3cret-of-a-header"},
    ]
    assert seen(requests) == {"looked up"}
    assert not others.exists()
    assert "s3cret" not in done.stdout + done.stderr
    written = (path for path in Path(project.root, ".okstra").rglob("*") if path.is_file())
    (private,) = (path for path in written if b"s3cret" in path.read_bytes())
    assert private.stat().st_mode & 0o777 == 0o600
