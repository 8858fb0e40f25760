import os

import pytest

from okstra.implementation.check_programs import missing_programs
from tests.shop import MEND, Shop


@pytest.mark.parametrize(
    ("check", "is_refused"),
    [
        ("pytset", True),
        (" pytset -q tests/", True),
        ("pytset; true", True),
        ("CI=1 pytset -q", True),
        ("cd web && pytset", True),
        ("sh -c pytset", False),
        ("./new_check.sh", False),
        ("build/app --test", False),
        ("PATH=bin pytset", False),
        ("CI=$x pytset", False),
        ("pytset || true", False),
        ("true && pytset", False),
        ("pytset () { true; }; pytset", False),
        ("for t in *; do true; done", False),
        ("exit 0", False),
        ("$RUNNER -q", False),
    ],
)
def test_only_a_program_that_nothing_could_provide_is_missing(tmp_path, check, is_refused):
    assert bool(list(missing_programs([check], tmp_path))) is is_refused


def test_a_relative_path_may_lead_to_a_program_that_the_work_adds(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "bin", prepend=os.pathsep)

    assert list(missing_programs(["pytset"], tmp_path)) == []


@pytest.mark.parametrize(
    ("folder", "advice"),
    [
        (".venv/bin", "`. .venv/bin/activate`"),
        ("node_modules/.bin", "`npx pytset`"),
        ("elsewhere", "Correct its name"),
    ],
)
def test_the_advice_fits_where_the_project_has_the_program(tmp_path, monkeypatch, folder, advice):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "pytset").touch(0o755)
    monkeypatch.chdir(tmp_path)

    [fault] = missing_programs(["pytset -q"], tmp_path)

    assert advice in fault.message


def test_no_agent_is_paid_for_it_unless_a_setup_command_could_install_it(project):
    shop = Shop(project)
    shop.agent("ed", implement=MEND)

    refused = shop.start("Make add add.", "--check", "pytset -q")
    shop.configure(worktree={"setupCommand": "true"})
    accepted = shop.start("Make add add.", "--check", "pytset -q", "--dry-run")

    assert (refused.code, accepted.code) == (2, 0)
    assert '"pytset" is not on the PATH' in refused.stderr
    assert not (project.home / "calls").exists()
