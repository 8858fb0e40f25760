"""Who inherits the tokens for GitHub and GitLab."""

from pathlib import Path

import pytest

from okstra.backends.ray.node_files import NodeFiles
from okstra.util.forge_tokens import without_forge_tokens
from tests.ray.test_node_files import order_for
from tests.shop import CHECK, MEND
from tests.support import agent, job

SECRET = "dummy-forge-token"
TOKENS = {
    **dict.fromkeys(["GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN"], SECRET),
    "CI_JOB_TOKEN": f"{SECRET}-job",
    "CI_REPOSITORY_URL": f"https://gitlab-ci-token:{SECRET}-job@lab.test/a/b.git",
}


def test_a_placeholder_for_a_token_costs_no_other_variable():
    assert without_forge_tokens({"GH_TOKEN": "bin", "PATH": "/usr/bin"}) == {"PATH": "/usr/bin"}


def test_an_agent_gets_a_token_only_if_its_job_gives_it_one(project, backend):
    project.env |= TOKENS
    project.define_providers(spy="env")
    jobs = [agent("plain", "spy"), agent("given", "spy", env={"GH_TOKEN": "its-own"})]

    rows = project.dispatch(jobs).rows

    plain, given = (Path(rows[name]["resultPath"]).read_text() for name in ("plain", "given"))
    assert SECRET not in plain + given
    assert "GH_TOKEN=its-own" in given


def test_a_plain_command_still_inherits_them(project):
    project.env |= TOKENS

    assert project.dispatch([job("gh", f'test "$GH_TOKEN" = {SECRET}')]).code == 0


def test_no_check_or_set_up_command_of_a_task_gets_them(shop):
    shop.project.env |= TOKENS
    shop.configure(worktree={"setupCommand": 'env > "$HOME/set-up.env"'})
    shop.agent("ed", implement=f'env > "$HOME/executor.env"; {MEND}')

    done = shop.start("Make add add.", "--check", f'env > "$HOME/check.env"; {CHECK}')

    seen = {path.stem: path.read_text() for path in shop.project.home.glob("*.env")}
    assert sorted(seen) == ["check", "executor", "set-up"], done.stderr
    assert SECRET not in "".join(seen.values())


@pytest.mark.parametrize("inherits", [True, False])
def test_a_ray_node_keeps_its_own_from_agents(project, tmp_path, monkeypatch, inherits):
    monkeypatch.setenv("GITHUB_TOKEN", SECRET)
    order = order_for(project, ["true"])._replace(inherits_forge_tokens=inherits)

    assert ("GITHUB_TOKEN" in NodeFiles(tmp_path / "node").prepare(order).env) == inherits
