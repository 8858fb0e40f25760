"""The provider for Claude Code, which runs in print mode."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import PurePath

from okstra.contracts.base import Reason
from okstra.contracts.jobs import Access
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.providers import claude_settings, claude_shell, mcp, streams
from okstra.providers.base import (
    AgentOptions,
    DecodedOutcome,
    DisplayText,
    FatalError,
    Finished,
    Invocation,
    Notice,
    PrivateFile,
    ProgressNotice,
    Provider,
    SessionGone,
    SessionStarted,
    not_a_command,
)
from okstra.providers.failures import cause_named_in, provider_failure
from okstra.providers.settings import CannotStart, CliSettings, texts_at
from okstra.providers.spending import Request
from okstra.util.loose_json import Json, count_at, number_at, object_at, objects_at, text_at
from okstra.util.text import one_line, quoted

_STREAM = ["-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]
# Plain `-p` would run a cloned repository's hooks, `apiKeyHelper` and MCP servers unasked.
_DISTRUST = ["--setting-sources", "user", "--strict-mcp-config"]
_SANDBOX_FAILED = "Sandbox is required but failed"
_READ_TOOLS = ("Read", "Grep", "Glob")
_AUTH_RETRIES = 3
"""How many retries to allow after a refused login.

A subscription's token rotates, and the CLI recovers from that within its first two retries.
"""
_NO_SESSION = "No conversation found"
_WHOLE_ANSWER = ("end_turn", "stop_sequence", "tool_use", "")
_ACCESS: dict[Access, list[str]] = {
    "read": ["--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob"],
    "write": ["--permission-mode", "acceptEdits", "--tools", "Read,Grep,Glob,Edit,Write"],
    "shell": ["--permission-mode", "acceptEdits", "--tools", "Read,Grep,Glob,Edit,Write,Bash"],
}
_CAUSES = {
    "authentication_failed": Reason.AUTH,
    "billing_error": Reason.QUOTA_EXHAUSTED,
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
    """The provider that runs `claude -p` with a fixed set of tools and no project settings."""

    family = "anthropic"
    login_check = ("claude", "auth", "status")
    login_variables = (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "CLAUDE_CODE_OAUTH_TOKEN",
    )
    billed_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    subscription_name = '"claude.ai"'
    npm_package = "@anthropic-ai/claude-code"
    oldest_version = (2, 1, 169)
    reports_cost = True
    has_sessions = True
    cumulative_usage = frozenset({"tokens", "cost"})
    has_budget_cap = True
    streams_events = True
    takes_variant = True
    has_sandbox = True
    sandbox_programs = ("bwrap", "socat")
    sandbox_leftovers = (".claude/.cc-writes", ".claude")
    mcp_transports = ("stdio", "http", "sse")
    has_settings = True
    project_files = claude_settings.PROJECT_FILES

    def user_files(self, home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
        return claude_settings.user_files(home, env)

    def denied(self, paths: Sequence[PurePath], settings: CliSettings) -> list[PurePath]:
        return claude_settings.denied(paths, settings)

    def invocation(self, job: AgentOptions) -> Invocation:
        claude_settings.check_endpoint(job.settings, self.own_env)
        argv = ["claude", *_STREAM, *_tool_options(job)]
        # Otherwise `@path` in a prompt sends that file to the model, from anywhere on the disk.
        env = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
        kept, files = claude_settings.without_permissions(job.settings, self.own_env), {}
        if job.mcp_servers:
            # --safe-mode would turn these servers off too, so the rest of it is spelled out.
            files["mcp.json"] = json.dumps({"mcpServers": mcp.usual_shape(job)})
            argv += ["--mcp-config", f"{job.private_folder}/mcp.json", "--disable-slash-commands"]
            env |= {"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1", "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
            kept = claude_settings.without_customizations(kept)
        argv += _DISTRUST if job.mcp_servers else [*_DISTRUST, "--safe-mode"]
        # --restricted confines the tools to `cwd`, but also drops the user's settings. Those of
        # another machine cannot be passed on, and may hold its login.
        argv += [] if job.settings.is_remote else ["--restricted"]
        shell = claude_shell.shell_for(job) if job.access == "shell" else None
        if shell:
            kept |= shell.settings
            if shell.env:  # The `env` of the settings outranks the process's.
                env |= shell.env
                kept["env"] = object_at(kept, "env") | shell.env
        file = PrivateFile("--settings", "settings.json", json.dumps(kept)) if kept else None
        argv += ["--add-dir", job.inputs_folder] if job.inputs_folder else []
        argv += ["--effort", job.variant] if job.variant else []
        argv += ["--resume", job.session_id] if job.session_id else []
        if job.max_usd is not None:  # It counts this start alone, also in a session that goes on.
            argv += ["--max-budget-usd", f"{job.max_usd:.6f}".rstrip("0").rstrip(".")]
        argv += ["--model", job.model] if job.model else []
        return Invocation(
            [*argv, *job.args],
            env,
            private_file=file,
            files=files,
            shell=shell.script if shell else None,
        )

    def frame_prompt(self, prompt: str) -> str:
        return not_a_command(prompt)

    def decoder(self, model: str | None) -> "ClaudeDecoder":
        return ClaudeDecoder()


def _tool_options(job: AgentOptions) -> list[str]:
    """Return the options that say which tools the job has, and what they may not touch."""
    allowed = ["Bash"] if job.access == "shell" else []
    allowed += [f"mcp__{name}" for name in job.mcp_servers]
    # These are not put in --settings, where one invalid value of the user's would void them all.
    denied = claude_settings.deny_rules(job.settings)
    denied += claude_settings.tool_rules(job.settings) if allowed else []
    return [
        *_ACCESS[job.access],
        *(["--allowedTools", *allowed] if allowed else []),
        *(["--disallowedTools", *denied] if denied else []),
    ]


class ClaudeDecoder(streams.EventDecoder):
    """The decoder of Claude Code's event stream.

    The `result` event has only the last message, and at times nothing, so text blocks count too.
    """

    _answer_event = re.compile(rb'^\{"type": ?"assistant"')

    def __init__(self) -> None:
        super().__init__()
        self._session_id: str | None = None
        self._failed_server = self._sandbox_error = ""
        self._tool_uses = 0
        self._open_reads: set[str] = set()
        self._message_id = ""
        self._counted: dict[str, int] = {}
        self._last_message = streams.AnswerBuffer()
        self._answer = streams.AnswerBuffer()
        """The messages that were cut off and then continued. At the end, the whole answer."""
        self._was_continued = False
        self._last_text = ""
        self._auth_retries = 0
        self._cause = ""
        self._refusal: tuple[Reason, str] | None = None
        self._resets_at: datetime | None = None
        self._result: Json | None = None

    def _decode(self, event: Json) -> Iterator[Notice]:
        if _NO_SESSION in str(event.get("errors", "")):  # This event names the session as well.
            yield SessionGone()
        elif (named := streams.session_id_at(event, "session_id")) and named != self._session_id:
            self._session_id = named
            yield SessionStarted(named)
        match text_at(event, "type"), text_at(event, "subtype"):
            case "system", "init":
                yield from self._check_servers(event)
            case "system", "api_retry":
                yield from self._retry_notice(event)
            case "user", _:
                self._user(event)
                yield ProgressNotice()
            case ("system", "thinking_tokens") | ("tool_progress" | "thinking_tokens", _):
                yield ProgressNotice()
            case "stream_event", _ if text_at(object_at(event, "event"), "type") != "ping":
                self._auth_retries, self._refusal = 0, None
                self._count_part(object_at(event, "event"))
                yield ProgressNotice()
            case "assistant", _:
                yield from self._assistant(event)
            case "rate_limit_event", _:
                info = object_at(event, "rate_limit_info")
                if info.get("status") == "rejected" and 0 < count_at(info, "resetsAt") < 2**35:
                    self._resets_at = datetime.fromtimestamp(count_at(info, "resetsAt"), UTC)
            case "result", _ if self._result is None:
                yield from self._conclude(event)

    def _count_part(self, part: Json) -> None:
        if part.get("type") == "message_start":
            self._count(object_at(part, "message"))
        elif part.get("type") == "message_delta" and (current := self.tally.current):
            self._count({"id": current.id, "model": current.model, "usage": part.get("usage")})

    def _count(self, message: Json) -> None:
        """The events of one message repeat its usage, some of them with unfinished counts."""
        counts, message_id = object_at(message, "usage"), text_at(message, "id")
        tokens = {name: count_at(counts, key) for name, (_, key) in _TOKEN_KEYS.items()}
        if (current := self.tally.current) and current.id == message_id:
            tokens = {name: max(count, self._counted[name]) for name, count in tokens.items()}
        if any(tokens.values()):
            self._counted, model = tokens, text_at(message, "model")
            self.tally.update(Request(message_id, model, Usage.of_tokens(**tokens)))

    def _check_servers(self, init: Json) -> Iterator[Notice]:
        """Give up if an MCP server has failed. The CLI would go on without its tools."""
        for server in objects_at(init, "mcp_servers"):
            if server.get("status") in ("failed", "needs-auth"):
                self._failed_server = text_at(server, "name")
                yield FatalError()

    def _conclude(self, result: Json) -> Iterator[Notice]:
        if (
            _is_capped(result)
            and result.get("stop_reason") == "end_turn"
            and not self._draft.fault()
        ):
            # It checks its cap after the last request too, and then withholds an answer that is
            # whole and paid for.
            result = result | {
                "is_error": False,
                "subtype": "",
                "terminal_reason": "",
                "result": "",
            }
        self._result, text = result, text_at(result, "result")
        if text and text != self._last_text:
            yield DisplayText(text)
        # `subtype` cannot be used, as it is "success" on API failures too.
        if not result.get("is_error"):
            if not text.strip():
                self._answer.extend(self._draft)
            elif str(self._last_message).rstrip().endswith(text.rstrip()):
                # Take the whole message, in case `result` holds only its end.
                self._answer.extend(self._last_message)
            else:
                self._answer.add(text)
            yield self._answer.answer()
        yield Finished()

    def _drop_draft(self) -> None:
        self._draft, self._last_message = streams.AnswerBuffer(), streams.AnswerBuffer()

    def _user(self, event: Json) -> None:
        blocks = objects_at(object_at(event, "message"), "content")
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in results:
            call_id = text_at(block, "tool_use_id")
            if not block.get("is_error"):
                self._reads.succeeded()
            elif (error := text_at(block, "content")).startswith(_SANDBOX_FAILED):
                self._sandbox_error = one_line(error.partition(". ")[0])
            elif call_id in self._open_reads:
                self._reads.failed(re.sub("</?tool_use_error>", "", text_at(block, "content")))
            self._open_reads.discard(call_id)
        if not results:  # The CLI asks the model to go on, as after the limit on output tokens.
            self._was_continued = True
            self._answer.extend(self._draft)
        self._drop_draft()

    def _retry_notice(self, event: Json) -> Iterator[Notice]:
        self._cause = text_at(event, "error")
        notice = f"{self._cause} (HTTP {count_at(event, 'error_status') or 'status unknown'})"
        yield DisplayText(f"[retrying after {notice}]")
        self._drop_draft()  # The reply that broke off is asked for again.
        reason = _CAUSES.get(self._cause)
        self._auth_retries = self._auth_retries + 1 if reason is Reason.AUTH else 0
        self._refusal = None
        if reason in (Reason.AUTH, Reason.MODEL_REJECTED):
            self._refusal = reason, f"claude was refused: {notice}"
        if reason is Reason.MODEL_REJECTED or self._auth_retries >= _AUTH_RETRIES:
            yield FatalError()

    def _assistant(self, event: Json) -> Iterator[Notice]:
        self._cause = text_at(event, "error")
        if not self._cause:
            self._auth_retries, self._refusal = 0, None
        message = object_at(event, "message")
        self._count(message)
        if text_at(message, "id") != self._message_id:
            self._message_id, self._last_message = text_at(message, "id"), streams.AnswerBuffer()
        yield ProgressNotice()
        for block in objects_at(message, "content"):
            if block.get("type") == "text":
                self._last_text = text_at(block, "text")
                if not (self._cause or event.get("aborted")):
                    self._draft.add(self._last_text)
                    self._last_message.add(self._last_text)
                yield DisplayText(self._last_text)
            elif block.get("type") == "tool_use":
                self._tool_uses += 1
                self._drop_draft()  # Text before a tool call is narration, not the answer.
                if block.get("name") in _READ_TOOLS:
                    self._open_reads.add(text_at(block, "id"))
                yield from streams.tool_call(text_at(block, "name"), block.get("input"))

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        usage = _tokens(self._result or {})
        usage.tool_uses = self._tool_uses
        usage.cost_usd = number_at(self._result or {}, "total_cost_usd")
        # `modelUsage` runs on over a session, and `usage` does not. If they agree, it has not.
        of_this_turn = usage_of_reply(object_at(self._result or {}, "usage"))
        is_own = self._result is None or of_this_turn.total_tokens == usage.total_tokens
        return DecodedOutcome(self._failure(exit_code, now), usage, self._session_id, is_own)

    def _failure(self, exit_code: int, now: datetime) -> Failure | None:
        result = self._result
        if failure := self._without_its_tools():
            return failure
        if result is not None and not result.get("is_error"):
            return self._cut_short(result) or self._answer.fault() or self._reads.fault()
        if result is not None and _is_capped(result):
            return Failure(Reason.BUDGET, "claude has spent what its --max-budget-usd allowed")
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

    def _without_its_tools(self) -> Failure | None:
        """Return a failure if an MCP server or the sandbox did not start, whatever it answered."""
        if self._failed_server:
            message = f"its MCP server {quoted(self._failed_server)} did not start or connect"
            return Failure(Reason.DID_NOT_LAUNCH, message)
        result, cause = self._result or {}, self._sandbox_error
        if result.get("startup_failure_reason") == "sandbox_required_unavailable":
            cause = " ".join(texts_at(result, "errors")).partition(" Set sandbox.")[0].rstrip(".")
        return CannotStart(cause, Provider.WITHOUT_SANDBOX).failure if cause else None

    def _cut_short(self, result: Json) -> Failure | None:
        """Return a failure if the CLI ended with no error and yet without a whole answer."""
        if text_at(result, "subtype").startswith("error"):
            cause = text_at(result, "subtype")
        elif text_at(result, "terminal_reason") not in ("completed", ""):
            cause = text_at(result, "terminal_reason")
        elif text_at(result, "stop_reason") not in _WHOLE_ANSWER:
            cause = text_at(result, "stop_reason")
        elif self._was_continued and count_at(result, "safety_stops"):
            cause = "a safety classifier withheld a part of it"
        else:
            return None
        return streams.cut_short(cause)


def _is_capped(result: Json) -> bool:
    return result.get("subtype") == "error_max_budget_usd"


def usage_of_reply(counts: Json) -> Usage:
    """Read a `usage` object of the API, as the stream and the transcripts have it."""
    return _tokens({"usage": counts})


def _tokens(result: Json) -> Usage:
    """Read the tokens from `modelUsage`, which like the cost counts compaction and retries."""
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
