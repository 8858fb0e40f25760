"""What every provider offers. A decoder takes bytes and gives notices, and never raises."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple, Protocol

from okstra.contracts.jobs import Access
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.providers.settings import NO_SETTINGS, CannotStart, Settings
from okstra.util.loose_json import Json


class PrivateFile(NamedTuple):
    """A file that only the user can read, and that lasts for one attempt."""

    option: str
    """The option that is added to the command line, with the file's path."""
    name: str
    text: str


@dataclass(frozen=True, slots=True)
class Invocation:
    """How to start a CLI."""

    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    search_own_bin: bool = False
    """The program may be installed beside okstra, which under pipx is not on the PATH."""
    json_env: dict[str, Json] = field(default_factory=dict)
    """Keys to set in variables that hold a JSON object, which the user may have set as well."""
    private_file: PrivateFile | None = None

    def with_json_env(self, env: dict[str, str]) -> dict[str, str]:
        return env | {
            name: json.dumps(_object_in(env.get(name, "")) | keys)
            for name, keys in self.json_env.items()
        }


def _object_in(text: str) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return {}


@dataclass(frozen=True, slots=True)
class Progress:
    """Real work, which resets the idle timer. A ping or a retry notice is not progress."""

    step: str | None = None
    """Set for a step that is worth a line in the audit sidecar."""


@dataclass(frozen=True, slots=True)
class DisplayText:
    """The stream in words that a person can read."""

    text: str


@dataclass(frozen=True, slots=True)
class AnswerPart:
    data: bytes


@dataclass(frozen=True, slots=True)
class Finished:
    """The final event has come, so nothing is lost if the CLI is ended now."""


@dataclass(frozen=True, slots=True)
class MaybeFinished:
    """For a stream with no final event. The next one may take it back."""

    is_so: bool


@dataclass(frozen=True, slots=True)
class FatalError:
    """The CLI goes on retrying, but cannot succeed."""


Notice = Progress | DisplayText | AnswerPart | Finished | MaybeFinished | FatalError


@dataclass(frozen=True, slots=True)
class DecodedOutcome:
    """What a stream amounts to. No failure means that it gave an answer."""

    failure: Failure | None = None
    usage: Usage = field(default_factory=Usage)
    session_id: str | None = None


class Decoder(Protocol):
    def feed_stdout(self, data: bytes) -> list[Notice]:
        """Empty data marks the end of the stream."""

    def feed_stderr(self, data: bytes) -> list[Notice]: ...

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        """`exit_code` is negative for a signal. `now` is local: CLIs name times in local time."""


class Provider(ABC):
    idle_timeout_seconds: float = 600
    reports_cost = False
    streams_events = False
    """Whether the log needs the decoder to be readable."""
    takes_variant = False
    """Whether it can be told a model's variant, such as how hard to think."""
    is_analyser = False
    """It answers in SARIF, and does not read the prompt."""
    family: str | None = None
    """Who made its models. Agreement within one family is worth little."""
    login_check: tuple[str, ...] = ()
    """A command that costs nothing, and exits 0 if the CLI is logged in."""
    key_variable: str | None = None
    """A variable that stands in for a login, although `login_check` ignores it."""
    autoloaded_files: tuple[str, ...] = ()
    """What it loads from its folder or those above, whatever its flags. Near one, it is started
    in an empty folder instead, so its invocation must grant access to `cwd` by name."""
    has_settings = False
    """Whether its invocation depends on the user's or the project's settings files."""
    project_files: tuple[str, ...] = ()
    """Its settings files in a project's folders, the strongest first."""
    ignore_file: str | None = None
    """A file like .gitignore, which hides files from it."""
    sandbox_check: tuple[str, ...] = ()
    """A command that costs nothing, and fails if the sandbox that it reads through cannot start."""

    def user_files(self, home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
        """The user's own settings files, the strongest first."""
        return []

    def denied(self, paths: Sequence[PurePath], settings: Settings) -> list[PurePath]:
        """Those of the absolute `paths` that its settings forbid it to read."""
        return []

    def has_own_login(self, settings: Settings) -> bool | None:
        """Whether it can log in as its settings say. None if that is for `login_check` to tell."""
        return None

    def sandbox_fault(self, output: str) -> CannotStart | None:
        """What the output of a failed `sandbox_check` means. None if it is about something else."""
        return None

    @abstractmethod
    def invocation(
        self,
        *,
        model: str | None,
        access: Access,
        cwd: str,
        variant: str | None = None,
        settings: Settings = NO_SETTINGS,
    ) -> Invocation:
        """Raises `CannotStart` if it would run against what `settings` say."""

    @abstractmethod
    def decoder(self, model: str | None) -> Decoder: ...

    def frame_prompt(self, prompt: str) -> str:
        return prompt


def not_a_command(prompt: str) -> str:
    """A prompt such as "/usage ..." would be run as a command, and never reach the model."""
    return f"Your task:\n\n{prompt}" if prompt.lstrip().startswith("/") else prompt


def from_outside(prompt: str, cwd: str) -> str:
    """For an agent that is not started in the folder that it works on."""
    return (
        f"The project is in {cwd}, which is not your working directory. Relative paths below "
        f"start there. Give every tool an absolute path, also when you search.\n\n{prompt}"
    )
