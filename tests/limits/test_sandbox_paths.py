"""A sandbox with too many paths to protect does not start its job, and says why."""

from types import SimpleNamespace

import pytest

from okstra.providers.settings import CannotStart
from okstra.supervisor import tools
from tests.limits.capped import capped
from tests.support import agent


def with_secrets(project, count):
    """OpenCode's commands may not read `*.env` files. This bubblewrap only keeps its options."""
    for number in range(count):
        (project.root / f"{number}.env").touch()
    project.install("bwrap", f"printf '%s\\n' \"$@\" > {project.home}/options")
    project.install("opencode", "exit 3")
    arguments = project.dispatch_arguments([agent("a", "opencode", access="shell", retries=0)])
    return capped(project, *arguments, memory=2**31).rows["a"]


def test_nearly_as_many_as_the_limit_reach_bubblewrap(project):
    row = with_secrets(project, 490)

    options = (project.home / "options").read_text().splitlines()
    assert row["exitCode"] == 3
    assert sum(option.endswith(".env") for option in options) == 490


def test_past_the_limit(project):
    row = with_secrets(project, 501)

    assert row["reason"] == "did-not-launch"
    assert "the sandbox can hold 500" in row["message"]


def test_a_sandbox_that_is_slow_to_start_is_not_blamed_on_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tools.readiness, "run_probe", lambda *_: None)
    plan = SimpleNamespace(access="shell", sandbox=True, network=False)
    attempt = tools.AttemptTools(None, plan, {}, tmp_path, {})
    attempt.folder = str(tmp_path)

    with pytest.raises(CannotStart, match="did not start within 20 s, with 1 path"):
        attempt._install_shell(tools.ShellScript(hidden=[tmp_path]))
