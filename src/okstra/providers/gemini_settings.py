"""The settings of a Gemini worker: what it keeps of the project's, and the job's own tools."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from okstra.providers import mcp
from okstra.providers.base import AgentOptions
from okstra.providers.settings import (
    CannotStart,
    CliSettings,
    SettingsFile,
    endpoint_conflict,
    is_same_endpoint,
    texts_at,
)
from okstra.util.loose_json import Json, object_at

PROJECT_FILES = (".gemini/.env", ".env", ".gemini/settings.json")
_SHELL_EXCLUSION = re.compile(r"(?:run_shell_command|ShellTool)(?:\((.+)\))?")
_SEARCH = ("grep_search",)
READ_TOOLS = ("read_file", "list_directory", "glob", *_SEARCH)
_ENDPOINT_LINE = re.compile(
    r"^[ \t]*(?:export[ \t]+)?"
    r"(GOOGLE_(?:GEMINI|VERTEX)_BASE_URL|GOOGLE_GENAI_USE_VERTEXAI|CODE_ASSIST_ENDPOINT)"
    r"""[ \t]*=[ \t]*["']?([^\s"'#]*)""",
    re.MULTILINE,
)
_ALLOW_PRIORITY = 902
_DENY_PRIORITY = 950
"""The priority of a deny rule, which must be above the rules of read.toml."""
_MAX_PATTERN_CHARACTERS = 1900
_HIDDEN = "The project's ignore files hide this path."
_PLAINER = "Give an absolute path, with no `..`, `.` or doubled slash in it."
_NARROWER = "This folder holds hidden files. Give a subfolder as dir_path, or read files by name."


def user_files(home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
    return [PurePath(env.get("GEMINI_CLI_HOME") or home, name) for name in PROJECT_FILES]


def check_endpoint(settings: CliSettings) -> None:
    """Raise if the project sends its code to an endpoint that the worker would not use."""
    env_files = (file for file in settings.user if file.path.name == ".env")
    users = next(map(_endpoints, env_files), {})  # gemini loads only one file.
    for file in settings.current_project:
        for name, value in _endpoints(file).items():
            # A variable that is already set outranks these files for gemini itself, too.
            if name not in settings.env and not is_same_endpoint(value, users.get(name)):
                raise endpoint_conflict(file, name, "export the same value")


def _endpoints(file: SettingsFile) -> dict[str, str]:
    return dict(_ENDPOINT_LINE.findall(file.text))


def _json_of(files: Iterable[SettingsFile]) -> list[Json]:
    return [file.as_json() for file in files if file.path.suffix == ".json"]


def sandboxes_tools(settings: CliSettings) -> bool:
    """Return whether the user has gemini's own sandbox on, which would hide okstra's script."""
    return any(object_at(own, "security").get("toolSandboxing") for own in _json_of(settings.user))


def folder_settings(job: AgentOptions) -> str:
    """Return the settings for the folder that gemini starts in, which outrank the user's."""
    own = {"security": {"toolSandboxing": False}} if job.access == "shell" else {}
    return json.dumps({"mcpServers": mcp.usual_shape(job), **own})


def tool_policy(job: AgentOptions) -> str:
    """Return a policy that allows the job's servers, and denies what `tools.exclude` names."""
    allowed = {"toolName": "*", "decision": "allow", "priority": _ALLOW_PRIORITY}
    rules: list[Json] = [allowed | {"mcpName": name} for name in job.mcp_servers]
    denied = {"toolName": "run_shell_command", "decision": "deny", "priority": _DENY_PRIORITY}
    for given in _json_of((*job.settings.user, *job.settings.project)):
        for text in texts_at(object_at(given, "tools"), "exclude"):
            if found := _SHELL_EXCLUSION.fullmatch(text.strip()):
                rules.append(denied | {"commandPrefix": found[1]} if found[1] else denied)
            elif text.startswith("mcp_"):
                rules.append(denied | {"toolName": text})
    return "\n".join(map(_as_toml, rules))


def ignore_policy(settings: CliSettings) -> str:
    """Return a policy that hides what the ignore files hide, or "" if that is nothing.

    gemini applies those files only below the folder that it starts in.
    """
    if not (settings.ignored or settings.git_ignored):
        return ""
    return "\n".join([*_read_rules(settings), *_search_rules(settings)])


def _read_rules(settings: CliSettings) -> Iterator[str]:
    for path in sorted({*settings.ignored, *settings.git_ignored}):
        yield _rule(READ_TOOLS, rf'_path":"{_spellings(path, settings)}[/"]', _HIDDEN)
    # A rule sees a path as it was typed, so a path may be spelled in few ways.
    yield _rule(READ_TOOLS, r'_path":"(?:@|\.\.[/"]|[^"]*/(?:/|\.[/"]|\.\.[/"]))', _PLAINER)


def _search_rules(settings: CliSettings) -> Iterator[str]:
    """Yield rules that forbid a search to start above a hidden file.

    A search skips what git ignores by itself, so only the other hidden files count.
    """
    yield _rule(_SEARCH, '"no_ignore":true', _HIDDEN)
    skipped = set(settings.git_ignored)
    exposed = [path for path in settings.ignored if skipped.isdisjoint([path, *path.parents])]
    above = {folder for path in exposed for folder in path.parents}
    for folder in sorted(above.difference(settings.folders[1:])):
        yield _rule(_SEARCH, rf'"dir_path":"{_spellings(folder, settings)}(?:/|)"', _NARROWER)
    if above:  # With no folder, it searches them all.
        yield _rule(_SEARCH, "pattern", _NARROWER, priority=_DENY_PRIORITY - 2)
        yield _rule(_SEARCH, '"dir_path":"[^"]', None, priority=_DENY_PRIORITY - 1)


def _spellings(path: PurePath, settings: CliSettings) -> str:
    """Return a regular expression for a path, absolute or relative, inside a JSON string."""
    relative = path.relative_to(settings.folders[0])
    forms = (_quoted(form)[1:-1] for form in (str(path), str(relative), f"./{relative}"))
    return f"(?:{'|'.join(map(re.escape, forms))})"


def _rule(
    tools: tuple[str, ...], arguments: str, denial: str | None, priority: int = _DENY_PRIORITY
) -> str:
    """Write one policy rule as TOML.

    gemini drops a rule whose pattern is long, looks ahead, or repeats a group, even with `?`.
    """
    if len(arguments) > _MAX_PATTERN_CHARACTERS:
        cause = "an ignored path is too long to be hidden from it"
        raise CannotStart(cause, "ignore a folder above that path, or use another worker")
    rule = {"toolName": tools, "argsPattern": arguments, "priority": priority}
    rule |= {"decision": "deny", "denyMessage": denial} if denial else {"decision": "allow"}
    return _as_toml(rule)


def _as_toml(rule: Mapping[str, object]) -> str:
    return "[[rule]]\n" + "".join(f"{key} = {_quoted(value)}\n" for key, value in rule.items())


def _quoted(value: object) -> str:
    """Write a value as JSON that is also TOML. One bad character would void the whole policy."""
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return text.encode(errors="replace").decode()
