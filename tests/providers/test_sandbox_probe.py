"""Codex's sandbox is tried once a run, before any job is paid for."""

import pytest

from tests.support import agent, recording


def install_codex(project, probe):
    calls = f'echo "$1" >> {project.root}/calls'
    project.install(
        "codex", f'{calls}; [ "$1" = sandbox ] && {{ {probe}; }}; cat {recording("codex", "ok")}'
    )


def test_a_sandbox_that_does_not_start_fails_each_job_or_reroutes_it(project):
    install_codex(project, "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1")
    project.define_providers(mine="echo spare")

    done = project.dispatch([agent("a", "codex"), agent("b", "codex", fallback=["mine"])])

    assert done.endings == {"a": ("error", "did-not-launch"), "b": ("completed", None)}
    assert "bwrap: No permissions" in done.rows["a"]["message"]
    assert project.read("calls") == "sandbox\n"


@pytest.mark.parametrize("probe", ["exit 0", "echo 'unexpected argument' >&2; exit 2"])
def test_nothing_else_holds_a_job_back(project, probe):
    install_codex(project, probe)

    assert project.dispatch([agent("a", "codex"), agent("b", "codex")]).code == 0
    assert project.read("calls").split() == ["sandbox", "exec", "exec"]
