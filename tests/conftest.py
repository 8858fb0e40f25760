import shutil

import pytest
from hypothesis import settings

from tests.support import Project

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path.resolve())
    # For tests that call okstra in this process.
    for name in ("HOME", "OKSTRA_HOME", "OKSTRA_TMUX_SOCKET"):
        monkeypatch.setenv(name, project.env[name])
    for name in ("TMUX", "TMUX_PANE", "OKSTRA_DEPTH"):
        monkeypatch.delenv(name, raising=False)
    yield project
    project.close()


@pytest.fixture
def needs_tmux():
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")


@pytest.fixture(params=["cli-wrapper", "tmux-pane"])
def backend(request, project):
    """Runs a test once on each backend, and fails it if a job fell back to another."""
    if request.param == "tmux-pane":
        request.getfixturevalue("needs_tmux")
    project.flags = ["--backend", request.param]
    yield request.param
    for journal in project.root.glob(".okstra/tasks/**/events-*.jsonl"):
        assert b"backend.degraded" not in journal.read_bytes()
