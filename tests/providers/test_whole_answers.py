"""A stream that ends well may still hold only a part of an answer, or one made blind."""

import json

import pytest

from okstra.providers import streams
from okstra.providers.base import FatalError
from tests.providers.test_endings import SUCCESS, delta, read, step
from tests.providers.test_recordings import answer_in, decode

GO_ON = {"type": "user", "message": {"content": [{"type": "text", "text": "Resume."}]}}
DONE = {"type": "turn.completed"}
NO_NAMESPACES = "bwrap: No permissions to create a new namespace"


def text(words, message="m1"):
    content = [{"type": "text", "text": words}]
    return {"type": "assistant", "message": {"id": message, "content": content}}


def tool(name="Read", *, is_error=False):
    call = {"type": "tool_use", "id": "t", "name": name}
    outcome = {"type": "tool_result", "tool_use_id": "t", "is_error": is_error, "content": "EACCES"}
    return [
        {"type": "assistant", "message": {"content": [call]}},
        {"type": "user", "message": {"content": [outcome]}},
    ]


def result(words="", **keys):
    return {"type": "result", "subtype": "success", "is_error": False, "result": words, **keys}


def retry(error):
    return {"type": "system", "subtype": "api_retry", "error": error}


def message(words, **keys):
    return {"type": "item.completed", "item": {"type": "agent_message", "text": words, **keys}}


def command(code, output):
    item = {"type": "command_execution", "exit_code": code, "aggregated_output": output}
    return {"type": "item.completed", "item": item}


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("claude", [text("Let me look."), *tool(), text("One"), text("\n\nTwo"), result()]),
        ("claude", [text("One"), text("\n\nTwo"), result("\n\nTwo")]),
        ("claude", [text("One"), GO_ON, text("\n\nTwo", "m2"), result("\n\nTwo")]),
        ("claude", [text("Lost"), retry("unknown"), text("One\n\nTwo", "m2"), result()]),
        (
            "codex",
            [message("One", phase="final_answer"), message("Two", phase="final_answer"), DONE],
        ),
        ("codex", [message("Let me think."), message("One\n\nTwo"), DONE]),
    ],
)
def test_the_parts_of_an_answer_are_joined(name, events):
    notices, reading = read(name, events)

    assert (reading.failure, answer_in(notices)) == (None, "One\n\nTwo")


@pytest.mark.parametrize(
    ("name", "events", "reason"),
    [
        ("claude", [text("Let me look."), *tool(), result()], "result-missing"),
        ("claude", [result("Half", stop_reason="max_tokens")], "provider-error"),
        ("claude", [result("Half", stop_reason="refusal")], "provider-error"),
        ("claude", [text("Half"), result(subtype="error_max_turns")], "provider-error"),
        ("claude", [result("Half", terminal_reason="hook_stopped")], "provider-error"),
        (
            "codex",
            [message("Look.", phase="commentary"), message("", phase="final_answer"), DONE],
            "result-missing",
        ),
        ("codex", [message("Let me look."), command(0, "text"), DONE], "result-missing"),
        ("opencode", step("Half", "unknown"), "provider-error"),
        (
            "opencode",
            [*step("A summary", "stop"), {"type": "text", "part": {"synthetic": True}}],
            "result-missing",
        ),
    ],
)
def test_a_part_of_an_answer_is_no_answer(name, events, reason):
    assert read(name, events)[1].failure.reason == reason


@pytest.mark.parametrize("is_oversized", [True, False], ids=["oversized", "damaged"])
@pytest.mark.parametrize(
    ("name", "lost", "rest"),
    [
        ("claude", text("LOST"), [GO_ON, text("Two", "m2"), result("Two")]),
        ("codex", message("LOST"), [message("Two", phase="final_answer"), DONE]),
        ("gemini", delta("LOST"), [delta("Two"), SUCCESS]),
        ("opencode", step("LOST", "stop")[1], step("Two", "stop")[1:]),
    ],
)
def test_an_event_that_was_dropped_leaves_a_gap(monkeypatch, name, lost, rest, is_oversized):
    monkeypatch.setattr(streams, "MAX_EVENT_BYTES", 1000)
    line = json.dumps(lost).replace("LOST", "x" * 1000 if is_oversized else '"')

    _, reading = decode(name, "\n".join([line, *map(json.dumps, rest)]).encode(), piece=100)

    assert reading.failure.message.startswith("a part of its answer was lost")


@pytest.mark.parametrize(
    ("commands", "reason"),
    [
        ([], None),
        ([(1, ""), (1, "")], None),
        ([(1, "cat: a: No such file or directory")], None),
        ([(1, "cat: a: No such file or directory")] * 2, "result-missing"),
        ([(127, "/bin/bash: line 1: rg: command not found")] * 2, "result-missing"),
        ([(1, "import os\ncat: a: No such file or directory")] * 2, None),
        ([(1, NO_NAMESPACES)], "did-not-launch"),
        ([(71, "sandbox-exec: sandbox_apply: Operation not permitted")], "did-not-launch"),
        ([(0, NO_NAMESPACES)], None),
        ([(0, "text"), (1, NO_NAMESPACES)], None),
    ],
)
def test_codex_has_answered_unless_every_command_failed(commands, reason):
    _, reading = read("codex", [*(command(*each) for each in commands), message("Fine"), DONE])

    assert (reading.failure and reading.failure.reason) == reason


@pytest.mark.parametrize(
    ("tools", "reason"),
    [
        (tool(is_error=True), None),
        (tool(is_error=True) + tool("Grep", is_error=True), "result-missing"),
        (tool(is_error=True) * 2 + tool("Write"), None),
        (tool("Write", is_error=True) * 2, None),
    ],
)
def test_claude_has_answered_unless_every_read_failed(tools, reason):
    _, reading = read("claude", [*tools, result("Fine")])

    assert (reading.failure and reading.failure.reason) == reason


def test_a_token_may_rotate_many_times_in_one_job():
    rotation = [*[retry("authentication_failed")] * 2, *tool()]

    notices, reading = read("claude", rotation * 3, exit_code=-15)

    assert FatalError() not in notices
    assert reading.failure.reason == "signal"
