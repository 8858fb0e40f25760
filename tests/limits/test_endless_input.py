"""No command reads more of a file than its limit, whatever kind of file that is."""

import json
import os
import subprocess

import pytest

from tests.limits.capped import MIB, refusal, under_caps
from tests.support import FIXTURES, REPOSITORY, job

HANDOFF = FIXTURES / "handoff-cases/01-valid-full/handoff.json"


def make_sparse(path):
    with path.open("wb") as file:
        file.truncate(50 * 2**30)


@pytest.fixture(params=["stdin", "sparse", "device", "fifo"])
def endless(request, project):
    """The argument that names it, and what stdin must be."""
    path = project.root / "endless"
    if request.param == "sparse":
        make_sparse(path)
        yield path, subprocess.DEVNULL
    elif request.param == "device":
        yield "/dev/zero", subprocess.DEVNULL
    else:
        os.mkfifo(path)
        script = "exec yes" if request.param == "stdin" else 'exec yes > "$0"'
        with subprocess.Popen(["sh", "-c", script, path], stdout=subprocess.PIPE) as writer:
            yield "-" if request.param == "stdin" else path, writer.stdout
            writer.kill()


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        pytest.param(["dispatch"], "64 MiB", id="jobs"),
        pytest.param(["run", "--brief"], "64 MiB", id="brief"),
        pytest.param(["lint", HANDOFF, "--changed-paths-from"], "1,024 KiB", id="changed-paths"),
    ],
)
def test_each_kind_of_file(project, endless, command, limit):
    source, stdin = endless

    assert f"limit of {limit}" in refusal(project, *command, source, stdin=stdin)


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        pytest.param(["lint"], "2,048 KiB", id="handoff"),
        pytest.param(["lint", HANDOFF, "--manifest"], "512 KiB", id="handoff-manifest"),
        pytest.param(["conformance", "--manifest"], "64 MiB", id="conformance-manifest"),
        pytest.param(["ask", "--brief"], "64 MiB", id="question"),
        pytest.param(["render-final-report"], "64 MiB", id="report"),
        pytest.param(["plan-items", "extract", "--output", "q", "--data"], "64 MiB", id="plan"),
    ],
)
def test_each_other_reader(project, command, limit):
    assert f"limit of {limit}" in refusal(project, *command, "/dev/zero")


def test_an_mcp_config(project):
    """It is read in a thread, whose stack and heap take much of the address space."""
    said = refusal(project, "ask", "Why?", "--mcp-config", "/dev/zero", memory=1024 * MIB)

    assert "limit of 64 MiB" in said


def test_a_follow_up(project):
    with open("/dev/zero", "rb") as zeros:
        assert "limit of 64 MiB" in refusal(project, "send", "a", "-", stdin=zeros)


@pytest.mark.parametrize("make", [make_sparse, os.mkfifo])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        pytest.param("items.txt", ["dispatch", "jobs.json"], id="items"),
        pytest.param(".okstra/dismissed.json", ["dismiss", "--list"], id="dismissals"),
    ],
)
def test_a_file_that_must_be_a_plain_one(project, make, name, arguments):
    make(project.root / name)
    project.write("jobs.json", json.dumps(job("a", "true", forEach={"lines": name})))

    said = refusal(project, *arguments)

    assert name in said
    assert ("limit of" if make is make_sparse else "file") in said


def test_the_prompt_of_a_lone_worker(project):
    make_sparse(project.root / "prompt.md")
    project.install("claude", "exit 1")
    argv = [*under_caps(), REPOSITORY / "bin/okstra-claude-exec.sh", "prompt.md"]

    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)

    assert done.returncode == 2
    assert "limit of 64 MiB" in done.stderr


@pytest.mark.parametrize(
    ("make", "complaint"), [(make_sparse, "limit of 64 MiB"), (os.mkfifo, "is not a file")]
)
@pytest.mark.parametrize("name", ["prompt.md", "prompt.meta.json", ".okstra/project.json"])
def test_a_file_that_another_names(project, name, make, complaint):
    """Nobody writes to this FIFO, so even to open it would hang."""
    make(project.root / name)
    key = "metaPath" if "meta" in name else "promptPath"
    jobs = [job("a", None, provider="claude", **{key: name})]
    project.write("jobs.json", json.dumps(jobs))

    assert complaint in refusal(project, "dispatch", "jobs.json")
