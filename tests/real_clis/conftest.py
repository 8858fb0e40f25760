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

TOOLS = Path(__file__).parents[1] / "tools"
CODEX_CONFIG = """
model_provider = "mock"
model_providers.mock = {{name="mock", base_url="{url}/v1", env_key="CODEX_API_KEY"}}
analytics.enabled = false
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
OPENCODE_OFFLINE = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")


def put_on_path(project, *programs):
    for program in programs:
        found = shutil.which(program)
        assert found, f"{program} is not on the PATH; run `make test-real-clis`"
        project.env["PATH"] += os.pathsep + os.path.dirname(found)


def bundled_with_codex(program):
    """Codex ships with bwrap and rg, so no test needs a system package for them."""
    packages = Path(shutil.which("codex")).resolve().parents[2]
    if found := next(packages.glob(f"**/vendor/*/*/{program}"), None):
        return found
    pytest.skip(f"this build of codex has no {program}")


@pytest.fixture
def serve_mock(project):
    """Call it with a mock's file name and flags. It returns the URL and the request log."""
    servers = []

    def start(script, *flags):
        port_file, log = project.home / "port", project.home / "requests.jsonl"
        argv = [sys.executable, TOOLS / script, "--port-file", port_file, "--log", log, *flags]
        servers.append(subprocess.Popen(argv))
        wait_until(port_file.exists)
        project.env |= {
            "HTTPS_PROXY": f"http://127.0.0.1:{dead_end.getsockname()[1]}",
            "NO_PROXY": "127.0.0.1",
        }
        return f"http://127.0.0.1:{int(port_file.read_text())}", log

    with socket.socket() as dead_end:  # Bound and not listening, so any other traffic is refused.
        dead_end.bind(("127.0.0.1", 0))
        yield start
    for server in servers:
        server.kill()
        server.wait()


@pytest.fixture
def mock_model(project, serve_mock):
    """Call it with a script of turns, or with the mock's own flags. It returns the request log."""
    put_on_path(project, "claude", "codex", "node")

    def start(*flags, turns=None):
        if turns is not None:
            (project.home / "turns.json").write_text(json.dumps(turns))
            flags += ("--script", project.home / "turns.json")
        url, log = serve_mock("mock_model_a.py", *flags)
        (project.home / ".codex").mkdir(exist_ok=True)
        (project.home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=url))
        project.env |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CODEX_API_KEY": "dummy",
            "TMPDIR": str(project.bin),  # Codex sets up no sandbox helper for a home inside it.
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        return log

    return start


@pytest.fixture
def mock_model_b(project, serve_mock):
    """For gemini and opencode. Call it with the mock's flags. It returns the request log."""
    put_on_path(project, "gemini", "opencode", "node")

    def start(*flags):
        url, log = serve_mock("mock_model_b.py", *flags)
        (project.home / ".gemini").mkdir(exist_ok=True)
        (project.home / ".gemini/settings.json").write_text(json.dumps(GEMINI_SETTINGS))
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
            "models": {"m": {"cost": {"input": 1, "output": 5, "cache_read": 0.1}}},
        }
        opencode = {"enabled_providers": ["mock"], "provider": {"mock": provider}}
        project.env |= {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": "dummy",
            "TMPDIR": str(project.home),  # gemini leaves a report there after each failure.
            "OPENCODE_CONFIG_CONTENT": json.dumps(opencode),
            "npm_config_offline": "true",
            **{f"OPENCODE_DISABLE_{name}": "1" for name in OPENCODE_OFFLINE},
        }
        return log

    return start
