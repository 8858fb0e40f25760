"""How a job's `access` answers an ACP agent's requests for permission.

These rules bind only an agent that asks. They run in the bridge, so they import no other library.
"""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import PurePath
from typing import NamedTuple

from okstra.util.loose_json import Json, object_at, objects_at, text_at

READING = ("read", "search")
_KINDS = {"read": {*READING, "think"}, "write": {*READING, "think", "edit", "delete", "move"}}
_PATH_KEYS = ("path", "file_path", "filePath", "filepath", "dir_path", "absolute_path")
_MAX_TITLE_CHARACTERS = 300
_MAX_PATH_CHARACTERS = 16 * 1024
"""The most that is remembered of one call's paths. Past it, they count as outside `cwd`."""
_MODES = {"read": ("read-only", "default"), "write": ("default",)}


class ToolCall(NamedTuple):
    """What an agent has said about one use of a tool."""

    title: str = ""
    kind: str = "other"
    paths: frozenset[str] = frozenset()
    server: str = ""
    """The MCP server whose tool it is, if the agent says so, as Codex's adapter does."""

    def updated(self, update: Json) -> "ToolCall":
        places = (*objects_at(update, "locations"), *objects_at(update, "content"))
        named = [text_at(place, "path") for place in places]
        named += [text_at(object_at(update, "rawInput"), key) for key in _PATH_KEYS]
        paths = self.paths.union(filter(None, named))
        is_mcp = object_at(update, "_meta").get("is_mcp_tool_call") is True
        server = text_at(object_at(update, "rawInput"), "server") if is_mcp else ""
        return ToolCall(
            text_at(update, "title")[:_MAX_TITLE_CHARACTERS] or self.title,
            text_at(update, "kind")[:_MAX_TITLE_CHARACTERS] or self.kind,
            paths if sum(map(len, paths)) <= _MAX_PATH_CHARACTERS else frozenset({"/"}),
            server[:_MAX_TITLE_CHARACTERS] or self.server,
        )


def is_allowed(
    tool: ToolCall, access: str, cwd: str, servers: Collection[str], resolve: Callable[[str], str]
) -> bool:
    """Return whether `access` covers a call. `servers` are the names of the job's MCP servers."""
    if access == "shell":
        return True  # Its commands are not confined, so refusing another tool would guard nothing.
    if tool.server:
        return tool.server in servers
    if tool.kind == "other":
        return any(_is_tool_of(server, tool.title) for server in servers)
    if tool.kind not in _KINDS[access]:
        return False
    top = PurePath(resolve(cwd))
    for named in tool.paths:
        if "\0" in named or named.startswith("~"):
            return False
        path = PurePath(resolve(str(top / named)))
        if not path.is_relative_to(top):
            return False
        # A hook or a setting there would run a command.
        if tool.kind not in READING and ".git" in map(str.lower, path.relative_to(top).parts):
            return False
    return True


def _is_tool_of(server: str, title: str) -> bool:
    """The protocol does not say whose tool it is, so this goes by how agents word the title."""
    name = re.escape(server)
    return bool(re.match(rf"(?:mcp(?:__|\.))?{name}[_./]|\S+ \({name} MCP Server\)", title))


def choose_option(options: Sequence[Json], *, allows: bool, access: str) -> str | None:
    """Return the id of the option to select, or None if none fits.

    An agent may keep an "always" in the user's settings, or stop asking about other files. So that
    is chosen only where everything is allowed anyway.
    """
    kinds = ["allow_once", *["allow_always"] * (access == "shell")] if allows else []
    by_kind = {text_at(option, "kind"): text_at(option, "optionId") for option in options[::-1]}
    return next(filter(None, map(by_kind.get, kinds or ["reject_once"])), None)


def mode_for(access: str, offered: Collection[str]) -> str | None:
    """Return the session mode in which the agent asks, since its user may have set a freer one."""
    return next((mode for mode in _MODES.get(access, ()) if mode in offered), None)
