import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import resources

import click
import pytest

from okstra.cli.main import okstra
from okstra.hosts import unfinished
from tests.hosts.conftest import BIN
from tests.limits.capped import under_caps
from tests.support import REPOSITORY

SCRIPTS = sorted(path.name for path in BIN.glob("okstra-*"))
SKILL = resources.files("okstra.hosts").joinpath("SKILL.md").read_text("utf-8")


def test_every_script_but_the_checkouts_launcher_is_installed():
    build = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    assert build["targets"]["wheel"]["shared-scripts"] == {f"bin/{name}": name for name in SCRIPTS}


@pytest.mark.parametrize("name", sorted(set(SCRIPTS) - {"okstra-python.sh"}))
def test_it_runs_through_a_symlink_and_imports_nothing_of_the_project(project, name):
    for module in ("json", "okstra"):
        project.write(f"{module}.py", "raise SystemExit('shadowed')")
    (project.bin / name).symlink_to(BIN / name)

    done = subprocess.run(
        [name, "--help"],
        cwd=project.root,
        env=project.env | {"PYTHONPATH": "."},
        input="",
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0
    assert "shadowed" not in done.stderr


@pytest.mark.parametrize(
    ("first_line", "found"), [(f"#!{sys.executable} -E", True), ("#!/bin/sh", False)]
)
def test_the_python_is_the_one_that_okstra_names(project, first_line, found):
    runner = shutil.copy(BIN / "okstra-python.sh", project.bin)
    (project.bin / "okstra").write_text(f"{first_line}\n")

    done = subprocess.run([runner, "okstra", "--version"], capture_output=True, text=True)

    assert (done.returncode == 0, "install okstra again" in done.stderr) == (found, not found)


@pytest.mark.parametrize(
    "hook", [["okstra-compact-reminder.sh"], ["okstra-team-reconcile.sh", "--session-end"]]
)
@pytest.mark.parametrize(
    "shell",
    [
        pytest.param('exec "$@" < /dev/zero', id="endless-stdin"),
        pytest.param('mkdir a; cd a; rmdir ../a; exec "$@" < /dev/null', id="no-folder"),
    ],
)
def test_a_hook_that_is_told_nothing_of_use_does_nothing(project, hook, shell):
    name, *flags = hook
    argv = [*under_caps(), "sh", "-c", shell, "sh", BIN / name, *flags]

    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "")
    assert "Traceback" not in done.stderr


def test_a_workers_session_end_reaps_nothing(project, script):
    project.install("tmux", f"touch {project.root}/asked")
    open(project.socket, "x").close()

    assert script("okstra-trace-cleanup.sh", "--reap", OKSTRA_WORKER_ID="w").code == 0
    assert not (project.root / "asked").exists()
    assert script("okstra-trace-cleanup.sh", "--reap").code == 0
    assert (project.root / "asked").exists()


@pytest.mark.parametrize("line", re.findall(r"`okstra ([^`]+)`", SKILL + unfinished.TEAMMATES))
def test_every_command_that_a_lead_is_taught_is_real(line):
    command, words = okstra, shlex.split(line)
    while isinstance(command, click.Group):
        command = command.get_command(None, words.pop(0))

    assert command.make_context("okstra", words).args == []
