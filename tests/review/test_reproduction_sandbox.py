"""`--reproduce` confines what a model wrote where it can, and says so where it cannot."""

import socket
from pathlib import Path

import pytest

from okstra.contracts.workflow_spec import AgentTools
from okstra.review.reproduction_sandbox import find_sandbox
from tests.panel import DOUBLE, report_of


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def reproduce(panel, port, *flags):
    """Return the run, and what its command was able to do."""
    tries = {
        "copy": "touch here",
        "tmp": "mktemp",
        "go-cache": 'mkdir -p "${GOCACHE:-$HOME/.cache/go-build}/00"',
        "outside": f"echo changed >> {panel.project.home}/outside",
        "network": f"bash -c ': </dev/tcp/127.0.0.1/{port}'",
    }
    panel.project.write("../home/outside", "")
    script = "".join(f"({code}) >/dev/null 2>&1 && echo {name}; " for name, code in tries.items())
    panel.seat("ann", DOUBLE | {"reproduction": {"command": f"{script}false", "expect": "copy"}})
    done = panel.run("--reproduce", *flags)
    result = report_of(done)["findings"][0]["reproduction"]
    assert result["outcome"] == "reproduced"
    assert result["sandboxed"] is ("no sandbox" not in done.stderr)
    return done, set(panel.project.read(result["artifact"]["path"]).split())


@pytest.mark.parametrize(("flags", "more"), [((), set()), (("--network",), {"network"})])
def test_a_command_writes_only_in_its_copy(panel, port, flags, more):
    if fault := find_sandbox(AgentTools()).fault:
        pytest.skip(f"there is no sandbox: {fault}")

    done, able = reproduce(panel, port, *flags)

    assert able == {"copy", "tmp", "go-cache", *more}
    assert "runs its commands in a sandbox" in done.stderr


def test_the_run_and_the_report_say_when_there_is_no_sandbox(panel, project, port):
    project.install("bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")

    done, able = reproduce(panel, port)

    assert able == {"copy", "tmp", "go-cache", "outside", "network"}
    assert "--reproduce has no sandbox" in done.stderr
    for kind in ("md", "html", "sarif"):
        report = Path(done.json["reportDataPath"].replace("data.json", kind))
        assert "ran with no sandbox" in report.read_text()
