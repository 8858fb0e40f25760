"""The provider for OpenCode, which runs in `run` mode."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import PurePath

from okstra.contracts.base import Reason
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.providers import opencode_settings, streams
from okstra.providers.base import (
    AgentOptions,
    DecodedOutcome,
    DisplayText,
    FatalError,
    Invocation,
    MaybeFinished,
    Notice,
    ProgressNotice,
    Provider,
    SessionStarted,
)
from okstra.providers.failures import CAUSE_BY_STATUS, cause_named_in, provider_failure
from okstra.providers.settings import CliSettings
from okstra.providers.shell_sandbox import SHELL, ShellScript
from okstra.util.loose_json import Json, count_at, number_at, object_at, text_at

_AGENT = "okstra"
_READ_TOOLS = ("read", "grep", "glob")


class OpenCode(Provider):
    """The provider that runs `opencode run` as an agent with okstra's own permissions."""

    npm_package = "opencode-ai"
    # The plugins in these load in spite of OPENCODE_DISABLE_PROJECT_CONFIG and --pure.
    autoloaded_files = (".opencode", "opencode.json", "opencode.jsonc")
    idle_timeout_seconds = 1800  # It prints nothing while it thinks or writes.
    reports_cost = True
    streams_events = True
    has_sessions = sessions_need_same_folder = True
    takes_variant = True
    loads_instructions = True  # Those of a subfolder, once it reads a file there.
    has_sandbox = uses_okstra_sandbox = True
    sandbox_programs = ("bwrap",)
    mcp_transports = ("stdio", "http", "sse")
    has_settings = True
    project_files = opencode_settings.PROJECT_FILES

    def user_files(self, home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
        return opencode_settings.user_files(home, env)

    def denied(self, paths: Sequence[PurePath], settings: CliSettings) -> list[PurePath]:
        return opencode_settings.denied(paths, settings)

    def invocation(self, job: AgentOptions) -> Invocation:
        opencode_settings.check_endpoint(job.model, job.settings)
        # With no title it would pay for one, in a request that the stream does not count.
        argv = ["opencode", "run", "--format", "json", "--agent", _AGENT, "--title", "okstra"]
        argv += ["--variant", job.variant] if job.variant else []
        argv += ["--session", job.session_id] if job.session_id else []
        argv += ["--model", job.model] if job.model else []
        permissions = opencode_settings.permissions(job.access, job.cwd, job.settings)
        if job.inputs_folder:
            permissions["external_directory"][f"{job.inputs_folder}/*"] = "allow"
        servers = opencode_settings.servers(job)
        permissions |= servers.permissions
        env = {
            "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
            "OPENCODE_PERMISSION": json.dumps(permissions),
            # Otherwise all of the enclosing repository would count as its folder.
            "GIT_DIR": "/dev/null",
        }
        config: Json = {
            # An agent's permissions outrank whatever the user has allowed.
            "agent": {_AGENT: {"mode": "primary", "permission": permissions}},
            # Both would run tools and settings from the project.
            "formatter": False,
            "lsp": False,
        }
        if servers.config:
            config["mcp"] = servers.config
        shell = None
        if job.access == "shell":  # It has no sandbox of its own.
            config["shell"] = env["SHELL"] = f"{job.private_folder}/{SHELL}"
            shell = ShellScript(
                hidden=job.hidden, rule_for=opencode_settings.path_rule(job.settings)
            )
        return Invocation(
            [*argv, *job.args],
            env,
            json_env={opencode_settings.CONFIG_VARIABLE: config},
            files=servers.files,
            shell=shell,
        )

    def decoder(self, model: str | None) -> "OpenCodeDecoder":
        return OpenCodeDecoder()


class OpenCodeDecoder(streams.EventDecoder):
    """The decoder of OpenCode's event stream.

    The stream has no final event: a step that summarises a long session also ends in `stop`.
    """

    _answer_event = re.compile(rb'^\{"type": ?"text"')

    def __init__(self) -> None:
        super().__init__()
        self._session_id: str | None = None
        self._usage = Usage(tool_uses=0)
        self._finish: str | None = None
        self._error: Json | None = None

    def feed_stdout(self, data: bytes) -> list[Notice]:
        notices = super().feed_stdout(data)
        return [*notices, self._draft.answer()] if not data and self._has_finished else notices

    @property
    def _has_finished(self) -> bool:
        return self._finish not in (None, "tool-calls")

    def _decode(self, event: Json) -> Iterator[Notice]:
        if not self._session_id and (named := streams.session_id_at(event, "sessionID")):
            self._session_id = named
            yield SessionStarted(named)
        part = object_at(event, "part")
        match text_at(event, "type"):
            # This is not progress, because each retry of a broken request prints one.
            case "step_start":
                self.tally.go_on()
                self._draft, self._finish = streams.AnswerBuffer(), None
                yield MaybeFinished(False)
            case "text" if part.get("synthetic"):  # It tells the model to go on after a summary.
                self._draft, self._finish = streams.AnswerBuffer(), None
                yield MaybeFinished(False)
            case "text":
                self._draft.add(text_at(part, "text"))
                yield ProgressNotice()
                yield DisplayText(text_at(part, "text"))
            case "tool_use":
                self._usage = Usage.total([self._usage, Usage(tool_uses=1)])
                tool, state = text_at(part, "tool"), object_at(part, "state")
                self._tool_ended(tool, state)
                yield from streams.tool_call(tool, state.get("input"))
            case "step_finish":
                self._finish, self._error = text_at(part, "reason"), None
                self._usage = Usage.total([self._usage, _step_usage(part)])
                self.tally.seems_done = self._has_finished
                self.tally.add("", _step_usage(part))
                yield ProgressNotice()
                yield MaybeFinished(self._has_finished)
            case "error":
                self._error = object_at(event, "error")
                yield DisplayText(f"[{_message(self._error)}]")
                if _cause(self._error) in (Reason.AUTH, Reason.MODEL_REJECTED):
                    yield FatalError()

    def _tool_ended(self, tool: str, state: Json) -> None:
        if state.get("status") == "completed" and tool != "invalid":
            self._reads.succeeded()
        elif tool in _READ_TOOLS:
            self._reads.failed(text_at(state, "error"))

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        return DecodedOutcome(self._failure(exit_code, now), self._usage, self._session_id)

    def _failure(self, exit_code: int, now: datetime) -> Failure | None:
        if self._error is not None:
            return provider_failure(_cause(self._error), _message(self._error), now)
        if exit_code or not self._has_finished:
            return self._unfinished(exit_code, now)
        if self._finish != "stop":
            return streams.cut_short(self._finish or "no reason was given")
        return self._draft.fault() or self._reads.fault()


def _message(error: Json) -> str:
    name = text_at(error, "name")
    text = text_at(object_at(error, "data"), "message") or name or "opencode failed"
    # UnknownError is all that it says of a model that is not in its configuration.
    return f"{text} Does `opencode models` list the model?" if name == "UnknownError" else text


def _cause(error: Json) -> Reason:
    if error.get("name") == "ProviderAuthError":
        return Reason.AUTH
    by_status = CAUSE_BY_STATUS.get(count_at(object_at(error, "data"), "statusCode"))
    return by_status or cause_named_in(_message(error)) or Reason.PROVIDER_ERROR


def _step_usage(part: Json) -> Usage:
    if not (tokens := object_at(part, "tokens")):
        return Usage()
    cache = object_at(tokens, "cache")
    usage = Usage.of_tokens(
        uncached=count_at(tokens, "input"),
        cache_read=count_at(cache, "read"),
        cache_write=count_at(cache, "write"),
        output=count_at(tokens, "output") + count_at(tokens, "reasoning"),
    )
    usage.cost_usd = number_at(part, "cost")
    return usage
