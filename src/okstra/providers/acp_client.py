"""The client side of the Agent Client Protocol (version 1), for one prompt to one agent.

It is a state machine with no I/O: it takes the agent's bytes and the time, and it yields bytes for
the agent and events for `acp.AcpDecoder`. It runs in the bridge, so it imports no other library.

Each event is an object whose `type` is `session`, `text`, `working`, `tool`, `tool-end`,
`permission`, `unknown-method`, `usage`, `cost`, `result` or `error`.
"""

import json
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from okstra.providers.acp_permissions import ToolCall, choose_option, is_allowed, mode_for
from okstra.util.loose_json import Json, number_at, object_at, objects_at, parse_object, text_at

PROTOCOL_VERSION = 1
MAX_LINE_BYTES = 4 * 2**20
REPLY_SECONDS = 90
"""How long an agent may take over a request other than the prompt, or leave its input unread."""
HISTORY_SECONDS = 0.5
"""The silence that ends a loaded session's history, which some agents replay after their reply."""

MAX_ANSWER_CHARACTERS = 16 * 2**20
_MAX_UNREAD_BYTES = 2**20
_MAX_UNKNOWN_REQUESTS = 100
_MAX_OPEN_TOOLS = 1000
_TEXT_CHARACTERS = 2**16
_SHOWN_CHARACTERS = 1000
_METHOD_NOT_FOUND = -32601
_COUNTS = ("input", "output", "thought", "cachedRead", "cachedWrite", "total")
_CONTINUING = ("session/load", "session/resume")


class AcpTurn(NamedTuple):
    """What to ask of the agent."""

    prompt: str
    cwd: str
    access: str
    version: str
    """okstra's version, which the agent is told."""
    mcp_servers: list[Json]
    """The job's servers, as the protocol describes them."""
    session_id: str | None = None
    model: str | None = None
    variant: str | None = None
    inputs_folder: str = ""
    """A folder of other jobs' results, which the agent may read too."""


class _Request(NamedTuple):
    method: str
    params: Json
    fault: str = "rpc"
    """The `kind` of the error event, should the agent refuse it."""


class AcpClient:
    """One turn of a session. After any call, send `outbox` to the agent and print `events`."""

    def __init__(self, turn: AcpTurn, resolve: Callable[[str], str], now: float) -> None:
        """`resolve` follows the links in an absolute path."""
        self._turn, self._resolve, self._now = turn, resolve, now
        self.outbox = bytearray()
        self.events: list[Json] = []
        self.has_answer = self.has_failed = False
        self._line = bytearray()
        self._queue: deque[_Request] = deque()
        self._awaited: _Request | None = None
        self._last_id = self._unknown_requests = self._answer_characters = 0
        self._reply_by = self._read_by = self._history_until = math.inf
        self._unread_limit = self._unsent_of_request = 0
        self._session_id = turn.session_id or ""
        self._can_continue = self._is_prompted = self._is_cancelled = False
        self._agent_name = ""
        self._message_id: object = None
        self._tools: dict[str, ToolCall] = {}
        capabilities = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        hello = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": capabilities,
            "clientInfo": {"name": "okstra", "version": turn.version},
        }
        self._ask(_Request("initialize", hello))

    @property
    def is_done(self) -> bool:
        return self.has_answer or self.has_failed

    @property
    def deadline(self) -> float:
        """When to call `tick`, if nothing else happens."""
        return min(self._reply_by, self._read_by, self._history_until)

    def tick(self, now: float) -> None:
        self._now = now
        if now >= self._history_until:
            self._history_until = math.inf
            self._ask_next()
        elif now >= self._read_by:
            self._fail("protocol", f"it has not read its stdin for {REPLY_SECONDS} s")
        elif now >= self._reply_by and self._awaited:
            waited = f"{self._awaited.method} within {REPLY_SECONDS} s"
            self._fail("protocol", f"it did not answer {waited}; does its command speak ACP?")

    def sent(self, count: int, now: float) -> None:
        """Note that the agent's stdin has taken the first `count` bytes of `outbox`."""
        del self.outbox[:count]
        self._unsent_of_request -= count
        self._read_by = now + REPLY_SECONDS if self.outbox else math.inf

    def feed(self, data: bytes, now: float) -> None:
        """Take the next bytes of the agent's stdout."""
        self._now = now
        for position, piece in enumerate(data.split(b"\n")):
            if position:
                line, self._line = bytes(self._line), bytearray()
                self._take_line(line)
            if self.has_failed:
                return
            self._line += piece
            if len(self._line) > MAX_LINE_BYTES:
                self._line.clear()
                self._fail("protocol", f"it sent a line of over {MAX_LINE_BYTES // 2**20} MiB")

    def end(self, exit_code: int | None) -> None:
        """Note that the agent has exited. With no code, it has only closed its stdout."""
        if not self._is_cancelled:
            self.feed(b"\n", self._now)
            step = self._awaited.method if self._awaited else "session/prompt"
            kind = "session" if step in _CONTINUING else "exit"
            self._fail(kind, f"it ended before it answered {step}", exitCode=exit_code)

    def cancel(self) -> bool:
        """Ask the agent to stop. Return whether it has a prompt, whose reply is worth a wait."""
        self._is_cancelled = True
        if is_at_work := self._is_prompted and not self.is_done:
            self._send({"method": "session/cancel", "params": {"sessionId": self._session_id}})
        return is_at_work

    def _send(self, message: Json) -> None:
        self.outbox += json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        self._read_by = min(self._read_by, self._now + REPLY_SECONDS)

    def _ask(self, request: _Request) -> None:
        self._last_id, self._awaited = self._last_id + 1, request
        self._is_prompted = request.method == "session/prompt"
        self._reply_by = math.inf if self._is_prompted else self._now + REPLY_SECONDS
        self._send({"id": self._last_id, "method": request.method, "params": request.params})
        self._unsent_of_request = len(self.outbox)
        self._unread_limit = len(self.outbox) + _MAX_UNREAD_BYTES

    def _ask_next(self) -> None:
        if not self.is_done:
            self._ask(self._queue.popleft())

    def _emit(self, kind: str, /, **fields: object) -> None:
        self.events.append({"type": kind, **fields})

    def _fail(self, kind: str, message: str, **fields: object) -> None:
        """End the turn. Whatever goes wrong after the answer, or after a cancel, is no news."""
        if not (self.is_done or self._is_cancelled):
            self._emit("error", kind=kind, message=message, **fields)
        self.has_failed = True
        self._reply_by = self._read_by = self._history_until = math.inf

    def _take_line(self, line: bytes) -> None:
        if not line.strip():
            return
        message = _parse(line)
        if method := text_at(message, "method"):
            params = object_at(message, "params")
            if "id" in message:
                self._take_request(message["id"], method, params)
            elif method == "session/update":
                self._take_update(params)
        elif "id" in message and message.keys() & {"result", "error"}:
            self._take_reply(message)
        else:
            shown = line[:_SHOWN_CHARACTERS].decode(errors="replace")
            self._fail("protocol", f"it sent a line that is not an ACP message: {shown}")

    def _take_reply(self, message: Json) -> None:
        request, error = self._awaited, message.get("error")
        # An agent that cannot parse a request does not know its id, and answers with null.
        if request is None or not (message["id"] == self._last_id or message["id"] is None):
            self._fail("protocol", "it answered a request that okstra has not made")
            return
        self._awaited, self._reply_by = None, math.inf
        result = object_at(message, "result")
        if error is not None:
            code = object_at(message, "error").get("code")
            code = code if isinstance(code, int) else None
            self._fail(request.fault, _error_text(error), code=code, method=request.method)
        elif self._unsent_of_request > 1:
            self._fail("protocol", f"it answered {request.method} without reading it")
        elif request.method == "initialize":
            self._open_session(result)
        elif request.method in ("session/new", *_CONTINUING):
            self._prepare_prompt(request.method, result)
        elif request.method == "session/prompt":
            self._take_result(result)
        else:
            self._ask_next()

    def _open_session(self, agent: Json) -> None:
        turn, offers = self._turn, object_at(agent, "agentCapabilities")
        if (version := agent.get("protocolVersion")) != PROTOCOL_VERSION:
            found = f"version {_shown(version)} of ACP"
            self._fail("unsupported", f"it speaks {found}, and okstra speaks {PROTOCOL_VERSION}")
            return
        for server in turn.mcp_servers:
            if (kind := server.get("type")) and not object_at(offers, "mcpCapabilities").get(kind):
                self._fail("unsupported", f'it cannot reach "{server["name"]}", an {kind} server')
                return
        self._agent_name = text_at(object_at(agent, "agentInfo"), "name")[:_SHOWN_CHARACTERS]
        can_load = offers.get("loadSession") is True
        can_resume = object_at(offers, "sessionCapabilities").get("resume") not in (None, False)
        self._can_continue = can_load or can_resume
        place = {"cwd": turn.cwd, "mcpServers": turn.mcp_servers}
        if not turn.session_id:
            self._ask(_Request("session/new", place))
        elif self._can_continue:
            # A resume would spare the history, but some agents offer it and then do not have it.
            method = "session/load" if can_load else "session/resume"
            self._ask(_Request(method, {"sessionId": turn.session_id, **place}, "session"))
        else:
            self._fail("session", "it cannot load a session")

    def _prepare_prompt(self, method: str, session: Json) -> None:
        self._session_id = self._session_id or text_at(session, "sessionId")
        if not 0 < len(self._session_id) <= _SHOWN_CHARACTERS:
            self._fail("protocol", "its answer to session/new has no usable sessionId")
            return
        self._emit(
            "session", id=self._session_id, agent=self._agent_name, canContinue=self._can_continue
        )
        prompt = _Request(
            "session/prompt", {"prompt": [{"type": "text", "text": self._turn.prompt}]}
        )
        for request in (*self._choices(session), prompt):
            request.params["sessionId"] = self._session_id
            self._queue.append(request)
        if method == "session/load":
            self._history_until = self._now + HISTORY_SECONDS
        else:
            self._ask_next()

    def _choices(self, session: Json) -> Iterator[_Request]:
        """Yield the requests that set the mode, the model and the variant."""
        turn, modes = self._turn, object_at(session, "modes")
        offered = [text_at(mode, "id") for mode in objects_at(modes, "availableModes")]
        if (mode := mode_for(turn.access, offered)) and mode != modes.get("currentModeId"):
            yield _Request("session/set_mode", {"modeId": mode})
        options = {text_at(one, "category"): one for one in objects_at(session, "configOptions")}
        for category, value, fault in (
            ("model", turn.model, "model"),
            ("thought_level", turn.variant, "variant"),
        ):
            if value and (option := options.get(category)):
                if option.get("currentValue") != value:
                    choice = {"configId": text_at(option, "id"), "value": value}
                    yield _Request("session/set_config_option", choice, fault)
            elif value and category == "model":
                yield _Request("session/set_model", {"modelId": value}, fault)
            elif value:
                self._fail("unsupported", "it offers no variants; put {variant} in its command")

    def _take_result(self, result: Json) -> None:
        usage = _counts(object_at(result, "usage"))
        reason = text_at(result, "stopReason")[:_SHOWN_CHARACTERS]
        if usage:
            self._emit("usage", usage=usage, isWholeTurn=True)
        # A turn that okstra has cancelled has no result, since the cancel is the cause of its end.
        if reason == "end_turn" or not self._is_cancelled:
            self._emit("result", stopReason=reason)
        self.has_answer = True

    def _take_request(self, request_id: object, method: str, params: Json) -> None:
        if method == "session/request_permission":
            self._send({"id": request_id, "result": {"outcome": self._decide(params)}})
        else:
            # The protocol lets an agent try an extension, and go on without it.
            error = {"code": _METHOD_NOT_FOUND, "message": "Method not found"}
            self._send({"id": request_id, "error": error})
            self._emit("unknown-method", method=method[:_SHOWN_CHARACTERS])
            self._unknown_requests += 1
        if self._unknown_requests > _MAX_UNKNOWN_REQUESTS:
            self._fail("protocol", "it keeps asking for methods that okstra does not offer")
        elif len(self.outbox) > self._unread_limit:
            self._fail("protocol", "it keeps sending requests, and does not read its stdin")

    def _decide(self, params: Json) -> Json:
        turn, tool = self._turn, self._note_tool(object_at(params, "toolCall"))
        servers = [server["name"] for server in turn.mcp_servers]
        allows = is_allowed(tool, turn.access, turn.cwd, servers, self._resolve)
        if turn.inputs_folder and all(path.startswith("/") for path in tool.paths):
            allows |= is_allowed(tool, "read", turn.inputs_folder, (), self._resolve)
        option = choose_option(objects_at(params, "options"), allows=allows, access=turn.access)
        if self._is_cancelled:
            option = None
        self._emit("permission", title=tool.title, kind=tool.kind, allowed=allows and bool(option))
        return {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}

    def _take_update(self, params: Json) -> None:
        update = object_at(params, "update")
        kind = text_at(update, "sessionUpdate")
        if not self._is_prompted:
            if self._history_until < math.inf:
                # History that never ends must not put off the prompt for ever.
                self._reply_by = min(self._reply_by, self._now + REPLY_SECONDS)
                self._history_until = min(self._now + HISTORY_SECONDS, self._reply_by)
        elif params.get("sessionId", self._session_id) != self._session_id:
            self._emit("working")  # A subagent is at work, and its words are not the answer.
        elif kind == "agent_message_chunk":
            self._take_text(update)
        elif kind in ("agent_thought_chunk", "plan"):
            self._emit("working")
        elif kind in ("tool_call", "tool_call_update"):
            self._take_tool_update(update)
        elif (
            kind == "usage_update" and (cost := object_at(update, "cost")).get("currency") == "USD"
        ):
            self._emit("cost", usd=number_at(cost, "amount"))

    def _take_text(self, update: Json) -> None:
        text, message_id = text_at(object_at(update, "content"), "text"), update.get("messageId")
        if text and message_id:
            is_next_message = self._message_id not in (None, message_id)
            text, self._message_id = "\n\n" * is_next_message + text, message_id
        for start in range(0, len(text), _TEXT_CHARACTERS):
            self._emit("text", text=text[start : start + _TEXT_CHARACTERS])
        self._answer_characters += len(text)
        if self._answer_characters > MAX_ANSWER_CHARACTERS:
            self._fail("protocol", f"its answer is over {MAX_ANSWER_CHARACTERS // 2**20} MiB")
        # Qwen Code counts each request here, and gives no total in its reply.
        if usage := _counts(object_at(object_at(update, "_meta"), "usage")):
            self._emit("usage", usage=usage)

    def _take_tool_update(self, update: Json) -> None:
        tool, status = self._note_tool(update), text_at(update, "status")
        if status in ("completed", "failed"):
            texts = (
                text_at(object_at(one, "content"), "text") for one in objects_at(update, "content")
            )
            error = (
                next(filter(None, texts), "")[:_SHOWN_CHARACTERS] if status == "failed" else None
            )
            self._emit("tool-end", title=tool.title, kind=tool.kind, status=status, error=error)
        else:
            self._emit("working")

    def _note_tool(self, update: Json) -> ToolCall:
        """Merge what a message says about a tool call with what the earlier ones have said."""
        call_id = text_at(update, "toolCallId")[:_SHOWN_CHARACTERS]
        earlier = self._tools.pop(call_id, None)
        self._tools[call_id] = tool = (earlier or ToolCall()).updated(update)
        if len(self._tools) > _MAX_OPEN_TOOLS:
            del self._tools[next(iter(self._tools))]
        if earlier is None or update.get("sessionUpdate") == "tool_call":
            self._emit("tool", title=tool.title, kind=tool.kind, isNew=earlier is None)
            self._message_id, self._answer_characters = None, 0
        return tool


def _parse(line: bytes) -> Json:
    message = parse_object(line.decode(errors="replace")) or {}
    return message if isinstance(message.get("id"), str | int | None) else {}


def _counts(usage: Json) -> Json:
    names = (f"{count}Tokens" for count in _COUNTS)
    return {name: usage[name] for name in names if number_at(usage, name) is not None}


def _error_text(error: object) -> str:
    """Return an error's message and its data, where agents put the cause of an "Internal error"."""
    if not isinstance(error, dict):
        return _shown(error)
    message, data = text_at(error, "message")[:_SHOWN_CHARACTERS], error.get("data")
    details = _shown(object_at(error, "data").get("details", data)) if data else ""
    return f"{message}: {details}" if details not in message else message


def _shown(value: object) -> str:
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "a value that is nested too deeply"
    return text[:_SHOWN_CHARACTERS]
