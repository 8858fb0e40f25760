"""The interface of a provider, and the notices that its decoder makes from a CLI's output."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePath
from typing import Literal, NamedTuple, Protocol

from okstra.contracts.jobs import Access
from okstra.contracts.mcp_servers import McpServer
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.providers.settings import NO_SETTINGS, CannotStart, CliSettings
from okstra.providers.shell_sandbox import ShellScript
from okstra.providers.spending import Request, TranscriptPlace
from okstra.util.loose_json import Json, parse_object


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentOptions:
    """What a job asks of an agent CLI for one attempt. A provider makes an `Invocation` of it."""

    cwd: str = "/"
    model: str | None = None
    access: Access = "read"
    network: bool = False
    """Whether the commands of `shell` access may reach the network."""
    sandbox: bool = True
    """Whether the commands of `shell` access must be confined."""
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    """The only servers to load. They may hold secrets, so none of this may be put in `argv`."""
    args: Sequence[str] = ()
    """More arguments for the CLI."""
    private_folder: str = ""
    """Where `Invocation.files` will be. There is one for a job with a shell or MCP servers."""
    hidden: Sequence[PurePath] = ()
    """Folders that its commands should not read, such as those with other workers' answers."""
    inputs_folder: str = ""
    """A folder outside `cwd` with other jobs' results, which it must be able to read and search."""
    variant: str | None = None
    max_usd: float | None = None
    """The most that this attempt may spend, for a provider that `has_budget_cap`."""
    settings: CliSettings = NO_SETTINGS
    session_id: str | None = None
    """The session to continue. It is set only for a provider that `has_sessions`."""
    prompt: str = ""
    """The text of the prompt. It is set only for a provider that `needs_prompt_text`."""
    prompt_path: str = ""


class PrivateFile(NamedTuple):
    """A file that only the user can read, and that lasts for one attempt."""

    option: str
    """The option that is added to the command line, with the file's path."""
    name: str
    text: str


@dataclass(frozen=True, slots=True)
class Invocation:
    """The command line and environment that start a CLI for one attempt."""

    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    search_own_bin: bool = False
    """Whether to look for the program beside okstra too, which under pipx is not on the PATH."""
    json_env: dict[str, Json] = field(default_factory=dict)
    """Keys to set in variables that hold a JSON object, which the user may have set as well."""
    private_file: PrivateFile | None = None
    stops_its_own_tree: bool = False
    """Whether the worker is told to stop ahead of its descendants, so that it can tell them."""
    files: dict[str, str] = field(default_factory=dict)
    """Text to write in `AgentOptions.private_folder`, by relative path."""
    own_folder_link: str | None = None
    """A subfolder of those files, to link into the folder that `needs_own_folder` asked for."""
    shell: ShellScript | None = None
    """Set if the CLI's commands are to be started by okstra's script."""

    def with_json_env(self, env: dict[str, str]) -> dict[str, str]:
        return env | {
            name: json.dumps((parse_object(env.get(name, "")) or {}) | keys)
            for name, keys in self.json_env.items()
        }


@dataclass(frozen=True, slots=True)
class ProgressNotice:
    """A notice of real work, which resets the idle timer. A ping or a retry is not progress."""

    step: str | None = None
    """The name of the step, if it is worth a line in the audit sidecar."""


@dataclass(frozen=True, slots=True)
class DisplayText:
    """A notice with a piece of the stream, in words that a person can read."""

    text: str


@dataclass(frozen=True, slots=True)
class AnswerPart:
    """A notice with the next bytes of the worker's answer."""

    data: bytes


@dataclass(frozen=True, slots=True)
class Finished:
    """A notice that the final event has come, so nothing is lost if the CLI is ended now."""


@dataclass(frozen=True, slots=True)
class MaybeFinished:
    """A notice that a stream with no final event looks finished. A later one may take it back."""

    is_so: bool


@dataclass(frozen=True, slots=True)
class FatalError:
    """A notice that the CLI cannot succeed, although it goes on retrying."""


@dataclass(frozen=True, slots=True)
class SessionStarted:
    """A notice of the session's id. It is journaled at once, so that a crash does not lose it."""

    session_id: str


@dataclass(frozen=True, slots=True)
class SessionGone:
    """A notice that the CLI cannot continue the session that it was asked to.

    The attempt must then fail. The next starts a new session, and costs the job no retry.
    """


Notice = (
    ProgressNotice
    | DisplayText
    | AnswerPart
    | Finished
    | MaybeFinished
    | FatalError
    | SessionStarted
    | SessionGone
)


@dataclass(frozen=True, slots=True)
class DecodedOutcome:
    """The outcome of an attempt, as its output tells it. With no failure, it gave an answer."""

    failure: Failure | None = None
    usage: Usage = field(default_factory=Usage)
    session_id: str | None = None
    has_own_tokens: bool = False
    """Whether the tokens are those of this turn alone, in spite of `Provider.cumulative_usage`."""


class Decoder(Protocol):
    """A parser of one attempt's output. It takes bytes, returns notices, and never raises."""

    def feed_stdout(self, data: bytes) -> list[Notice]:
        """Decode the next bytes of stdout. Empty data marks the end of the stream."""

    def feed_stderr(self, data: bytes) -> list[Notice]: ...

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        """Return the outcome once the CLI has exited.

        `exit_code` is negative for a signal. `now` is in the local time zone, because CLIs name
        times in local time.
        """


class Provider(ABC):
    """An agent CLI: how to start it, how to decode its output, and what it can do.

    A subclass implements `invocation` and `decoder`, and is listed in `registry.BUILT_IN`.
    """

    WITHOUT_SANDBOX = (
        'use another provider, or give "sandbox": false (--no-sandbox) to run them with your rights'
    )

    idle_timeout_seconds: float = 600
    reports_cost = False
    has_budget_cap = False
    """Whether it stops by itself once it has spent `AgentOptions.max_usd`."""
    names_its_model = False
    """Whether its stream or its transcript says which model ran, so that a job need not."""
    model_aliases: tuple[str, ...] = ()
    """Its short names, which stand for a model that it names once it runs."""
    keeps_transcripts = False
    """Whether its usage can be followed only in a file. See `transcript_place`."""
    streams_events = False
    """Whether it prints machine events, so that its log needs the decoder to be readable."""
    takes_variant = False
    """Whether it can be told a model's variant, such as how hard to think."""
    has_sessions = False
    """Whether it can continue `AgentOptions.session_id`. Its decoder yields `SessionStarted`."""
    sessions_need_same_folder = False
    """Whether it finds a session only if it is started in the folder where that began."""
    keeps_unanswered_prompts = True
    """Whether a session holds a prompt that the model has refused, as at a rate limit."""
    cumulative_usage: frozenset[Literal["tokens", "cost"]] = frozenset()
    """The amounts that it reports for the whole session, and not for the one turn."""
    has_sandbox = False
    """Whether the commands of `shell` access can be confined, on a machine that allows it."""
    sandbox_programs: tuple[str, ...] = ()
    """The programs that this sandbox needs on Linux, unless `sandbox_check` tries it."""
    uses_okstra_sandbox = False
    """Whether that sandbox is the one of `shell_sandbox`, which only Linux has."""
    sandbox_leftovers: tuple[str, ...] = ()
    """The empty files and folders that its sandbox may leave in `cwd`, each before its parent."""
    mcp_transports: tuple[str, ...] = ()
    """The kinds of MCP server that it can be given, of "stdio", "http" and "sse"."""
    enforces_access = True
    """False for an agent that is known to be able to go beyond its job's access unasked."""
    reads_stdin = True
    """Whether it gets the prompt on stdin. If not, its invocation passes the prompt on."""
    needs_prompt_text = False
    default_model: str | None = None
    """The model of a job that names none, if the user's definition of the provider has one."""
    default_args: tuple[str, ...] = ()
    """The arguments from the user's definition, which go before the job's own."""
    own_env: Mapping[str, str] = {}
    """The `env` of the user's definition. Only the names are known once it is in a journal."""
    is_analyser = False
    """Whether it is a static analyser, which answers in SARIF and does not read the prompt."""
    family: str | None = None
    """The maker of its models. Agreement within one family is worth little."""
    login_check: tuple[str, ...] = ()
    """A command that costs nothing, and exits 0 if the CLI is logged in."""
    key_variable: str | None = None
    """A variable that stands in for a login, although `login_check` ignores it."""
    login_variables: tuple[str, ...] = ()
    """Its other variables for a key or an endpoint, which a remote worker needs too."""
    billed_variables: tuple[str, ...] = ()
    """The variables with an API key that the CLI prefers to a subscription."""
    subscription_name: str = "subscription"
    """The text by which the output of `login_check` shows a subscription."""
    npm_package: str | None = None
    """The package that installs the CLI."""
    oldest_version: tuple[int, ...] = ()
    """The first release that has the flags of its invocation, as far as that is known."""
    autoloaded_files: tuple[str, ...] = ()
    """The files that the CLI loads from its folder or those above, whatever its flags.

    Near such a file it is started in an empty folder instead, so its invocation must grant access
    to `cwd` by name.
    """
    loads_instructions = False
    """Whether it loads files such as GEMINI.md from the project by itself, whatever its flags."""
    has_settings = False
    """Whether its invocation depends on the user's or the project's settings files."""
    project_files: tuple[str, ...] = ()
    """The names of its settings files in a project's folders, highest precedence first."""
    ignore_file: str | None = None
    """The name of a file like .gitignore, which hides files from the CLI."""
    sandbox_check: tuple[str, ...] = ()
    """A command that costs nothing, and fails if the CLI's sandbox cannot start."""

    def user_files(self, home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
        """Return the user's own settings files, highest precedence first."""
        return []

    def denied(self, paths: Sequence[PurePath], settings: CliSettings) -> list[PurePath]:
        """Return those of the absolute `paths` that the CLI's settings forbid it to read."""
        return []

    def has_own_login(self, settings: CliSettings) -> bool | None:
        """Return whether the settings give it a login, or None to leave that to `login_check`."""
        return None

    def configured_model(self, settings: CliSettings) -> str | None:
        """Return the model that the user's settings choose for a job that names none."""
        return None

    def transcript_place(
        self, home: PurePath, env: Mapping[str, str], session_id: str
    ) -> TranscriptPlace | None:
        return None

    def request_in(self, record: Json, since: datetime) -> Request | None:
        """Read a line of its transcript. One from before `since` may name a model, but is free."""
        return None

    def needs_own_folder(
        self, settings: CliSettings, *, has_shell: bool, has_servers: bool
    ) -> bool:
        """Return whether it must start outside the project, to take settings from its folder."""
        return False

    def sandbox_fault(self, output: str) -> CannotStart | None:
        """Interpret a failed `sandbox_check`. Return None if the sandbox is not the cause."""
        return None

    @abstractmethod
    def invocation(self, job: AgentOptions) -> Invocation:
        """Build the command line. Raises `CannotStart` if it would go against `job.settings`."""

    @abstractmethod
    def decoder(self, model: str | None) -> Decoder: ...

    def agent_command(self) -> list[str]:
        """Return the command line of the CLI itself, for a job with no options."""
        return self.invocation(AgentOptions()).argv

    def frame_prompt(self, prompt: str) -> str:
        return prompt


def not_a_command(prompt: str) -> str:
    """Prefix a prompt such as "/usage ...", which the CLI would run as a slash command."""
    return f"Your task:\n\n{prompt}" if prompt.lstrip().startswith("/") else prompt


def from_outside(prompt: str, cwd: str) -> str:
    """Prefix a prompt with the project's path, for an agent that starts in another folder."""
    return (
        f"The project is in {cwd}, which is not your working directory. Relative paths below "
        f"start there. Give every tool an absolute path, also when you search.\n\n{prompt}"
    )
