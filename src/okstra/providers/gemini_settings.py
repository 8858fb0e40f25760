"""What a Gemini worker keeps of the project's settings."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from okstra.providers.settings import Settings, SettingsFile, endpoint_conflict, is_same_endpoint

PROJECT_FILES = (".gemini/.env", ".env")
_SEARCH = ("grep_search",)
READ_TOOLS = ("read_file", "list_directory", "glob", *_SEARCH)
_ENDPOINT_LINE = re.compile(
    r"^[ \t]*(?:export[ \t]+)?"
    r"(GOOGLE_(?:GEMINI|VERTEX)_BASE_URL|GOOGLE_GENAI_USE_VERTEXAI|CODE_ASSIST_ENDPOINT)"
    r"""[ \t]*=[ \t]*["']?([^\s"'#]*)""",
    re.MULTILINE,
)
_PATH_ARGUMENT = r'"(?:file|dir)_path":"'
_HIDDEN = "The project's ignore files hide this path."
_PLAINER = "Give the path with no `..`, `.` or doubled slash in it."
_NARROWER = "This folder holds hidden files. Give a subfolder as dir_path, or read files by name."


def user_files(home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
    return [PurePath(env.get("GEMINI_CLI_HOME") or home, name) for name in PROJECT_FILES]


def check_endpoint(settings: Settings) -> None:
    """Raise if the project sends its code to an endpoint that the worker would not use."""
    users = _endpoints(settings.user[0]) if settings.user else {}  # gemini loads only one file.
    for file in settings.current_project:
        for name, value in _endpoints(file).items():
            # A variable that is already set outranks these files for gemini itself, too.
            if name not in settings.env and not is_same_endpoint(value, users.get(name)):
                raise endpoint_conflict(file, name, "export the same value")


def _endpoints(file: SettingsFile) -> dict[str, str]:
    return dict(_ENDPOINT_LINE.findall(file.text))


def ignore_policy(settings: Settings) -> str:
    """A policy that hides what the ignore files do, or "" if that is nothing.

    gemini applies those files only below the folder that it starts in.
    """
    hidden = sorted({*settings.ignored, *settings.git_ignored})
    if not hidden:
        return ""
    cwd = settings.folders[0]
    rules = [
        _deny(READ_TOOLS, rf'{_PATH_ARGUMENT}{_any_of(hidden, cwd)}[/"]', _HIDDEN),
        # A rule sees a path as it was typed, so a path may be spelled in one way only.
        _deny(READ_TOOLS, rf'{_PATH_ARGUMENT}[^"]*(?://|/\./|(?<=[/"])\.\.[/"])', _PLAINER),
        _deny(_SEARCH, r'"no_ignore":true', _HIDDEN),
    ]
    # A search skips what git ignores by itself, but no more than that.
    skipped = set(settings.git_ignored)
    exposed = [path for path in settings.ignored if skipped.isdisjoint([path, *path.parents])]
    if above := {folder for path in exposed for folder in path.parents}:
        folder = rf'"dir_path":"{_any_of(sorted(above), cwd)}/?\.?"'
        rules.append(_deny(_SEARCH, rf'{folder}|^(?![\s\S]*"dir_path":"[^"])', _NARROWER))
    return "\n".join(rules)


def _any_of(paths: Iterable[PurePath], cwd: PurePath) -> str:
    """A regular expression for these paths, absolute or from `cwd`, inside a JSON string."""
    spellings = (
        spelling
        for path in paths
        for spelling in ([path, path.relative_to(cwd)] if path.is_relative_to(cwd) else [path])
    )
    return rf"(?:\./)?(?:{'|'.join(re.escape(_quoted(str(path))[1:-1]) for path in spellings)})"


def _deny(tools: tuple[str, ...], arguments: str, message: str) -> str:
    rule = {"toolName": tools, "argsPattern": arguments, "decision": "deny", "denyMessage": message}
    lines = (f"{key} = {_quoted(value)}\n" for key, value in rule.items())
    return f"[[rule]]\n{''.join(lines)}priority = 950\n"


def _quoted(value: object) -> str:
    """As JSON that is also TOML. One bad character would void the whole policy."""
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return text.encode(errors="replace").decode()
