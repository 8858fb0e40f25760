"""Whatever an ACP agent sends, its turn ends with an answer or with a failure in words."""

import json

from hypothesis import given

from okstra.providers.acp import AcpDecoder
from okstra.providers.acp_client import AcpClient, AcpTurn
from tests.fuzz.mutation import as_json_lines, garbled, json_lines, mutated
from tests.fuzz.properties import fuzzing, survives_storage
from tests.fuzz.test_streams import NOW


def update(kind, /, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    return {"method": "session/update", "params": params}


TOOL = {"toolCallId": "t", "title": "Read", "kind": "read", "locations": [{"path": "/code/a"}]}
ASKING = {"toolCall": TOOL, "options": [{"optionId": "y", "kind": "allow_once"}]}
TEXT = {"type": "text", "text": "Yes."}
DIALOGUE = [
    {"id": 1, "result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}},
    {"id": 2, "result": {"sessionId": "s", "modes": {"availableModes": [{"id": "other"}]}}},
    update("tool_call", **TOOL, rawInput={"file_path": "a"}),
    {"id": "p", "method": "session/request_permission", "params": ASKING},
    {"id": 9, "method": "fs/read_text_file"},
    update("tool_call_update", toolCallId="t", status="failed", content=[{"content": TEXT}]),
    update("usage_update", cost={"amount": 0.5, "currency": "USD"}),
    update("agent_message_chunk", content=TEXT, messageId="m"),
    {"id": 3, "result": {"stopReason": "end_turn", "usage": {"inputTokens": 5, "outputTokens": 2}}},
]
REFUSAL = [*DIALOGUE[:2], {"id": 3, "error": {"code": -32000, "message": "No", "data": {"a": 1}}}]


def reading_of(stdout):
    client = AcpClient(AcpTurn("Why?", "/code", "read", "1", []), str, 0)
    for line in stdout.encode().splitlines(keepends=True):
        assert all("jsonrpc" in message for message in json_lines(client.outbox.decode()))
        client.sent(len(client.outbox), 0)
        client.feed(line, 0)
    client.end(0)
    assert client.is_done
    decoder = AcpDecoder()
    decoder.feed_stdout("".join(f"{json.dumps(event)}\n" for event in client.events).encode())
    decoder.feed_stdout(b"")
    return client, decoder.reading(0, NOW)


def test_the_sample_is_sound():
    client, reading = reading_of(as_json_lines(DIALOGUE))

    assert (client.has_answer, reading.failure, reading.usage.cost_usd) == (True, None, 0.5)


@fuzzing
@given(mutated(DIALOGUE, REFUSAL).map(as_json_lines) | garbled(as_json_lines(DIALOGUE)))
def test_a_damaged_dialogue(stdout):
    client, reading = reading_of(stdout)

    assert client.has_answer or reading.failure
    assert survives_storage(reading.usage)
    assert f"{reading.session_id}{reading.failure and reading.failure.message}".encode()
