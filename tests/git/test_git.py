"""Running git: time limits, big output and old versions."""

import os
import shutil

import anyio
import pytest

from okstra.git.command import (
    GitError,
    GitTimedOut,
    git,
    git_bytes,
    git_to_file,
    require_supported_git,
)
from okstra.process import timed
from okstra.process.table import is_gone
from okstra.util.errors import BadInput


@pytest.fixture
def fake_git(tmp_path, monkeypatch):
    """Puts a shell script first on PATH, in which `$GIT` is the real git."""

    def install(script):
        program = tmp_path / "bin/git"
        program.parent.mkdir()
        program.write_text(f"#!/bin/sh\nGIT='{shutil.which('git')}'\n{script}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")

    return install


def hang_in_a_filter(user):
    pid_file = user.top.parent / "filter.pid"
    user.write({".gitattributes": "*.txt filter=hang\n", "a.txt": "changed\n"})
    user.git("config", "filter.hang.clean", f"echo $$ >'{pid_file}'; exec sleep 300")
    return pid_file


def test_a_git_that_hangs_is_ended_with_its_filter_and_leaves_no_lock(user, monkeypatch):
    pid_file = hang_in_a_filter(user)
    monkeypatch.setenv("OKSTRA_GIT_TIMEOUT", "2")

    with pytest.raises(GitTimedOut, match=r"git add timed out after 2 s.*OKSTRA_GIT_TIMEOUT"):
        git(user.top, "add", "a.txt")

    assert is_gone(int(pid_file.read_text()))
    assert not (user.top / ".git/index.lock").exists()


async def test_a_cancelled_task_does_not_wait_for_a_git_that_hangs(user, monkeypatch):
    pid_file = hang_in_a_filter(user)
    monkeypatch.setattr(timed, "CHECK_EVERY_SECONDS", 0.1)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, git, user.top, "add", "a.txt")
        while not (pid_file.exists() and pid_file.read_text()):
            await anyio.sleep(0.02)
        tasks.cancel_scope.cancel()

    assert is_gone(int(pid_file.read_text()))


def test_a_slow_git_gets_all_its_input(user, fake_git, monkeypatch):
    monkeypatch.setattr(timed, "CHECK_EVERY_SECONDS", 0.05)
    fake_git("sleep 0.3; cat")

    assert git_bytes(user.top, "x", input=b"x" * 10**6) == b"x" * 10**6


def test_a_daemon_that_keeps_gits_pipes_open_is_no_hang(user, fake_git, monkeypatch):
    monkeypatch.setattr(timed, "CHECK_EVERY_SECONDS", 0.05)
    fake_git("touch alive; (while [ -e alive ]; do sleep 0.05; done) & echo answer")

    try:
        assert git(user.top, "x") == "answer"
    finally:
        (user.top / "alive").unlink()


@pytest.mark.parametrize("value", ["10m", "0", "-1", "nan"])
def test_a_timeout_that_is_no_number_of_seconds_is_refused(user, monkeypatch, value):
    monkeypatch.setenv("OKSTRA_GIT_TIMEOUT", value)

    with pytest.raises(BadInput, match="OKSTRA_GIT_TIMEOUT: found"):
        git(user.top, "status")


def test_output_goes_to_a_file_with_names_as_they_are_spelled(user, tmp_path):
    user.commit({"한글.txt": ""})

    with (tmp_path / "out").open("w+b") as out:
        out.write(b"names:\n")
        git_to_file(user.top, out, "ls-files", "*.txt")
        with pytest.raises(GitError, match="git cat-file failed"):
            git_to_file(user.top, out, "cat-file", "blob", "HEAD:missing")
        out.seek(0)
        assert out.read().decode() == "names:\na.txt\n한글.txt\n"


def test_a_git_that_is_too_old_is_refused_by_name(fake_git):
    fake_git("echo git version 2.25.1")

    with pytest.raises(GitError, match=r"git version 2\.25\.1, and okstra needs 2\.30 or later"):
        require_supported_git()
