"""An agent CLI's own settings, from the user and the project, as values for its provider.

A worker is started without these files, since they can run commands and widen its access. Whatever
in them protects the user has to be passed on, or the worker must not start.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from okstra.contracts.base import Reason
from okstra.journal.retry import Failure
from okstra.util.errors import BadInput
from okstra.util.loose_json import Json

# A string or a comment that is never closed is kept whole, so that its end is sought only once.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"//[^\n]*|/\*.*?\*/|({_STRING}|/\*.*)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])", re.DOTALL)
_SWITCHED = {"0": "", "false": "", "no": "", "off": "", "true": "1", "yes": "1", "on": "1"}


class CannotStart(BadInput):
    """The error for a CLI that must not be started, as when it would go against its settings."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause}; {cure}")
        self.cause, self.cure = cause, cure

    @property
    def failure(self) -> Failure:
        return Failure(Reason.DID_NOT_LAUNCH, str(self), permanent=True)


@dataclass(frozen=True, slots=True)
class SettingsFile:
    """One settings file of an agent CLI, as text that is parsed on demand."""

    path: PurePath
    text: str
    folder: PurePath
    """The folder that it applies to. For a worker in a copy of the project, that is in the copy."""
    is_committed: bool = False
    """Whether it is the version in the last commit, which the change at hand may have edited."""
    read_error: str | None = None

    def as_json(self) -> Json:
        return self._parsed(_parse_json_with_comments)

    def as_toml(self) -> Json:
        import tomllib  # Imported late: only Codex needs it.

        return self._parsed(tomllib.loads)

    def _parsed(self, parse: Callable[[str], object]) -> Json:
        try:
            value = parse(self.text) if self.text.strip() else {}
            cause = self.read_error or "it does not hold an object"
        except (ValueError, RecursionError) as error:
            value, cause = None, str(error)
        if isinstance(value, dict) and not self.read_error:
            return value
        if self.is_committed:
            # A commit cannot be corrected any more, and the CLI could not read it either.
            return {}
        raise CannotStart(
            f"{self.path} cannot be read ({cause}), so what it forbids is unknown",
            "correct that file",
        )


def _parse_json_with_comments(text: str) -> object:
    return json.loads(without_comments(text))


def without_comments(text: str) -> str:
    """Remove the comments and trailing commas from JSON. Line numbers stay as they are."""
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return _TRAILING_COMMA.sub(lambda found: found[1] or "", text)


@dataclass(frozen=True, slots=True)
class CliSettings:
    """The CLI settings that apply to one worker. Of two files, the earlier outranks the later."""

    env: Mapping[str, str] = field(default_factory=dict)
    user: tuple[SettingsFile, ...] = ()
    project: tuple[SettingsFile, ...] = ()
    folders: tuple[PurePath, ...] = ()
    """The worker's folder and all above it, with links resolved."""
    top: PurePath = field(default_factory=lambda: PurePath("/"))
    """The top of the checkout that the worker is in."""
    originals: tuple[PurePath, ...] = ()
    """If the worker is in a copy or a worktree, the top folders of the user's own checkouts."""
    ignored: tuple[PurePath, ...] = ()
    """Files and folders that the CLI's own ignore file hides."""
    git_ignored: tuple[PurePath, ...] = ()
    """The paths that git ignores, which the CLI would hide if it were started in the project."""
    is_remote: bool = False
    """Whether the CLI runs on another machine, whose user settings cannot be read from here."""

    @property
    def current_project(self) -> Iterator[SettingsFile]:
        return (file for file in self.project if not file.is_committed)


NO_SETTINGS = CliSettings()


def texts_at(parent: Json, key: str) -> list[str]:
    value = parent.get(key)
    items: Iterable[object] = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def is_same_endpoint(one: object, other: object) -> bool:
    """Compare two URLs, or two switches such as `CLAUDE_CODE_USE_BEDROCK`. None is unset."""

    def normal(value: object) -> str:
        text = "" if value is None else str(value).strip().rstrip("/")
        return _SWITCHED.get(text.lower(), text)

    return normal(one) == normal(other)


def endpoint_conflict(file: SettingsFile, key: str, cure: str) -> CannotStart:
    """Build the error for a pinned endpoint. Its value is left out: a URL can hold a password."""
    return CannotStart(
        f"{file.path} pins an endpoint with {key}. Workers do not take that from a project's "
        "files, so the code would have gone elsewhere",
        f"if you trust that endpoint, {cure}, and otherwise remove it from the file",
    )
