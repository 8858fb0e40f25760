"""The permissions of an OpenCode worker, given the user's and the project's settings."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath

from okstra.contracts.jobs import Access
from okstra.providers.settings import CliSettings, SettingsFile, endpoint_conflict, is_same_endpoint
from okstra.util.loose_json import Json, object_at, text_at

CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_NAMES = ("opencode.jsonc", "opencode.json")
PROJECT_FILES = (*(f".opencode/{name}" for name in _NAMES), *_NAMES)
_ENV_GUARD = {"*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"}
"""OpenCode's default rules for `.env` files, repeated as any rule for `read` replaces them."""
# An edit of git's own files would be run as a command by the next `git status`.
_GIT_GUARD = {"*/.git": "deny", "*/.git/*": "deny"}


def user_files(home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
    folder = PurePath(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
    named = [PurePath(path)] if (path := env.get("OPENCODE_CONFIG")) else []
    return [*named, *(folder / name for name in (*_NAMES, "config.json"))]


def _users(settings: CliSettings) -> list[SettingsFile]:
    inline = settings.env.get(CONFIG_VARIABLE, "")
    return [SettingsFile(PurePath(f"${CONFIG_VARIABLE}"), inline, settings.top), *settings.user]


def check_endpoint(model: str | None, settings: CliSettings) -> None:
    """Raise if the project sends its code to an endpoint that the worker would not use."""
    in_effect: dict[str, str] = {}
    for file in reversed(_users(settings)):
        in_effect |= _endpoints(file)
    for file in settings.current_project:
        for provider, url in _endpoints(file).items():
            may_be_used = model is None or model.startswith(f"{provider}/")
            if may_be_used and not is_same_endpoint(url, in_effect.get(provider)):
                key = f"provider.{provider}.options.baseURL"
                raise endpoint_conflict(file, key, "set the same in your own opencode.json")


def _endpoints(file: SettingsFile) -> dict[str, str]:
    providers = object_at(file.as_json(), "provider")
    options = {name: object_at(object_at(providers, name), "options") for name in providers}
    return {name: url for name in providers if (url := text_at(options[name], "baseURL"))}


def permissions(access: Access, cwd: str, settings: CliSettings) -> Json:
    """Build a worker's permission rules. Their order matters: the last match wins."""
    inside = cwd.rstrip("/").replace("*", "?") + "/*"
    rules: Json = {"*": "deny", "grep": "allow", "glob": "allow"}
    rules["read"] = _path_rules("read", _ENV_GUARD, settings)
    rules["external_directory"] = {inside: "allow"}
    if access != "read":
        rules["edit"] = _path_rules("edit", _GIT_GUARD, settings)
    return rules


def denied(paths: Sequence[PurePath], settings: CliSettings) -> list[PurePath]:
    rules = list(_path_rules("read", _ENV_GUARD, settings).items())[::-1]

    def action(path: str) -> str:
        return next(action for pattern, action in rules if fnmatchcase(path, pattern))

    return [path for path in paths if action(str(path).lstrip("/")) == "deny"]


def _path_rules(tool: str, guard: Mapping[str, str], settings: CliSettings) -> dict[str, str]:
    """Merge the path rules of all settings files. What one file denies, no other can allow."""
    allowed, denied = {"*": "allow"}, list[str]()
    for file in (*_users(settings), *settings.project):
        given = object_at(object_at(file.as_json(), "permission"), tool)
        if given.get("*") == "deny":  # This file has an allow list of all that may be touched.
            allowed = {"*": "deny"} | dict.fromkeys(_patterns(given, ["allow"], settings), "allow")
        denied += _patterns(given, ["deny", "ask"], settings)
    kept = {
        pattern: rule for pattern, rule in {**allowed, **guard}.items() if pattern not in denied
    }
    return kept | dict.fromkeys(denied, "deny")


def _patterns(rules: Json, actions: list[str], settings: CliSettings) -> Iterator[str]:
    """Yield a file's patterns, rewritten to start at `/`.

    A pattern starts at the repository's top, but a worker sees no repository.
    """
    for pattern, action in rules.items():
        if action not in actions or pattern == "*":
            continue
        if pattern.startswith("*"):
            yield pattern
        else:
            expanded = pattern.replace("~/", f"{settings.env.get('HOME', '~')}/", 1)
            yield str(settings.top / expanded).lstrip("/")
