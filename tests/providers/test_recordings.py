"""Every recording of a real CLI is read as its index expects, however the bytes arrive."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.providers.base import AnswerPart, FatalError, ProgressNotice
from okstra.providers.registry import BUILT_IN
from okstra.util.text import printable
from tests.support import FIXTURES, recording

NOW = datetime(2026, 1, 1, tzinfo=UTC)
TOKEN_KEYS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "totalTokens")
SCENARIOS = {
    (name, scenario): details
    for name in BUILT_IN
    if (index := FIXTURES / f"streams/{name}/index.json").exists()
    for scenario, details in json.loads(index.read_text())["scenarios"].items()
}


def decode(name, stdout, *, stderr=b"", exit_code=0, piece=2**20, model=None):
    decoder = BUILT_IN[name].decoder(model)
    notices = []
    for start in range(0, len(stderr), piece):
        notices += decoder.feed_stderr(stderr[start : start + piece])
    for start in range(0, len(stdout), piece):
        notices += decoder.feed_stdout(stdout[start : start + piece])
    notices += decoder.feed_stdout(b"")
    return notices, decoder.reading(exit_code, NOW)


def answer_in(notices):
    parts = [notice.data for notice in notices if isinstance(notice, AnswerPart)]
    return b"".join(parts).decode() or None


@pytest.mark.parametrize("piece", [2**20, 1], ids=["whole", "bytewise"])
@pytest.mark.parametrize(("name", "scenario"), SCENARIOS)
def test_recording(name, scenario, piece):
    details, path = SCENARIOS[name, scenario], recording(name, scenario)
    expected, stderr = details["expected"], path.with_suffix(".stderr")
    notices, reading = decode(
        name,
        path.read_bytes(),
        stderr=stderr.read_bytes() if stderr.exists() else b"",
        exit_code=-15 if details["exitCode"] is None else details["exitCode"],
        piece=piece,
    )

    usage = reading.usage.model_dump()
    assert (reading.failure and reading.failure.reason) == expected["failure"]
    assert (None if reading.failure else answer_in(notices)) == expected["answer"]
    assert {key: usage[key] for key in TOKEN_KEYS} == (
        {"cacheWriteTokens": 0} | expected["usage"]
        if expected["usage"]
        else dict.fromkeys(TOKEN_KEYS)
    )
    assert usage["costUsd"] == pytest.approx(expected["costUsd"])
    assert usage["toolUses"] == expected["toolUses"]
    assert reading.session_id == expected["sessionId"]


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_answer_about_limits_and_logins_is_just_an_answer(name):
    text = "Error 429: rate limit\u2028exceeded; 401 Unauthorized, not logged in"
    stream = (
        recording(name, "tool").read_text().replace("The answer is 42.", text).replace("Shop", text)
    )

    notices, reading = decode(name, stream.encode())

    assert (reading.failure, answer_in(notices)) == (None, text)
    assert FatalError() not in notices


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("claude", {"type": "system", "subtype": "api_retry", "error": "server_error"}),
        ("claude", {"type": "system", "subtype": "status", "status": "requesting"}),
        ("claude", {"type": "stream_event", "event": {"type": "ping"}}),
        ("codex", {"type": "error", "message": "Reconnecting... waiting for network"}),
        ("codex", {"type": "item.completed", "item": {"type": "error", "message": "a warning"}}),
        ("gemini", {"type": "message", "role": "user", "content": "The prompt, echoed"}),
        ("opencode", {"type": "step_start", "part": {}}),
    ],
)
def test_pings_and_retry_notices_are_not_progress(name, event):
    notices, _ = decode(name, json.dumps(event).encode())

    assert not any(isinstance(notice, ProgressNotice | FatalError) for notice in notices)


@pytest.mark.parametrize(("name", "lines"), [("claude", 6), ("codex", 3), ("opencode", 1)])
def test_auth_is_hopeless_once_the_cli_cannot_recover(name, lines):
    """That is claude's third retry, and the first sign from the others."""
    stream = recording(name, "401").read_bytes().split(b"\n")

    earlier, _ = decode(name, b"\n".join(stream[: lines - 1]), exit_code=-15)
    notices, reading = decode(name, b"\n".join(stream[:lines]), exit_code=-15)

    assert FatalError() not in earlier
    assert FatalError() in notices
    assert reading.failure.reason == "auth"


def test_codex_names_an_unknown_model_in_the_servers_own_words():
    event = {"type": "turn.failed", "error": {"message": "We have never heard of `tiny-9` here."}}

    _, reading = decode("codex", json.dumps(event).encode(), exit_code=1, model="tiny-9")

    assert reading.failure.reason == "model-rejected"


VOCABULARY = """
    type subtype result assistant system api_retry rate_limit_event rate_limit_info status rejected
    resetsAt message content text tool_use usage modelUsage total_cost_usd is_error error errors
    item item.completed turn.completed turn.failed agent_message input_tokens \ud800
    init role success stats total_tokens cached part step_start step_finish reason stop tokens cache
    cost state data statusCode name step_update SUCCESS response conversation_id
"""
WORDS = st.sampled_from(VOCABULARY.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
)
EVENTS = st.builds(
    lambda kind, rest: rest | {"type": kind, "event": kind},
    WORDS,
    st.dictionaries(WORDS, JSON, max_size=5),
)


@pytest.mark.parametrize("name", BUILT_IN)
@given(events=st.lists(EVENTS | JSON, max_size=4), junk=st.binary(max_size=20))
def test_no_stream_makes_a_decoder_raise(name, events, junk):
    stream = "\n".join(map(json.dumps, events)).encode() + b"\n" + junk

    _, reading = decode(name, stream, stderr=junk, exit_code=1)

    assert reading.usage.model_dump_json()
    assert reading.failure is None or printable(reading.failure.message).encode()
