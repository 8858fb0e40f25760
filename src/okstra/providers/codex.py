"""The Codex CLI, in `exec` mode."""

import json
from collections.abc import Iterator
from datetime import datetime

from okstra.contracts.base import Reason
from okstra.contracts.jobs import Access
from okstra.contracts.rows import Usage
from okstra.providers import streams
from okstra.providers.base import (
    Concluded,
    Hopeless,
    Invocation,
    Notice,
    Progress,
    Provider,
    Reading,
    Said,
)
from okstra.providers.failures import cause_named_in, provider_failure
from okstra.rules.loose_json import Json, count_at, object_at, objects_at, text_at
from okstra.rules.retry import Failure
from okstra.rules.text import one_line

_SANDBOX: dict[Access, str] = {"read": "read-only", "write": "workspace-write"}
_TOOL_ITEMS = frozenset({"command_execution", "file_change", "mcp_tool_call", "web_search"})


class Codex(Provider):
    family = "openai"
    login_check = ("codex", "login", "status")
    key_variable = "CODEX_API_KEY"
    idle_timeout_seconds = 1800  # It prints nothing while it thinks or writes.
    streams_events = True
    takes_variant = True

    def invocation(
        self, *, model: str | None, access: Access, cwd: str, variant: str | None = None
    ) -> Invocation:
        argv = ["codex", "exec", "--json", "--skip-git-repo-check", "--sandbox", _SANDBOX[access]]
        # Without --ignore-rules, a command that was once allowed writes even in read-only mode.
        argv += ["-c", "approval_policy=never", "--ignore-rules"]
        # A trusted folder's own config can start MCP commands.
        folder = json.dumps(cwd, ensure_ascii=False)
        argv += ["-c", f'projects={{{folder}={{trust_level="untrusted"}}}}']
        argv += ["-c", f'model_reasoning_effort="{variant}"'] if variant else []
        return Invocation([*argv, "-m", model, "-"] if model else [*argv, "-"])

    def decoder(self, model: str | None) -> "CodexDecoder":
        return CodexDecoder(model)


class CodexDecoder(streams.EventDecoder):
    def __init__(self, model: str | None) -> None:
        super().__init__()
        self._model = model
        self._thread_id: str | None = None
        self._open_tools: set[str] = set()
        self._tool_uses = 0
        self._last_message = ""
        self._last_error = ""
        self._turn_started = False
        self._turn_end: Json | None = None

    def _decode(self, event: Json) -> Iterator[Notice]:
        match text_at(event, "type"):
            case "thread.started":
                self._thread_id = streams.session_id_at(event, "thread_id")
            case "turn.started":
                self._turn_started = True
            case "item.started" | "item.updated" | "item.completed" as stage:
                yield from self._item(object_at(event, "item"), done=stage == "item.completed")
            case "error":  # Also reports a reconnect in a turn that goes on to succeed.
                self._last_error = text_at(event, "message")
                yield Said(f"[{self._last_error}]")
                if cause_named_in(self._last_error) is Reason.AUTH:
                    yield Hopeless()
            case "turn.completed" | "turn.failed" as end if self._turn_end is None:
                self._turn_end = event
                if end == "turn.completed":
                    yield streams.answer(self._last_message)
                yield Concluded()

    def _item(self, item: Json, *, done: bool) -> Iterator[Notice]:
        kind, item_id = text_at(item, "type"), text_at(item, "id")
        if kind == "error":
            yield Said(f"[{text_at(item, 'message')}]")
            return
        self._last_error = ""
        yield Progress()
        if kind == "agent_message" and done:
            self._last_message = text_at(item, "text")
            yield Said(self._last_message)
        elif kind in _TOOL_ITEMS and item_id not in self._open_tools:
            self._tool_uses += 1
            self._open_tools.add(item_id)
            changed = " ".join(text_at(change, "path") for change in objects_at(item, "changes"))
            yield Progress(step=f"tool {kind}")
            yield Said(f"[{kind}] {one_line(text_at(item, 'command') or changed, 200)}")
        if done:
            self._open_tools.discard(item_id)

    def reading(self, exit_code: int, now: datetime) -> Reading:
        usage = _tokens(object_at(self._turn_end or {}, "usage"))
        usage.tool_uses = self._tool_uses
        return Reading(self._failure(exit_code, now), usage, self._thread_id)

    def _failure(self, exit_code: int, now: datetime) -> Failure | None:
        if self._turn_end and self._turn_end["type"] == "turn.completed":
            return None
        text = text_at(object_at(self._turn_end or {}, "error"), "message") or self._last_error
        reason = cause_named_in(text)
        if self._turn_end and not reason and self._names_only_the_model(text):
            reason = Reason.MODEL_REJECTED
        if self._turn_end or reason is Reason.AUTH or (text and exit_code == 1):
            return provider_failure(reason or Reason.PROVIDER_ERROR, text or "codex failed", now)
        if self._turn_started and exit_code == 1 and not str(self._stderr).strip():
            # How it answers SIGTERM and SIGINT: exit 1, and no final event.
            return Failure(Reason.SIGNAL, "codex was interrupted before it had answered")
        return self._unfinished(exit_code, now)

    def _names_only_the_model(self, text: str) -> bool:
        """For an unknown model codex prints the server's text, with no status or code."""
        other_trouble = ("status 5", "stream disconnected", "capacity", "context")
        words = text.replace("`", " ").replace("'", " ").split()
        return self._model in words and not any(sign in text for sign in other_trouble)


def _tokens(usage: Json) -> Usage:
    if not usage:
        return Usage()
    read = count_at(usage, "cached_input_tokens")
    written = count_at(usage, "cache_write_input_tokens")
    return Usage.of_tokens(
        uncached=max(0, count_at(usage, "input_tokens") - read - written),  # It includes both.
        cache_read=read,
        cache_write=written,
        output=count_at(usage, "output_tokens"),
    )
