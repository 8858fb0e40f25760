"""The provider for the Gemini CLI, which runs without a terminal."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import PurePath

from okstra.contracts.base import Reason
from okstra.contracts.jobs import Access
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.providers import gemini_settings, streams
from okstra.providers.base import (
    AgentOptions,
    DecodedOutcome,
    DisplayText,
    Finished,
    Invocation,
    Notice,
    PrivateFile,
    ProgressNotice,
    Provider,
    SessionStarted,
    not_a_command,
)
from okstra.providers.failures import CAUSE_BY_STATUS, cause_named_in, provider_failure
from okstra.providers.settings import CliSettings
from okstra.providers.shell_sandbox import CLI_TMP, ShellScript
from okstra.util.loose_json import Json, count_at, object_at, text_at

_APPROVAL: dict[Access, str] = {"read": "default", "write": "auto_edit", "shell": "auto_edit"}
_POLICIES: dict[Access, list[str]] = {
    "read": ["read.toml"],
    "write": ["read.toml", "write.toml"],
    "shell": ["read.toml", "write.toml", "shell.toml"],
}
_POLICY_FOLDER = PurePath(__file__).with_name("gemini_policies")
_UNESCAPED_AT = re.compile(r"(?<!\\)@")
_ESCAPE_NOTE = "(A backslash was put before each at sign above. It is not part of the text.)"
_EXIT_NOT_LOGGED_IN = 41
_STATUS_ON_STDERR = re.compile(
    rb"(?:Attempt \d+ failed with status|  (?:status|code):) ([45]\d\d)\b"
)
_STDERR_LINE_BYTES = 64 * 1024


class Gemini(Provider):
    """The provider that runs `gemini` under okstra's policies, with no extensions."""

    family = "google"
    key_variable = "GEMINI_API_KEY"
    npm_package = "@google/gemini-cli"
    oldest_version = (0, 30, 0)
    login_variables = ("GOOGLE_API_KEY", "GOOGLE_GEMINI_BASE_URL")
    autoloaded_files = (".gemini", ".env")
    idle_timeout_seconds = 1800  # It prints nothing while it thinks.
    streams_events = True
    loads_instructions = True
    has_sessions = sessions_need_same_folder = True
    keeps_unanswered_prompts = False
    names_its_model = True
    model_aliases = ("auto", "pro", "flash", "flash-lite")
    has_sandbox = uses_okstra_sandbox = True
    sandbox_programs = ("bwrap",)
    mcp_transports = ("stdio", "http", "sse")
    has_settings = True
    project_files = gemini_settings.PROJECT_FILES
    ignore_file = ".geminiignore"

    def user_files(self, home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
        return gemini_settings.user_files(home, env)

    def denied(self, paths: Sequence[PurePath], settings: CliSettings) -> list[PurePath]:
        ignored = set(settings.ignored)
        return [path for path in paths if ignored and ignored & {path, *path.parents}]

    def invocation(self, job: AgentOptions) -> Invocation:
        gemini_settings.check_endpoint(job.settings)
        argv = [
            "gemini",
            "--output-format",
            "stream-json",
            "--approval-mode",
            _APPROVAL[job.access],
        ]
        argv += [
            "--extensions",
            "none",
            "--allowed-mcp-server-names",
            ",".join(job.mcp_servers) or "none",
        ]
        for name in _POLICIES[job.access]:
            argv += ["--policy", str(_POLICY_FOLDER / name)]
        # It will not run in a folder that it distrusts. Trust is harmless here, because a folder
        # that holds one of `autoloaded_files` is dealt with before the start.
        argv += ["--skip-trust"]
        argv += ["--resume", job.session_id] if job.session_id else []
        # Unlike --include-directories, this does not split a path at its commas.
        folders = list(filter(None, (job.cwd, job.inputs_folder)))
        has_colon = any(":" in folder for folder in folders)
        env = {} if has_colon else {"GEMINI_CLI_IDE_WORKSPACE_PATH": ":".join(folders)}
        for folder in folders if has_colon else ():
            argv += ["--include-directories", folder]
        policy = gemini_settings.ignore_policy(job.settings)
        file = PrivateFile("--policy", "ignored.toml", policy) if policy else None
        argv += ["--model", job.model] if job.model else []
        invocation = Invocation([*argv, *job.args], env, private_file=file)
        return _with_tools(invocation, job) if job.private_folder else invocation

    def needs_own_folder(
        self, settings: CliSettings, *, has_shell: bool, has_servers: bool
    ) -> bool:
        return has_servers or (has_shell and gemini_settings.sandboxes_tools(settings))

    def frame_prompt(self, prompt: str) -> str:
        # `@word` would attach a file, and loses the spaces and backslashes around it in any case.
        escaped, count = _UNESCAPED_AT.subn(r"\\@", not_a_command(prompt))
        return f"{escaped}\n\n{_ESCAPE_NOTE}" if count else escaped

    def decoder(self, model: str | None) -> "GeminiDecoder":
        return GeminiDecoder()


def _with_tools(invocation: Invocation, job: AgentOptions) -> Invocation:
    """Add the job's shell and MCP servers.

    gemini's own sandbox is not used. Only root can turn it on for one run, through a system
    settings file, and if gemini distrusts that file it runs every command unconfined.
    """
    has_shell, env = job.access == "shell", dict(invocation.env)
    files = {"tools.toml": gemini_settings.tool_policy(job)}
    argv = [*invocation.argv, "--policy", f"{job.private_folder}/tools.toml"]
    shell = link = None
    if has_shell:
        shell = ShellScript(is_on_path=True, hidden=[*job.settings.ignored, *job.hidden])
        env["GEMINI_SANDBOX"] = "false"  # In its container, okstra's script would not be found.
        if job.sandbox:
            env["TMPDIR"] = f"{job.private_folder}/{CLI_TMP}"
    if job.mcp_servers or (has_shell and gemini_settings.sandboxes_tools(job.settings)):
        link = ".gemini"
        files[f"{link}/settings.json"] = gemini_settings.folder_settings(job)
        env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"  # --skip-trust comes too late for that file.
    return replace(invocation, argv=argv, env=env, files=files, shell=shell, own_folder_link=link)


class GeminiDecoder(streams.EventDecoder):
    """The decoder of Gemini's event stream.

    The answer comes only in deltas, and is whatever follows the last tool call.
    """

    _answer_event = re.compile(rb'"role": ?"assistant"')

    def __init__(self) -> None:
        super().__init__()
        self._stderr_lines = streams.LineSplitter(_STDERR_LINE_BYTES)
        self._session_id: str | None = None
        self._tool_uses = 0
        self._open_reads: set[str] = set()
        self._display = streams.DisplayBuffer()
        self._http_status = 0
        self._trouble = ""
        self._result: Json | None = None

    def feed_stderr(self, data: bytes) -> list[Notice]:
        """Watch stderr for the HTTP status of a failure, which the event stream never has."""
        for line in self._stderr_lines.feed(data):
            if match := _STATUS_ON_STDERR.match(line or b""):
                self._http_status = int(match[1])
        return super().feed_stderr(data)

    def _decode(self, event: Json) -> Iterator[Notice]:
        if self._result is not None:
            return
        match text_at(event, "type"):
            case "init":
                self._session_id = streams.session_id_at(event, "session_id")
                yield from [SessionStarted(self._session_id)] if self._session_id else []
            case "message" if event.get("role") == "assistant":  # The prompt is echoed as `user`.
                self._http_status, self._trouble = 0, ""
                self._draft.add(text_at(event, "content"))
                yield ProgressNotice()
                yield from self._display.add(text_at(event, "content"))
            case "tool_use":
                self._http_status, self._trouble = 0, ""
                self._tool_uses += 1
                self._draft = streams.AnswerBuffer()
                if event.get("tool_name") in gemini_settings.READ_TOOLS:
                    self._open_reads.add(text_at(event, "tool_id"))
                yield from self._display.flush()
                yield from streams.tool_call(text_at(event, "tool_name"), event.get("parameters"))
            case "tool_result":
                self._tool_result(event)
                yield ProgressNotice()
            case "error":
                self._trouble = text_at(event, "message")
                yield DisplayText(f"[{self._trouble}]")
            case "result":
                self._result = event
                for model, stats in object_at(object_at(event, "stats"), "models").items():
                    self.tally.add(model, _tokens(stats) if isinstance(stats, dict) else Usage())
                yield from self._display.flush()
                if event.get("status") == "success":
                    yield self._draft.answer()
                yield Finished()

    def _tool_result(self, event: Json) -> None:
        call_id = text_at(event, "tool_id")
        if event.get("status") == "success":
            self._reads.succeeded()
        elif call_id in self._open_reads:
            self._reads.failed(text_at(object_at(event, "error"), "message"))
        self._open_reads.discard(call_id)

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        usage = _tokens(object_at(self._result or {}, "stats"))
        usage.tool_uses = self._tool_uses
        return DecodedOutcome(self._failure(exit_code, now), usage, self._session_id)

    def _failure(self, exit_code: int, now: datetime) -> Failure | None:
        result = self._result or {}
        if result.get("status") == "success":
            # It "succeeds" after giving up, as on "Loop detected", even halfway through an answer.
            if self._trouble:
                return provider_failure(Reason.PROVIDER_ERROR, self._trouble, now)
            return self._draft.fault() or self._reads.fault()
        if exit_code == _EXIT_NOT_LOGGED_IN:
            return provider_failure(Reason.AUTH, "gemini is not logged in", now)
        error = object_at(result, "error")
        if result and error.get("type") != "FatalCancellationError":
            text = text_at(error, "message") or self._trouble or "gemini failed"
        elif self._http_status:
            text = f"gemini was ended while it retried after HTTP {self._http_status}"
        elif result:
            return Failure(Reason.SIGNAL, "gemini was interrupted before it had answered")
        else:
            return self._unfinished(exit_code, now)
        reason = CAUSE_BY_STATUS.get(self._http_status) or cause_named_in(text)
        return provider_failure(reason or Reason.PROVIDER_ERROR, text, now)


def _tokens(stats: Json) -> Usage:
    total, prompt = count_at(stats, "total_tokens"), count_at(stats, "input_tokens")
    if not total:
        return Usage()
    cached = count_at(stats, "cached")
    return Usage.of_tokens(
        uncached=max(0, prompt - cached),
        cache_read=cached,
        cache_write=0,
        output=max(0, total - prompt),  # `output_tokens` leaves out reasoning.
    )
