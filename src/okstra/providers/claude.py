"""Claude Code, in print mode."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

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
    not_a_command,
)
from okstra.providers.failures import cause_named_in, provider_failure
from okstra.rules.loose_json import Json, count_at, number_at, object_at, objects_at, text_at
from okstra.rules.retry import Failure

_STREAM = ["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]
# Plain `-p` would run a cloned repository's hooks, `apiKeyHelper` and MCP servers unasked.
_DISTRUST = ["--setting-sources", "user", "--strict-mcp-config", "--safe-mode"]
_ACCESS: dict[Access, list[str]] = {
    "read": ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob"],
    "write": ["--permission-mode", "acceptEdits", "--tools", "Read,Grep,Glob,Edit,Write"],
}
_CAUSES = {
    "authentication_failed": Reason.AUTH,
    "rate_limit": Reason.RATE_LIMITED,
    "model_not_found": Reason.MODEL_REJECTED,
}
_CAUSE_BY_STATUS = {401: Reason.AUTH, 429: Reason.RATE_LIMITED}
_TOKEN_KEYS = {
    "uncached": ("inputTokens", "input_tokens"),
    "cache_read": ("cacheReadInputTokens", "cache_read_input_tokens"),
    "cache_write": ("cacheCreationInputTokens", "cache_creation_input_tokens"),
    "output": ("outputTokens", "output_tokens"),
}


class Claude(Provider):
    family = "anthropic"
    login_check = ("claude", "auth", "status")
    reports_cost = True
    streams_events = True
    takes_variant = True

    def invocation(
        self, *, model: str | None, access: Access, cwd: str, variant: str | None = None
    ) -> Invocation:
        argv = ["claude", *_STREAM, *_ACCESS[access], *_DISTRUST]
        argv += ["--effort", variant] if variant else []
        # Otherwise `@path` in a prompt sends that file to the model, from anywhere on the disk.
        env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
        return Invocation([*argv, "--model", model] if model else argv, env)

    def frame_prompt(self, prompt: str) -> str:
        return not_a_command(prompt)

    def decoder(self, model: str | None) -> "ClaudeDecoder":
        return ClaudeDecoder()


class ClaudeDecoder(streams.EventDecoder):
    def __init__(self) -> None:
        super().__init__()
        self._session_id: str | None = None
        self._tool_uses = 0
        self._last_text = ""
        self._cause = ""
        self._refusal: tuple[Reason, str] | None = None
        self._resets_at: datetime | None = None
        self._result: Json | None = None

    def _decode(self, event: Json) -> Iterator[Notice]:
        self._session_id = streams.session_id_at(event, "session_id") or self._session_id
        match text_at(event, "type"), text_at(event, "subtype"):
            case "system", "api_retry":
                yield from self._retry_notice(event)
            case ("system", "thinking_tokens") | ("tool_progress" | "thinking_tokens" | "user", _):
                yield Progress()
            case "stream_event", _ if text_at(object_at(event, "event"), "type") != "ping":
                yield Progress()
            case "assistant", _:
                yield from self._assistant(event)
            case "rate_limit_event", _:
                info = object_at(event, "rate_limit_info")
                if info.get("status") == "rejected" and 0 < count_at(info, "resetsAt") < 2**35:
                    self._resets_at = datetime.fromtimestamp(count_at(info, "resetsAt"), UTC)
            case "result", _ if self._result is None:
                yield from self._conclude(event)

    def _conclude(self, result: Json) -> Iterator[Notice]:
        self._result, text = result, text_at(result, "result")
        if text and text != self._last_text:
            yield Said(text)
        if not result.get("is_error"):  # `subtype` is "success" on API failures too.
            yield streams.answer(text)
        yield Concluded()

    def _retry_notice(self, event: Json) -> Iterator[Notice]:
        self._cause = text_at(event, "error")
        notice = f"{self._cause} (HTTP {count_at(event, 'error_status') or 'status unknown'})"
        yield Said(f"[retrying after {notice}]")
        if (reason := _CAUSES.get(self._cause)) in (Reason.AUTH, Reason.MODEL_REJECTED):
            self._refusal = reason, f"claude was refused: {notice}"
            yield Hopeless()

    def _assistant(self, event: Json) -> Iterator[Notice]:
        self._cause = text_at(event, "error")
        yield Progress()
        for block in objects_at(object_at(event, "message"), "content"):
            if block.get("type") == "text":
                self._last_text = text_at(block, "text")
                yield Said(self._last_text)
            elif block.get("type") == "tool_use":
                self._tool_uses += 1
                yield from streams.tool_call(text_at(block, "name"), block.get("input"))

    def reading(self, exit_code: int, now: datetime) -> Reading:
        usage = _tokens(self._result or {})
        usage.tool_uses = self._tool_uses
        usage.cost_usd = number_at(self._result or {}, "total_cost_usd")
        return Reading(self._failure(exit_code, now), usage, self._session_id)

    def _failure(self, exit_code: int, now: datetime) -> Failure | None:
        result = self._result
        if result is not None and not result.get("is_error"):
            return None
        if self._refusal and not text_at(result or {}, "result"):
            return provider_failure(*self._refusal, now)
        if result is None:
            return self._unfinished(exit_code, now)
        if text_at(result, "terminal_reason").startswith("aborted"):
            return Failure(Reason.SIGNAL, "claude was interrupted before it had answered")
        text = text_at(result, "result") or json.dumps(result.get("errors", "claude failed"))
        status = count_at(result, "api_error_status")
        reason = _CAUSES.get(self._cause) or _CAUSE_BY_STATUS.get(status)
        if not (reason or self._cause):
            reason = cause_named_in(text)
        return provider_failure(reason or Reason.PROVIDER_ERROR, text, now, self._resets_at)


def _tokens(result: Json) -> Usage:
    """`modelUsage` also counts compaction and broken replies, so it matches the cost."""
    by_model = [part for part in object_at(result, "modelUsage").values() if isinstance(part, dict)]
    parts = by_model or [part for part in [object_at(result, "usage")] if part]
    if not parts:
        return Usage()
    return Usage.of_tokens(
        **{
            name: sum(count_at(part, key) for part in parts for key in keys)
            for name, keys in _TOKEN_KEYS.items()
        }
    )
