"""The permissions of an OpenCode worker, given the user's and the project's settings."""

import glob
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import NamedTuple

from okstra.contracts.jobs import Access
from okstra.providers import mcp
from okstra.providers.base import AgentOptions
from okstra.providers.settings import CliSettings, SettingsFile, endpoint_conflict, is_same_endpoint
from okstra.providers.shell_sandbox import PathRule
from okstra.util.loose_json import Json, object_at, text_at

CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_NAMES = ("opencode.jsonc", "opencode.json")
PROJECT_FILES = (*(f".opencode/{name}" for name in _NAMES), *_NAMES)
_PERMISSION_PREFIXES = ("external", "doom", "plan")
"""Allowing the tools of a server with such a name would allow `external_directory` and its kin."""
_ENV_GUARD = {"*.env": "deny", "*.env.*": "deny", "*.env.example": "allow"}
"""OpenCode's default rules for `.env` files, repeated as any rule for `read` replaces them."""
# An edit of git's own files would be run as a command by the next `git status`.
_GIT_GUARD = {"*/.git": "deny", "*/.git/*": "deny"}


def user_files(home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
    folder = PurePath(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
    named = [PurePath(path)] if (path := env.get("OPENCODE_CONFIG")) else []
    others = filter(None, (env.get("OPENCODE_CONFIG_DIR"), str(home / ".opencode")))
    more = [PurePath(other, name) for other in others for name in _NAMES]
    return [*more, *named, *(folder / name for name in (*_NAMES, "config.json"))]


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
    if access == "shell":
        rules["bash"] = _command_rules(settings)
    return rules


def _command_rules(settings: CliSettings) -> dict[str, str]:
    """Allow any command, but those that a settings file denies or wants to be asked about."""
    allowed, denied = {"*": "allow"}, list[str]()
    for file in (*_users(settings), *settings.project):
        permission = object_at(file.as_json(), "permission")
        given = {"*": "deny"} if permission.get("bash") == "deny" else object_at(permission, "bash")
        if given.get("*") == "deny":  # An allow list can only shorten an earlier one.
            kept = [key for key in given if given[key] == "allow"]
            is_first = allowed["*"] == "allow"
            allowed = {"*": "deny"} | {key: "allow" for key in kept if is_first or key in allowed}
        denied += [key for key in given if key != "*" and given[key] in ("deny", "ask")]
    kept_rules = {pattern: rule for pattern, rule in allowed.items() if pattern not in denied}
    return kept_rules | dict.fromkeys(denied, "deny")


class Servers(NamedTuple):
    """A job's MCP servers, as OpenCode takes them."""

    config: Json
    permissions: dict[str, str]
    files: dict[str, str]
    """Private files with an address or a header, since commands can read the config."""


def servers(job: AgentOptions) -> Servers:
    """Turn the job's servers on, and the user's off."""
    # Those of the variable are replaced whole, so only those of files must be named.
    users = [object_at(file.as_json(), "mcp") for file in job.settings.user]
    remote = [name for given in users for name in given if "url" in object_at(given, name)]
    config: Json = {name: {"enabled": False} for given in users for name in given}
    permissions, files = dict[str, str](), dict[str, str]()

    def from_file(text: str | None) -> str:
        files[name := f"value-{len(files)}"] = text or ""
        return f"{{file:{job.private_folder}/{name}}}"

    for name, server in job.mcp_servers.items():
        entry: Json = {"type": "local", "command": mcp.launcher(job, name)}
        if server.url:
            headers = {key: from_file(value) for key, value in server.headers.items()}
            entry = {"type": "remote", "url": from_file(server.url), "headers": headers}
        own_name = mcp.unused_name(name, [*remote, *_PERMISSION_PREFIXES])
        config[own_name] = entry | {"enabled": True}
        permissions[f"{own_name}_*"] = "allow"
        permissions |= dict.fromkeys(_denied_tools(name, own_name, job.settings), "deny")
    return Servers(config, permissions, files)


def _denied_tools(name: str, own_name: str, settings: CliSettings) -> Iterator[str]:
    for file in (*_users(settings), *settings.project):
        for tool, action in object_at(file.as_json(), "permission").items():
            if tool.startswith(f"{name}_") and action == "deny":
                yield own_name + tool.removeprefix(name)


def denied(paths: Sequence[PurePath], settings: CliSettings) -> list[PurePath]:
    return list(filter(_denial("read", _ENV_GUARD, settings), paths))


def path_rule(settings: CliSettings) -> Callable[[PurePath], PathRule]:
    """Return a function that tells how the sandbox is to protect a file from commands."""
    is_hidden, is_fixed = _denial("read", _ENV_GUARD, settings), _denial("edit", {}, settings)
    return lambda path: "hidden" if is_hidden(path) else "read-only" if is_fixed(path) else None


def _denial(
    tool: str, guard: Mapping[str, str], settings: CliSettings
) -> Callable[[PurePath], bool]:
    rules = list(_path_rules(tool, guard, settings).items())[::-1]

    def is_denied(path: PurePath) -> bool:
        text = str(path).lstrip("/")
        return next(action for pattern, action in rules if fnmatchcase(text, pattern)) == "deny"

    return is_denied


def _path_rules(tool: str, guard: Mapping[str, str], settings: CliSettings) -> dict[str, str]:
    """Merge the path rules of all settings files. What one file denies, no other can allow."""
    allowed, denied = {"*": "allow"}, list[str]()
    for file in (*_users(settings), *settings.project):
        given = object_at(object_at(file.as_json(), "permission"), tool)
        if given.get("*") == "deny":  # This file has an allow list of all that may be touched.
            listed = _patterns(given, ["allow"], settings)
            both = _overlap([key for key in allowed if allowed[key] == "allow"], list(listed))
            allowed = {"*": "deny"} | dict.fromkeys(both, "allow")
        denied += _patterns(given, ["deny", "ask"], settings)
    kept = {
        pattern: rule for pattern, rule in {**allowed, **guard}.items() if pattern not in denied
    }
    return kept | dict.fromkeys(denied, "deny")


def _overlap(first: list[str], second: list[str]) -> Iterator[str]:
    """Yield the patterns of two allow lists that lie wholly within a pattern of the other list."""
    for patterns, others in ((second, first), (first, second)):
        # A "?" would match a pattern's own "*", which stands for more than one character.
        wide = [glob.escape(other).replace("[*]", "*") for other in others]
        yield from (one for one in patterns if any(fnmatchcase(one, other) for other in wide))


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
