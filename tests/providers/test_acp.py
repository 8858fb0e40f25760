"""The ACP client and its decoder, fed by hand. `tests/backends` has real processes."""

import json
import os
from datetime import UTC, datetime

import pytest

from okstra.contracts.config import ProviderDefinition
from okstra.contracts.mcp_servers import McpServer
from okstra.providers.acp import TURN_VARIABLE, AcpAgent, AcpDecoder
from okstra.providers.acp_client import (
    HISTORY_SECONDS,
    MAX_LINE_BYTES,
    REPLY_SECONDS,
    AcpClient,
    AcpTurn,
)
from okstra.providers.base import AgentOptions, AnswerPart, SessionGone, SessionStarted
from okstra.providers.settings import CannotStart

IS_MCP = {"is_mcp_tool_call": True}
OPTIONS = [
    {"optionId": kind, "kind": kind}
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


class Talk:
    """The agent's side of a dialogue with the client."""

    def __init__(self, cwd="/p", access="read", mcp_servers=(), **turn):
        self.now, self.reads_stdin, self.heard = 0, True, []
        turn = AcpTurn("Why?", str(cwd), access, "1", list(mcp_servers), **turn)
        self.client = AcpClient(turn, os.path.realpath, self.now)
        self._listen()

    def _listen(self):
        if self.reads_stdin:
            self.heard += map(json.loads, self.client.outbox.splitlines())
            self.client.sent(len(self.client.outbox), self.now)
        return self

    def send(self, **message):
        for byte in json.dumps(message).encode() + b"\n":
            self.client.feed(bytes([byte]), self.now)
        return self._listen()

    def wait(self, seconds):
        self.now += seconds
        self.client.tick(self.now)
        return self._listen()

    def reply(self, **result):
        return self.send(id=sum("id" in m and "method" in m for m in self.heard), result=result)

    def refuse(self, code, message, **more):
        return self.send(id=self.heard[-1]["id"], error={"code": code, "message": message, **more})

    def greet(self, name="acme", **offers):
        offers = {"loadSession": True, **offers}
        return self.reply(protocolVersion=1, agentCapabilities=offers, agentInfo={"name": name})

    def open(self, name="acme", **session):
        return self.greet(name).reply(sessionId="s", **session)

    def update(self, kind, session="s", /, **fields):
        params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
        return self.send(method="session/update", params=params)

    def say(self, text, session="s", **more):
        return self.update("agent_message_chunk", session, content={"text": text}, **more)

    def finish(self, reason="end_turn", **more):
        return self.reply(stopReason=reason, **more)

    def ask(self, options=OPTIONS, **call):
        params = {"toolCall": {"toolCallId": "1", **call}, "options": options}
        self.send(id="r", method="session/request_permission", params=params)
        return self.heard[-1]["result"]["outcome"].get("optionId")

    def decoded(self):
        decoder = AcpDecoder()
        stream = "".join(f"{json.dumps(event)}\n" for event in self.client.events).encode()
        self.notices = decoder.feed_stdout(stream) + decoder.feed_stdout(b"")
        self.answer = b"".join(n.data for n in self.notices if isinstance(n, AnswerPart)).decode()
        return decoder.reading(0, datetime.now(UTC))


def test_the_answer_is_the_agents_own_text_after_the_last_tool_call():
    talk = Talk().open().say("Let me look.", messageId="a")
    talk.update("tool_call", toolCallId="1", kind="read").say("It is ", messageId="b")
    talk.update("tool_call_update", toolCallId="1", status="completed")
    talk.update("agent_thought_chunk", content={"text": "Hm."}).say("No.", "subagent")
    talk.send(method="auth/status_update").say("42.", messageId="b")
    talk.finish().say("Late.", messageId="c")

    outcome = talk.decoded()

    assert (outcome.failure, talk.answer) == (None, "It is 42.\n\nLate.")
    assert (outcome.session_id, outcome.usage.tool_uses) == ("s", 1)
    assert SessionStarted("s") in talk.notices


def garbage(data):
    return lambda talk: talk.open().client.feed(data, 0)


def unread_prompt(talk):
    talk.greet().reads_stdin = False
    return talk.reply(sessionId="s")


def flood(talk):
    request = {"id": "x" * 100_000, "method": "session/request_permission"}
    unread_prompt(talk).client.feed(f"{json.dumps(request)}\n".encode() * 20, 0)


def babble(talk):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"text": "x" * 2**20}}
    line = json.dumps({"method": "session/update", "params": {"update": update}})
    talk.open().client.feed(f"{line}\n".encode() * 17, 0)


def failed_reads(talk):
    talk.open()
    for call in "12":
        talk.update("tool_call", toolCallId=call, kind="read", status="failed")
    talk.say("Fine.").finish()


FAILURES = {
    "prose": (garbage(b"Welcome!\n"), "provider-error", "not an ACP message: Welcome!"),
    "binary": (garbage(b"\xff\x00\n"), "provider-error", "not an ACP message"),
    "other-json": (garbage(b'{"type": "result"}\n'), "provider-error", "not an ACP message"),
    "deep": (garbage(b"[" * 100_000 + b"\n"), "provider-error", "not an ACP message"),
    "huge": (garbage(b"x" * (MAX_LINE_BYTES + 1)), "provider-error", "over 4 MiB"),
    "stray-reply": (lambda t: t.send(id=7, result={}), "provider-error", "has not made"),
    "silence": (lambda t: t.wait(REPLY_SECONDS), "provider-error", "did not answer initialize"),
    "exit-0": (lambda t: t.open().say("Half").client.end(0), "result-missing", "session/prompt"),
    "exit-3": (lambda t: t.client.end(3), "exit-nonzero", "code 3"),
    "killed": (lambda t: t.open().client.end(-9), "signal", "SIGKILL"),
    "deaf": (lambda t: unread_prompt(t).wait(REPLY_SECONDS), "provider-error", "read its stdin"),
    "blind": (
        lambda t: unread_prompt(t).say("Yes").send(id=3, result={"stopReason": "end_turn"}),
        "provider-error",
        "without reading it",
    ),
    "flood": (flood, "provider-error", "does not read its stdin"),
    "babble": (babble, "provider-error", "its answer is over 16 MiB"),
    "version": (lambda t: t.reply(protocolVersion=2), "did-not-launch", "version 2 of ACP"),
    "no-session": (lambda t: t.greet().reply(sessionId=3), "provider-error", "sessionId"),
    "login": (lambda t: t.greet().refuse(-32000, "No key"), "auth", "No key; log in"),
    "limit": (
        lambda t: t.open().refuse(-32603, "Internal error", data={"details": "Too many requests"}),
        "rate-limited",
        "Too many requests",
    ),
    "cut": (lambda t: t.open().say("Half").finish("max_tokens"), "provider-error", "max_tokens"),
    "refusal": (lambda t: t.open().say("No").finish("refusal"), "provider-error", "refusal"),
    "no-reason": (lambda t: t.open().say("Yes").reply(), "provider-error", "stopReason: none"),
    "narration": (
        lambda t: t.open().say("Let me look.").update("tool_call").finish(),
        "result-missing",
        "empty",
    ),
    "unknown-method": (
        lambda t: t.open().send(id=0, method="terminal/create").finish(),
        "result-missing",
        "asked for terminal/create",
    ),
    "unknown-methods": (
        garbage(b'{"id": 0, "method": "x/y"}\n' * 101),
        "provider-error",
        "keeps asking",
    ),
    "failed-reads": (failed_reads, "result-missing", "all 2 of its reads failed"),
}


@pytest.mark.parametrize(("behave", "reason", "words"), FAILURES.values(), ids=FAILURES)
def test_a_failure_has_its_cause(behave, reason, words):
    behave(talk := Talk())

    failure = talk.decoded().failure

    assert talk.client.is_done
    assert failure.reason == reason
    assert words in failure.message


def test_an_agent_may_go_on_without_a_method_that_it_has_asked_for():
    talk = Talk().open().send(id="r", method="_acme/hello")

    assert talk.heard[-1]["error"]["code"] == -32601
    assert talk.say("Yes").finish().decoded().failure is None


def test_a_prompt_may_take_any_time():
    assert not Talk().open().wait(100 * REPLY_SECONDS).client.is_done


@pytest.mark.parametrize(
    ("call", "least_access"),
    [
        ({"kind": "read", "locations": [{"path": "src/a.py"}]}, "read"),
        ({"kind": "search"}, "read"),
        ({"title": "mcp__docs__find"}, "read"),
        ({"title": "find (docs MCP Server)", "kind": "other"}, "read"),
        ({"kind": "execute", "rawInput": {"server": "docs"}, "_meta": IS_MCP}, "read"),
        ({"kind": "execute", "rawInput": {"server": "docs"}}, "shell"),
        ({"kind": "edit", "content": [{"type": "diff", "path": "a.py"}]}, "write"),
        ({"kind": "delete", "locations": [{"path": "a.py"}]}, "write"),
        ({"kind": "read", "locations": [{"path": "../secret"}]}, "shell"),
        ({"kind": "read", "rawInput": {"file_path": "~/.ssh/id"}}, "shell"),
        ({"kind": "edit", "locations": [{"path": "a.py"}, {"path": "link/a.py"}]}, "shell"),
        ({"kind": "edit", "locations": [{"path": ".git/hooks/pre-commit"}]}, "shell"),
        ({"kind": "edit", "locations": [{"path": "a\0b"}]}, "shell"),
        ({"kind": "execute", "title": "docs/build.sh"}, "shell"),
        ({"kind": "fetch"}, "shell"),
        ({"kind": "switch_mode"}, "shell"),
        ({"title": "mcp__mail__send"}, "shell"),
    ],
)
def test_access_answers_a_request_for_permission(tmp_path, call, least_access):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    levels = ["read", "write", "shell"]

    chosen = [Talk(tmp_path, access, [{"name": "docs"}]).open().ask(**call) for access in levels]

    refusals = levels.index(least_access)
    assert chosen == ["reject_once"] * refusals + ["allow_once"] * (3 - refusals)


@pytest.mark.parametrize(
    ("kind", "path", "chosen"),
    [
        ("read", "/inputs/1/a.md", "allow_once"),
        ("edit", "/inputs/1/a.md", "reject_once"),
        ("read", "/inputs/../secret", "reject_once"),
        ("read", "../inputs/1/a.md", "reject_once"),
    ],
)
def test_the_folder_of_inputs_may_only_be_read(kind, path, chosen):
    talk = Talk("/p/q", "write", inputs_folder="/inputs").open()

    assert talk.ask(kind=kind, locations=[{"path": path}]) == chosen


def test_a_request_is_judged_with_what_the_agent_has_said_before_and_never_for_always():
    talk = Talk(access="write").open().update("tool_call", toolCallId="1", kind="edit")

    assert talk.ask() == "allow_once"
    assert talk.ask(options=OPTIONS[:1]) is None


def test_the_mode_the_model_and_the_variant_are_set_before_the_prompt():
    modes = {"currentModeId": "yolo", "availableModes": [{"id": "yolo"}, {"id": "default"}]}
    options = [{"id": "effort", "category": "thought_level"}]

    talk = Talk(model="m", variant="high").open(modes=modes, configOptions=options)
    talk.reply().reply().reply()

    assert [(m["method"], *m["params"].values()) for m in talk.heard[2:]] == [
        ("session/set_mode", "default", "s"),
        ("session/set_model", "m", "s"),
        ("session/set_config_option", "effort", "high", "s"),
        ("session/prompt", [{"type": "text", "text": "Why?"}], "s"),
    ]


@pytest.mark.parametrize(
    ("turn", "behave", "reason"),
    [
        ({"model": "m"}, lambda t: t.open().refuse(-32601, "Method not found"), "model-rejected"),
        ({"variant": "high"}, Talk.open, "did-not-launch"),
        ({"mcp_servers": [{"name": "docs", "type": "sse"}]}, Talk.greet, "did-not-launch"),
    ],
)
def test_what_an_agent_cannot_take_is_never_dropped(turn, behave, reason):
    behave(talk := Talk(**turn))

    assert talk.decoded().failure.reason == reason
    assert "session/prompt" not in [message["method"] for message in talk.heard]


def test_a_loaded_sessions_history_is_no_part_of_the_answer():
    talk = Talk(session_id="s").greet().say("Before the reply.").reply()
    talk.wait(HISTORY_SECONDS / 2).say("After it.").wait(HISTORY_SECONDS / 2).say("Later still.")
    talk.wait(HISTORY_SECONDS).say("New.").finish()

    assert (talk.decoded().failure, talk.answer) == (None, "New.")
    assert talk.heard[1]["method"] == "session/load"


@pytest.mark.parametrize(
    ("behave", "is_gone"),
    [
        (lambda t: t.greet().refuse(-32002, "Not found"), True),
        (lambda t: t.greet().client.end(1), True),
        (lambda t: t.greet(loadSession=False), True),
        (lambda t: t.greet().refuse(-32000, "Authentication required"), False),
    ],
)
def test_a_session_that_cannot_be_loaded_is_gone(behave, is_gone):
    behave(talk := Talk(session_id="s"))

    assert talk.decoded().failure
    assert (SessionGone() in talk.notices) == is_gone


def test_an_agent_that_cannot_load_sessions_has_none_to_continue():
    talk = Talk().greet(loadSession=False).reply(sessionId="s").say("Yes").finish()

    assert talk.decoded().session_id is None


@pytest.mark.parametrize(
    ("agent", "counts", "expected"),
    [
        ("gemini-cli", (2200, 60, 900, 0, 24, 2260), (1300, 900, 84, 2284)),
        ("OpenCode", (700, 30, 500, 0, 12, 1242), (700, 500, 42, 1242)),
        ("claude-agent-acp", (200, 40, 800, 100, 0, 1140), (200, 800, 40, 1140)),
        ("codex-acp", (100, 20, 400, 50, 5, 570), (100, 400, 20, 570)),
    ],
)
def test_tokens_mean_the_same_for_every_agent(agent, counts, expected):
    names = ("input", "output", "cachedRead", "cachedWrite", "thought", "total")
    usage = {f"{name}Tokens": count for name, count in zip(names, counts, strict=True)}
    talk = Talk().open(agent).update("usage_update", cost={"amount": 0.5, "currency": "USD"})

    found = talk.finish(usage=usage).decoded().usage

    assert (found.input_tokens, found.cache_read_tokens, found.output_tokens) == expected[:3]
    assert (found.total_tokens, found.cost_usd) == (expected[3], 0.5)


def test_counts_by_request_are_summed_and_none_are_unknown():
    counted = {"usage": {"inputTokens": 7, "outputTokens": 3}}
    talk = Talk().open().say("", _meta=counted).say("Yes", _meta=counted).finish()

    assert talk.decoded().usage.total_tokens == 20
    assert Talk().open().say("Yes").finish().decoded().usage.total_tokens is None


def test_servers_and_their_secrets_stay_off_the_command_line():
    provider = AcpAgent(ProviderDefinition(protocol="acp", command=["x", "-m", "{model}"]))
    servers = {
        "a": McpServer(command="serve", env={"KEY": "secret"}),
        "b": McpServer(url="http://127.0.0.1:1", headers={"Key": "secret"}),
    }

    invocation = provider.invocation(AgentOptions(model="m", mcp_servers=servers))

    turn = json.loads(invocation.env[TURN_VARIABLE])
    assert (invocation.argv[4:], turn["model"]) == (["x", "-m", "m"], None)
    assert turn["mcp_servers"] == [
        {"name": "a", "command": "serve", "args": [], "env": [{"name": "KEY", "value": "secret"}]},
        {
            "type": "http",
            "name": "b",
            "url": "http://127.0.0.1:1",
            "headers": [{"name": "Key", "value": "secret"}],
        },
    ]
    with pytest.raises(CannotStart, match='"sandbox": false'):
        provider.invocation(AgentOptions(access="shell"))
