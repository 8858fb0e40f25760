"""Endings that no recording shows. The events of antigravity follow its users' reports."""

import json

import pytest

from okstra.providers import streams
from okstra.providers.base import DisplayText, ProgressNotice
from okstra.providers.registry import BUILT_IN
from tests.providers.test_recordings import answer_in, decode
from tests.support import recording

SUCCESS = {"type": "result", "status": "success"}
LOOP = {"type": "error", "severity": "warning", "message": "Loop detected, stopping execution"}
CANCELLED = {"type": "result", "status": "error", "error": {"type": "FatalCancellationError"}}
RETRY = b"Attempt 1 failed with status 429. Retrying with backoff...\n"
TALK = "Error 429: rate limit exceeded; 401 Unauthorized, not logged in, print timeout"


def delta(text):
    return {"type": "message", "role": "assistant", "content": text}


def step(text, reason):
    return [
        {"type": "step_start"},
        {"type": "text", "part": {"text": text}},
        {"type": "step_finish", "part": {"reason": reason}},
    ]


def agy(**result):
    return [{"event": "init", "conversation_id": "c1"}, {"event": "result", "result": result}]


def read(name, events, **options):
    return decode(name, "\n".join(map(json.dumps, events)).encode(), **options)


@pytest.mark.parametrize(
    ("name", "events"),
    [
        ("gemini", [delta("Let me look."), {"type": "tool_use"}, delta(TALK), SUCCESS]),
        ("gemini", [LOOP, delta(TALK), SUCCESS]),
        ("opencode", [*step("Let me look.", "tool-calls"), *step(TALK, "stop")]),
        ("opencode", [*step("A summary of the session", "stop"), *step(TALK, "stop")]),
        ("antigravity", agy(status="SUCCESS", response=TALK)),
    ],
)
def test_the_answer_is_the_last_word_whatever_it_discusses(name, events):
    notices, reading = read(name, events, stderr=RETRY)

    assert (reading.failure, answer_in(notices)) == (None, TALK)


@pytest.mark.parametrize(
    ("name", "events", "stderr", "reason"),
    [
        ("gemini", [SUCCESS], b"", "result-missing"),
        ("gemini", [delta("Let me look."), {"type": "tool_use"}, SUCCESS], b"", "result-missing"),
        ("gemini", [delta("Half of"), LOOP, SUCCESS], b"", "provider-error"),
        ("gemini", [CANCELLED], b"", "signal"),
        ("gemini", [delta("Past the limit"), CANCELLED], RETRY, "signal"),
        ("opencode", step("Let me look.", "tool-calls"), b"", "result-missing"),
        ("opencode", step(" ", "stop"), b"", "result-missing"),
        ("opencode", step("Half of", "length"), b"", "provider-error"),
        ("opencode", [{"type": "error", "error": {"name": "ProviderAuthError"}}], b"", "auth"),
        ("antigravity", [], b"", "result-missing"),
        ("antigravity", agy(status="SUCCESS", response=""), b"", "result-missing"),
        ("antigravity", agy(status="SUCCESS", response="Half"), b"print timeout", "provider-error"),
        ("antigravity", agy(status="ERROR", error="Individual quota reached"), b"", "rate-limited"),
        ("antigravity", agy(status="ERROR"), b"Please sign in\n", "auth"),
    ],
)
def test_exit_0_is_not_success(name, events, stderr, reason):
    _, reading = read(name, events, stderr=stderr)

    assert reading.failure.reason == reason


def test_geminis_retries_are_not_progress():
    stderr = recording("gemini", "429").with_suffix(".stderr").read_bytes()

    notices, _ = decode("gemini", b"", stderr=stderr)

    assert not any(isinstance(notice, ProgressNotice) for notice in notices)


def test_geminis_deltas_are_shown_as_lines():
    notices, _ = read("gemini", [delta("On"), delta("e\nTw"), delta("o"), SUCCESS])

    assert [notice.text for notice in notices if isinstance(notice, DisplayText)] == ["One", "Two"]


def test_an_endless_answer_is_not_kept(monkeypatch):
    monkeypatch.setattr(streams, "MAX_DRAFT_BYTES", 100)

    notices, reading = read("gemini", [*[delta("ten bytes ")] * 1000, SUCCESS])

    assert len(answer_in(notices)) == 110
    assert reading.failure.reason == "result-invalid"


@pytest.mark.parametrize(
    ("prompt", "output"),
    [(1000, 30), (1000, 42), (600, 30), (600, 42)],
    ids=["cache-inside", "both-inside", "neither-inside", "thinking-inside"],
)
def test_antigravitys_tokens_are_counted_once(prompt, output):
    usage = {"input_tokens": prompt, "output_tokens": output, "total_tokens": 1042}
    usage |= {"cache_read_tokens": 400, "thinking_tokens": 12}

    _, reading = read("antigravity", agy(status="SUCCESS", response="Yes", usage=usage))

    assert (reading.usage.input_tokens, reading.usage.output_tokens) == (600, 42)
    assert (reading.usage.total_tokens, reading.session_id) == (1042, "c1")


def test_antigravitys_prompt_is_one_line_of_json():
    line, rest = BUILT_IN["antigravity"].frame_prompt('a\n"b"').split("\n")

    assert (json.loads(line), rest) == ({"event": "user", "message": {"content": 'a\n"b"'}}, "")
