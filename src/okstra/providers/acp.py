"""The provider for an agent that speaks the Agent Client Protocol.

A worker's stdin is a file, and ACP is a dialogue. So the worker is `backends/acp_bridge.py`, which
starts the agent, talks to it through `acp_client`, and prints the events that are decoded here.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import PurePath

from okstra.contracts.base import Reason
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.mcp_servers import McpServer
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.providers import streams
from okstra.providers.acp_permissions import READING
from okstra.providers.base import (
    AgentOptions,
    DecodedOutcome,
    DisplayText,
    Finished,
    Invocation,
    Notice,
    ProgressNotice,
    SessionGone,
    SessionStarted,
    not_a_command,
)
from okstra.providers.custom import CustomProvider
from okstra.providers.failures import (
    CAUSE_BY_STATUS,
    cause_named_in,
    failure_from_stderr,
    provider_failure,
)
from okstra.providers.settings import CannotStart
from okstra.util.loose_json import Json, count_at, number_at, object_at, text_at
from okstra.util.text import one_line
from okstra.util.version import VERSION

BRIDGE = str(PurePath(__file__).parents[1] / "backends/acp_bridge.py")
TURN_VARIABLE = "OKSTRA_ACP_TURN"
"""It tells the bridge what to ask. That may hold secrets, which any user could read in an argv."""
_AUTH_REQUIRED, _METHOD_NOT_FOUND = -32000, -32601
_UNAVAILABLE = (Reason.AUTH, Reason.RATE_LIMITED, Reason.QUOTA_EXHAUSTED)


class AcpAgent(CustomProvider):
    """A provider whose `command` starts an ACP agent."""

    idle_timeout_seconds = 1800  # Many print nothing while they think.
    streams_events = True
    has_sessions = True
    sessions_need_same_folder = True  # Most agents keep their sessions by folder.
    cumulative_usage = frozenset({"cost"})
    mcp_transports = ("stdio", "http", "sse")
    enforces_access = False
    loads_instructions = True

    def __init__(self, definition: ProviderDefinition) -> None:
        super().__init__(definition)
        self.default_model = definition.model
        self.takes_variant = True

    def invocation(self, job: AgentOptions) -> Invocation:
        if job.access == "shell" and job.sandbox:
            raise CannotStart("okstra cannot confine an ACP agent's commands", self.WITHOUT_SANDBOX)
        command = str(self._command)
        turn = {
            "access": job.access,
            "version": VERSION,
            "mcp_servers": [_server(name, server) for name, server in job.mcp_servers.items()],
            "session_id": job.session_id,
            "model": None if "{model}" in command else job.model,
            "variant": None if "{variant}" in command else job.variant,
            "inputs_folder": job.inputs_folder,
        }
        agent = super().invocation(job)
        # -I and -S keep the project's own Python files and settings out of the bridge.
        argv = [sys.executable, "-I", "-S", BRIDGE, *agent.argv]
        env = agent.env | {TURN_VARIABLE: json.dumps(turn)}
        return Invocation(argv, env, stops_its_own_tree=True)

    def agent_command(self) -> list[str]:
        return super().invocation(AgentOptions()).argv

    def frame_prompt(self, prompt: str) -> str:
        return not_a_command(prompt)

    def decoder(self, model: str | None) -> "AcpDecoder":
        return AcpDecoder()


def _server(name: str, server: McpServer) -> Json:
    def pairs(values: Mapping[str, str]) -> list[Json]:
        return [{"name": key, "value": value} for key, value in values.items()]

    if server.url:
        kind = server.transport
        return {"type": kind, "name": name, "url": server.url, "headers": pairs(server.headers)}
    argv = [server.command, *server.args]
    if server.cwd:  # The protocol has no key for it.
        argv = ["/bin/sh", "-c", 'cd -- "$0" && exec "$@"', server.cwd, *argv]
    return {"name": name, "command": argv[0], "args": argv[1:], "env": pairs(server.env)}


class AcpDecoder(streams.EventDecoder):
    """The decoder of the bridge's events. The answer is the text after the last tool call."""

    def __init__(self) -> None:
        super().__init__()
        self._session_id: str | None = None
        self._tokens = Usage()
        self._cost: float | None = None
        self._tool_uses = 0
        self._display = streams.DisplayBuffer()
        self._agent = self._unknown_method = self._refused_tool = ""
        self._ending: Json = {}

    def feed_stdout(self, data: bytes) -> list[Notice]:
        notices = super().feed_stdout(data)
        # Some agents send the end of their text after their reply, so the answer waits for the end.
        if not data and self._ending.get("type") == "result":
            notices += [*self._display.flush(), self._draft.answer()]
        return notices

    def _decode(self, event: Json) -> Iterator[Notice]:
        kind = text_at(event, "type")
        if kind not in ("text", "working", "usage", "cost"):
            yield from self._display.flush()
        match kind:
            case "session":
                self._agent = text_at(event, "agent")
                yield ProgressNotice()
                # Without an id, a follow-up gets the earlier turns in its prompt.
                if event.get("canContinue") and (session_id := text_at(event, "id")):
                    self._session_id = session_id
                    yield SessionStarted(session_id)
            case "text":
                yield from self._take_text(text_at(event, "text"))
            case "working":
                yield ProgressNotice()
            case "tool" | "tool-end" | "permission":
                yield from self._take_tool(kind, event)
            case "unknown-method":
                self._unknown_method = one_line(text_at(event, "method"), 100)
                yield DisplayText(f"[it asked for {self._unknown_method}, which is not offered]")
            case "cost":
                self._cost = number_at(event, "usd")
            case "usage":
                earlier = Usage() if event.get("isWholeTurn") else self._tokens
                self._tokens = Usage.total(
                    [earlier, _tokens(object_at(event, "usage"), self._agent)]
                )
            case "result" | "error":
                yield from self._take_ending(event)

    def _take_text(self, text: str) -> Iterator[Notice]:
        self._draft.add(text)
        yield ProgressNotice()
        yield from self._display.add(text)

    def _take_tool(self, kind: str, event: Json) -> Iterator[Notice]:
        tool, title = one_line(text_at(event, "kind"), 60), one_line(text_at(event, "title"), 200)
        # The title may hold a command line, so it stays out of the step, which is not redacted.
        yield ProgressNotice(step=f"tool {tool}" if kind == "tool" else None)
        if kind == "tool":
            self._draft = streams.AnswerBuffer()
            self._tool_uses += bool(event.get("isNew"))
            yield DisplayText(f"[{tool}] {title}")
        elif kind == "permission" and not event.get("allowed"):
            self._refused_tool = title or tool
            yield DisplayText(f"[refused by the job's access: {self._refused_tool}]")
        elif event.get("status") == "completed":
            self._reads.succeeded()
        elif event.get("status") == "failed" and tool in READING:
            self._reads.failed(text_at(event, "error"))

    def _take_ending(self, event: Json) -> Iterator[Notice]:
        self._ending = event
        if message := text_at(event, "message"):
            yield DisplayText(f"[{message}]")
        if event.get("kind") == "session" and _cause(event) not in _UNAVAILABLE:
            self._session_id = None
            yield SessionGone()
        yield Finished()

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        usage = Usage.total([self._tokens, Usage(tool_uses=self._tool_uses, cost_usd=self._cost)])
        failure = self._failure(exit_code, now)
        if failure and failure.reason in (Reason.PROVIDER_ERROR, Reason.RESULT_MISSING):
            failure = replace(failure, message=failure.message + self._likely_causes())
        return DecodedOutcome(failure, usage, self._session_id)

    def _likely_causes(self) -> str:
        method, tool = self._unknown_method, self._refused_tool
        asked = f"; it had asked for {method}, which okstra does not offer" if method else ""
        return asked + (f"; the job's access had refused it {tool}" if tool else "")

    def _failure(self, exit_code: int, now: datetime) -> Failure | None:
        ending, message = self._ending, text_at(self._ending, "message")
        if not ending:
            return self._unfinished(exit_code, now)
        match text_at(ending, "kind"):
            case "":
                if (reason := text_at(ending, "stopReason")) != "end_turn":
                    return streams.cut_short(f"stopReason: {reason or 'none'}")
                return self._draft.fault() or self._reads.fault()
            case "launch" | "unsupported":
                return Failure(Reason.DID_NOT_LAUNCH, message, permanent=True)
            case "protocol":
                return Failure(Reason.PROVIDER_ERROR, message)
            case "exit":
                code = ending.get("exitCode")
                code = code if isinstance(code, int) else 0
                failure = failure_from_stderr(code, str(self._stderr), now)
                return failure or Failure(Reason.RESULT_MISSING, message)
        asked = text_at(ending, "method")
        if asked == "session/set_model" and ending.get("code") == _METHOD_NOT_FOUND:
            advice = "put {model} in its command, or name no model"
            return Failure(Reason.MODEL_REJECTED, f"it cannot be told a model by ACP; {advice}")
        return provider_failure(_cause(ending), f"{asked}: {message}" if asked else message, now)


def _cause(error: Json) -> Reason:
    """Classify an error reply. Some agents put the HTTP status in its code."""
    named = cause_named_in(text_at(error, "message")) or CAUSE_BY_STATUS.get(
        count_at(error, "code")
    )
    if named is None and error.get("code") == _AUTH_REQUIRED:
        return Reason.AUTH
    is_about_the_model = error.get("kind") in ("model", "variant")
    return named or (Reason.MODEL_REJECTED if is_about_the_model else Reason.PROVIDER_ERROR)


def _tokens(counts: Json, agent: str) -> Usage:
    """Read a turn's counts. Agents differ on what the input and the output include."""
    given, output = count_at(counts, "inputTokens"), count_at(counts, "outputTokens")
    read, written = count_at(counts, "cachedReadTokens"), count_at(counts, "cachedWriteTokens")
    thought, total = count_at(counts, "thoughtTokens"), count_at(counts, "totalTokens")
    # Only the total tells: what it leaves no room for is a part of another count.
    room = total - given - output if total else read + written + thought
    includes_cache = room < read + written
    includes_thought = room - (0 if includes_cache else read + written) < thought
    includes_thought &= agent != "gemini-cli"  # It leaves its thoughts out of the total as well.
    return Usage.of_tokens(
        uncached=max(0, given - read - written) if includes_cache else given,
        cache_read=read,
        cache_write=written,
        output=output if includes_thought else output + thought,
    )
