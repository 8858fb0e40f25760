"""The real agent CLIs, with dummy keys and nobody to talk to but a loopback mock."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import wait_until

MOCK = Path(__file__).parents[1] / "tools/mock_model_a.py"
CODEX_CONFIG = """
model_provider = "mock"
model_providers.mock = {{name="mock", base_url="{url}/v1", env_key="CODEX_API_KEY"}}
analytics.enabled = false
"""


@pytest.fixture
def mock_model(project):
    """Call it with a script of turns, or with the mock's own flags. It returns the request log."""
    servers = []
    for program in ("claude", "codex", "node"):
        found = shutil.which(program)
        assert found, f"{program} is not on the PATH; run `make test-real-clis`"
        project.env["PATH"] += os.pathsep + os.path.dirname(found)

    def start(*flags, turns=None):
        port_file, log = project.home / "port", project.home / "requests.jsonl"
        if turns is not None:
            (project.home / "turns.json").write_text(json.dumps(turns))
            flags += ("--script", project.home / "turns.json")
        argv = [sys.executable, MOCK, "--port-file", port_file, "--log", log, *flags]
        servers.append(subprocess.Popen(argv))
        wait_until(port_file.exists)
        url = f"http://127.0.0.1:{int(port_file.read_text())}"
        (project.home / ".codex").mkdir(exist_ok=True)
        (project.home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=url))
        project.env |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CODEX_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "HTTPS_PROXY": f"http://127.0.0.1:{dead_end.getsockname()[1]}",
            "NO_PROXY": "127.0.0.1",
        }
        return log

    with socket.socket() as dead_end:  # Bound and not listening, so any other traffic is refused.
        dead_end.bind(("127.0.0.1", 0))
        yield start
    for server in servers:
        server.kill()
        server.wait()
