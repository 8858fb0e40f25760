"""A worker whose output is past a limit fails with words that name it, and the run goes on."""

import json
import os

import pytest

from tests.backends.test_acp_bridge import define
from tests.limits.capped import MIB, capped
from tests.support import agent, job, recording

DELTA = json.dumps({"type": "message", "role": "assistant", "content": "a" * 1000})
SUCCESS = json.dumps({"type": "result", "status": "success"})
EMPTY_LISTS = """echo '{"results": [], "runs": ['; yes '[],' | head -n 3000000; echo '[]]}'"""


def only_row(project, provider):
    arguments = project.dispatch_arguments([agent("a", provider, retries=0)])
    row = capped(project, *arguments, memory=2**31).rows["a"]  # A supervisor has threads.
    for path in project.root.glob(".okstra/tasks/**/a-*"):
        path.unlink()  # Or pytest would keep hundreds of megabytes.
    return row


@pytest.mark.parametrize(
    ("program", "script", "limit"),
    [
        ("ruff", "head -c 65M /dev/zero | tr '\\0' ' '", "64 MiB"),
        ("bandit", "head -c 65M /dev/zero | tr '\\0' ' '", "64 MiB"),
        ("ruff", EMPTY_LISTS, "3,000,000"),
        ("bandit", EMPTY_LISTS, "3,000,000"),
        ("gemini", f"yes '{DELTA}' | head -n 17000; echo '{SUCCESS}'", "16 MiB"),
    ],
    ids=["sarif", "bandit", "sarif-values", "bandit-values", "streamed-answer"],
)
def test_an_answer_past_its_limit(project, program, script, limit):
    project.install(program, script)

    row = only_row(project, program)

    assert row["reason"] == "result-invalid"
    assert f"limit of {limit}" in row["message"]


def test_a_huge_event_is_passed_over(project):
    huge = "head -c 5M /dev/zero | tr '\\0' '['; echo"
    project.install("claude", f"{huge}; cat {recording('claude', 'ok')}")

    assert only_row(project, "claude")["status"] == "completed"


def test_an_acp_line_that_never_ends(project):
    define(project, endless=["cat", "/dev/zero"])

    assert only_row(project, "endless")["message"] == "it sent a line of over 4 MiB"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        pytest.param("head -c 8M /dev/zero", None, id="at-the-limit"),
        pytest.param("head -c 8M /dev/zero; echo", "log-limit", id="one-byte-more"),
        pytest.param("cat /dev/zero >&2", "log-limit", id="endless"),
    ],
)
def test_a_log_stops_at_its_limit(project, command, reason):
    arguments = project.dispatch_arguments([job("a", command, maxLogBytes=8 * MIB)])

    row = capped(project, *arguments, memory=2**31).rows["a"]

    assert (row["reason"], os.path.getsize(row["logPath"])) == (reason, 8 * MIB)
