"""The parts of the project's Gemini settings that a worker keeps: endpoints and ignore files."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from okstra.providers.settings import (
    CannotStart,
    CliSettings,
    SettingsFile,
    endpoint_conflict,
    is_same_endpoint,
)

PROJECT_FILES = (".gemini/.env", ".env")
_SEARCH = ("grep_search",)
READ_TOOLS = ("read_file", "list_directory", "glob", *_SEARCH)
_ENDPOINT_LINE = re.compile(
    r"^[ \t]*(?:export[ \t]+)?"
    r"(GOOGLE_(?:GEMINI|VERTEX)_BASE_URL|GOOGLE_GENAI_USE_VERTEXAI|CODE_ASSIST_ENDPOINT)"
    r"""[ \t]*=[ \t]*["']?([^\s"'#]*)""",
    re.MULTILINE,
)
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
    users = _endpoints(settings.user[0]) if settings.user else {}  # gemini loads only one file.
    for file in settings.current_project:
        for name, value in _endpoints(file).items():
            # A variable that is already set outranks these files for gemini itself, too.
            if name not in settings.env and not is_same_endpoint(value, users.get(name)):
                raise endpoint_conflict(file, name, "export the same value")


def _endpoints(file: SettingsFile) -> dict[str, str]:
    return dict(_ENDPOINT_LINE.findall(file.text))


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
    return "[[rule]]\n" + "".join(f"{key} = {_quoted(value)}\n" for key, value in rule.items())


def _quoted(value: object) -> str:
    """Write a value as JSON that is also TOML. One bad character would void the whole policy."""
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return text.encode(errors="replace").decode()
