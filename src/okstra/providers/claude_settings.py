"""The parts of the user's and the project's Claude Code settings that a worker keeps."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePath

from okstra.providers.settings import (
    CliSettings,
    SettingsFile,
    endpoint_conflict,
    is_same_endpoint,
    texts_at,
)
from okstra.util.loose_json import Json, object_at
from okstra.util.scopes import covers

PROJECT_FILES = (".claude/settings.local.json", ".claude/settings.json")
_ENDPOINT_VARIABLE = re.compile(
    r"ANTHROPIC_(?:\w*BASE_URL|FOUNDRY_RESOURCE|VERTEX_PROJECT_ID|UNIX_SOCKET)"
    r"|CLAUDE_CODE_USE_(?:BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_\w+)"
)
_FILE_RULE = re.compile(r"(?P<tool>Read|Grep|Glob|Edit|Write|\*)(?:\((?P<path>.*)\))?")
_TOOL_RULE = re.compile(r"Bash(?:\(.*\))?|mcp__[\w*-]+")
_CUSTOMIZATIONS = frozenset(
    {"hooks", "enabledPlugins", "extraKnownMarketplaces", "agent", "outputStyle", "statusLine"}
)
_PARENTHESIS = re.compile(r"(?<!\\)\\*+[()]")
_SPECIAL_IN_A_PATTERN = re.compile(r"[][*\\]")


def user_files(home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
    return [PurePath(env.get("CLAUDE_CONFIG_DIR") or home / ".claude", "settings.json")]


def without_permissions(settings: CliSettings, own_variables: Collection[str] = ()) -> Json:
    """Return the user's settings (login, endpoint, model) without those that widen access.

    Their `env` outranks the process's, so it loses the variables that the provider itself sets.
    """
    files = (file.as_json().items() for file in reversed(settings.user))
    kept = {key: value for items in files for key, value in items if key != "permissions"}
    if own_variables and (env := object_at(kept, "env")):
        kept["env"] = {name: value for name, value in env.items() if name not in own_variables}
    return kept


def without_customizations(kept: Json) -> Json:
    """Leave out what `--safe-mode` would have turned off."""
    rest = {key: value for key, value in kept.items() if key not in _CUSTOMIZATIONS}
    return rest | {"disableAllHooks": True}


def tool_rules(settings: CliSettings) -> list[str]:
    """Return the rules that forbid a command or an MCP tool, as `--disallowedTools` takes them."""
    rules = [
        rule
        for file in (*settings.user, *settings.project)
        for kind in ("deny", "ask")
        for rule in map(str.strip, texts_at(object_at(file.as_json(), "permissions"), kind))
        # Giving a job a shell answers "ask before any command".
        if _TOOL_RULE.fullmatch(rule) and not (kind == "ask" and rule in ("Bash", "Bash(*)"))
    ]
    return list(dict.fromkeys(rules))


def check_endpoint(settings: CliSettings, own_variables: Collection[str] = ()) -> None:
    """Raise if the project sends its code to an endpoint that the worker would not use."""
    users = {**settings.env, **object_at(without_permissions(settings, own_variables), "env")}
    in_effect = {"ANTHROPIC_BASE_URL": "https://api.anthropic.com", **users}
    seen: set[str] = set()
    for file in settings.current_project:
        for name, value in object_at(file.as_json(), "env").items():
            is_pin = _ENDPOINT_VARIABLE.fullmatch(name) and name not in seen
            if is_pin and not is_same_endpoint(value, in_effect.get(name)):
                cure = 'export the same value, or set it under "env" in your user settings'
                raise endpoint_conflict(file, name, cure)
            seen.add(name)


def deny_rules(settings: CliSettings) -> list[str]:
    """Return every rule that keeps a file from Claude, as `--disallowedTools` takes it."""
    rules = [
        rule
        for file in (*settings.user, *settings.project)
        for permissions in [object_at(file.as_json(), "permissions")]
        for kind in ("deny", "ask")
        for text in texts_at(permissions, kind)
        for rule in _rewritten(text, kind, file, settings)
    ]
    return list(dict.fromkeys(rules))


def denied(paths: Sequence[PurePath], settings: CliSettings) -> list[PurePath]:
    globs = denied_globs("Read", settings)
    return [path for path in paths if globs and covers(globs, str(path).lstrip("/"))]


def denied_globs(tool: str, settings: CliSettings) -> list[str]:
    """Return an absolute glob for each rule that keeps a path from `tool`."""
    globs = []
    for rule in deny_rules(settings):
        if (pattern := rule.removeprefix(f"{tool}(")) != rule:
            pattern = pattern.removesuffix(")")
            if pattern.startswith("~/"):
                pattern = _under(PurePath(settings.env.get("HOME", "/")), pattern[2:])
            # As in .gitignore, a name with no slash matches at any depth.
            relative = pattern if "/" in pattern.rstrip("/") else f"**/{pattern}"
            globs.append(pattern if pattern[0] == "/" else _under(settings.folders[0], relative))
    return globs


def _rewritten(rule: str, kind: str, file: SettingsFile, settings: CliSettings) -> Iterator[str]:
    if not (match := _FILE_RULE.fullmatch(rule.strip())):
        return
    tool, path = match["tool"], match["path"]
    if not path:
        # Starting a job answers "ask before any edit". Nobody can answer for a particular file.
        if kind == "deny":
            yield tool
    # A "!" exception is skipped, since the change could have added it to lift a rule.
    elif not path.startswith("!"):
        for pattern in _patterns(path, file, settings):
            # The option's parser would end the rule at a parenthesis in the path.
            yield f"{tool}({_PARENTHESIS.sub('?', pattern)})"


def _patterns(path: str, file: SettingsFile, settings: CliSettings) -> Iterator[str]:
    """Translate a rule's path into patterns that hold in the worker's folder.

    To Claude `//x` is absolute, `/x` starts at the file's project, and `x` at its own folder.
    """
    if path.startswith(("//", "~/")):
        yield path
        absolute = settings.env.get("HOME", "~") + path[1:] if path[0] == "~" else path[1:]
        for original in settings.originals:
            if absolute.startswith(f"{original}/"):
                yield _under(settings.top, absolute.removeprefix(f"{original}/"))
    elif path.startswith("/"):
        yield _under(file.folder, path[1:])
    else:
        yield path
        relative = path.removeprefix("./")
        if file.folder in settings.folders[1:] and file in settings.project:
            at_any_depth = "/" not in relative.removesuffix("**").rstrip("/")
            yield _under(file.folder, f"**/{relative}" if at_any_depth else relative)


def _under(folder: PurePath, pattern: str) -> str:
    return f"/{_SPECIAL_IN_A_PATTERN.sub('?', str(folder)).rstrip('/')}/{pattern}"
