"""The provider for the Codex CLI, which runs in `exec` mode."""

import glob
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath

from okstra.contracts.base import Reason
from okstra.contracts.jobs import Access
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.providers import codex_settings, streams
from okstra.providers.base import (
    AgentOptions,
    DecodedOutcome,
    DisplayText,
    FatalError,
    Finished,
    Invocation,
    Notice,
    ProgressNotice,
    Provider,
    SessionStarted,
)
from okstra.providers.failures import cause_named_in, provider_failure
from okstra.providers.settings import CannotStart, CliSettings
from okstra.providers.spending import Request, TranscriptPlace
from okstra.util.loose_json import Json, count_at, object_at, objects_at, text_at
from okstra.util.text import one_line

_SANDBOX: dict[Access, str] = {
    "read": "read-only",
    "write": "workspace-write",
    "shell": "workspace-write",
}
_TOOL_ITEMS = frozenset({"command_execution", "file_change", "mcp_tool_call", "web_search"})
_SANDBOX_ERROR = re.compile(
    r"^(?:bwrap|sandbox-exec|sandbox_apply):.*|^.*Sandbox\((?:Landlock|Seccomp).*"
    r"|^.*\b(?:bubblewrap is unavailable|error (?:applying|running) .*(?:landlock|sandbox)).*"
    r"|^.*\bnamespaces?\b.*(?:denied|not permitted|disabled|failed).*"
    r"|^.*(?:failed|cannot|unable|no permissions?)\b.*\bnamespaces?\b.*",
    re.IGNORECASE | re.MULTILINE,
)
_SANDBOX_ERROR_CHARACTERS = 1500
"""The longest sandbox error. Longer output is a file or a log, whatever it says of sandboxes."""
_SANDBOX_FIX = (
    "make `codex sandbox -- true` work, or use another worker. On Linux it needs user namespaces, "
    'which Docker denies by default. "access": "shell" with "sandbox": false needs none'
)
_DIAGNOSTIC = re.compile(r"\S+: .*")
"""The form of an error from a program such as `cat`. A match from `rg` has no space there."""


class Codex(Provider):
    """The provider that runs `codex exec` in its sandbox, with only the job's MCP servers."""

    family = "openai"
    login_check = ("codex", "login", "status")
    key_variable = "CODEX_API_KEY"
    billed_variables = (key_variable,)
    subscription_name = "ChatGPT"
    npm_package = "@openai/codex"
    oldest_version = (0, 122, 0)
    login_variables = ("OPENAI_API_KEY", "OPENAI_BASE_URL")
    idle_timeout_seconds = 1800  # It prints nothing while it thinks or writes.
    streams_events = True
    has_sessions = True
    cumulative_usage = frozenset({"tokens"})
    names_its_model = True
    keeps_transcripts = True
    takes_variant = True
    has_sandbox = True
    mcp_transports = ("stdio", "http")
    has_settings = True
    sandbox_check = ("codex", "sandbox", "--", "true")

    def user_files(self, home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
        return codex_settings.user_files(home, env)

    def has_own_login(self, settings: CliSettings) -> bool | None:
        return codex_settings.has_own_login(settings)

    def configured_model(self, settings: CliSettings) -> str | None:
        return next(
            filter(None, (text_at(file.as_toml(), "model") for file in settings.user)), None
        )

    def transcript_place(
        self, home: PurePath, env: Mapping[str, str], session_id: str
    ) -> TranscriptPlace:
        sessions = codex_settings.user_files(home, env)[0].with_name("sessions")
        return TranscriptPlace(sessions, f"*/*/*/rollout-*-{glob.escape(session_id)}.jsonl")

    def request_in(self, record: Json, since: datetime) -> Request | None:
        kind, payload, usage = text_at(record, "type"), object_at(record, "payload"), Usage()
        if kind not in ("turn_context", "token_usage_record"):
            return None
        with suppress(ValueError, TypeError):  # Without its time, it may be of an earlier turn.
            if datetime.fromisoformat(text_at(record, "timestamp")) >= since:
                usage = usage_of_reply(object_at(payload, "usage"))
        return Request(text_at(payload, "response_id"), text_at(payload, "model"), usage)

    def sandbox_fault(self, output: str) -> CannotStart | None:
        return _sandbox_fault(output)

    def invocation(self, job: AgentOptions) -> Invocation:
        argv = [
            "codex",
            "exec",
            "--json",
            "--skip-git-repo-check",
            "--sandbox",
            _SANDBOX[job.access] if job.sandbox else "danger-full-access",
        ]
        # Without --ignore-rules, a command that was once allowed writes even in read-only mode.
        argv += ["-c", "approval_policy=never", "--ignore-rules"]
        argv += [word for value in codex_settings.overrides(job) for word in ("-c", value)]
        argv += ["-c", f'model_reasoning_effort="{job.variant}"'] if job.variant else []
        argv += job.args
        argv += ["-m", job.model] if job.model else []
        # The options of `exec` must come ahead of its subcommand.
        return Invocation(
            [*argv, "resume", job.session_id, "-"] if job.session_id else [*argv, "-"]
        )

    def decoder(self, model: str | None) -> "CodexDecoder":
        return CodexDecoder(model)


def _sandbox_fault(output: str) -> CannotStart | None:
    if not (line := _SANDBOX_ERROR.search(output[-_SANDBOX_ERROR_CHARACTERS:])):
        return None
    error = one_line(line[0], 300)
    return CannotStart(
        f"its sandbox does not start, so it can read no file ({error})", _SANDBOX_FIX
    )


class CodexDecoder(streams.EventDecoder):
    """The decoder of Codex's event stream.

    The answer is the messages marked as final or, if none is, the last one after any tool call.
    """

    _answer_event = re.compile(rb'"type": ?"agent_message"')

    def __init__(self, model: str | None) -> None:
        super().__init__()
        self._model = model
        self._thread_id: str | None = None
        self._open_tools: set[str] = set()
        self._tool_uses = 0
        self._has_final_answer = False
        self._sandbox_failure: Failure | None = None
        self._last_error = ""
        self._turn_started = False
        self._turn_end: Json | None = None

    @property
    def session_id(self) -> str | None:
        return self._thread_id

    def _decode(self, event: Json) -> Iterator[Notice]:
        match text_at(event, "type"):
            case "thread.started":
                self._thread_id = streams.session_id_at(event, "thread_id")
                yield from [SessionStarted(self._thread_id)] if self._thread_id else []
            case "turn.started":
                self._turn_started = True
            case "item.started" | "item.updated" | "item.completed" as stage:
                yield from self._item(object_at(event, "item"), done=stage == "item.completed")
            case "error":  # This event also reports a reconnect in a turn that goes on to succeed.
                self._last_error = text_at(event, "message")
                yield DisplayText(f"[{self._last_error}]")
                if cause_named_in(self._last_error) is Reason.AUTH:
                    yield FatalError()
            case "turn.completed" | "turn.failed" as end if self._turn_end is None:
                self._turn_end = event
                if end == "turn.completed":
                    yield self._draft.answer()
                yield Finished()

    def _item(self, item: Json, *, done: bool) -> Iterator[Notice]:
        kind, item_id = text_at(item, "type"), text_at(item, "id")
        if kind == "error":
            yield DisplayText(f"[{text_at(item, 'message')}]")
            return
        self._last_error = ""
        yield ProgressNotice()
        if kind == "agent_message" and done:
            self._message(text_at(item, "text"), text_at(item, "phase"))
            yield DisplayText(text_at(item, "text"))
        elif kind in _TOOL_ITEMS and item_id not in self._open_tools:
            self._tool_uses += 1
            self._open_tools.add(item_id)
            # Text before a tool call is narration, not the answer.
            self._draft, self._has_final_answer = streams.AnswerBuffer(), False
            changed = " ".join(text_at(change, "path") for change in objects_at(item, "changes"))
            yield ProgressNotice(step=f"tool {kind}")
            yield DisplayText(f"[{kind}] {one_line(text_at(item, 'command') or changed, 200)}")
        if done:
            self._open_tools.discard(item_id)
            if kind in _TOOL_ITEMS:
                self.tally.go_on()
            if kind == "command_execution":
                self._command_ended(item)
            elif kind == "file_change" and item.get("status") == "completed":
                self._reads.succeeded()

    def _message(self, text: str, phase: str) -> None:
        is_final = phase == "final_answer"
        if self._has_final_answer:
            self._draft.add(f"\n\n{text}" if is_final else "")
            return
        # Keep a draft with a gap: the lost event may have been this answer's first part.
        if not (is_final and self._draft.has_gap):
            self._draft = streams.AnswerBuffer()
        self._draft.add(text)
        self._has_final_answer = is_final

    def _command_ended(self, item: Json) -> None:
        """Count a finished command as a read or a failed one, as Codex reads only by commands.

        One that exits with 1 may still have shown plenty, as `diff` does.
        """
        code, output = item.get("exit_code"), text_at(item, "aggregated_output").strip()
        # Exit code 1 with no output is a search with no match.
        if code == 0 or (code == 1 and not output):
            self._reads.succeeded()
        elif len(output) <= _SANDBOX_ERROR_CHARACTERS and (fault := _sandbox_fault(output)):
            self._sandbox_failure = self._sandbox_failure or fault.failure
        elif all(map(_DIAGNOSTIC.fullmatch, output.splitlines())):
            self._reads.failed(output)
        else:
            self._reads.succeeded()

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        usage = usage_of_reply(object_at(self._turn_end or {}, "usage"))
        usage.tool_uses = self._tool_uses
        return DecodedOutcome(self._failure(exit_code, now), usage, self._thread_id)

    def _failure(self, exit_code: int, now: datetime) -> Failure | None:
        if self._turn_end and self._turn_end["type"] == "turn.completed":
            blinded = None if self._reads.has_succeeded else self._sandbox_failure
            return blinded or self._draft.fault() or self._reads.fault()
        text = text_at(object_at(self._turn_end or {}, "error"), "message") or self._last_error
        reason = cause_named_in(text)
        if self._turn_end and not reason and self._names_only_the_model(text):
            reason = Reason.MODEL_REJECTED
        if self._turn_end or reason is Reason.AUTH or (text and exit_code == 1):
            return provider_failure(reason or Reason.PROVIDER_ERROR, text or "codex failed", now)
        if self._turn_started and exit_code == 1 and not str(self._stderr).strip():
            # Codex answers SIGTERM and SIGINT by exiting with 1, with no final event.
            return Failure(Reason.SIGNAL, "codex was interrupted before it had answered")
        return self._unfinished(exit_code, now)

    def _names_only_the_model(self, text: str) -> bool:
        """Guess whether an error is about an unknown model, for which Codex gives no status."""
        other_trouble = ("status 5", "stream disconnected", "capacity", "context")
        words = text.replace("`", " ").replace("'", " ").split()
        return self._model in words and not any(sign in text for sign in other_trouble)


def usage_of_reply(usage: Json) -> Usage:
    """Read a `usage` object, as the stream and the transcripts have it."""
    if not usage:
        return Usage()
    read = count_at(usage, "cached_input_tokens")
    written = count_at(usage, "cache_write_input_tokens")
    return Usage.of_tokens(
        # `input_tokens` includes both cache counts.
        uncached=max(0, count_at(usage, "input_tokens") - read - written),
        cache_read=read,
        cache_write=written,
        output=count_at(usage, "output_tokens"),
    )
