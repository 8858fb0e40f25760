"""A worker whose output is past a limit fails with words that name it, and the run goes on."""

import json

import pytest

from tests.limits.capped import capped
from tests.support import agent, recording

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
