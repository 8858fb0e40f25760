"""okstra's entries in Claude Code's settings."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from okstra.hosts import managed_marker
from okstra.hosts.json_text import JsonText, Route

_TIMEOUT_SECONDS = 15
"""Without one, Claude Code ends a SessionEnd hook after a second or two."""


class Hook(NamedTuple):
    event: str
    matcher: str | None
    program: str
    flag: str = ""

    def command(self, *, is_global: bool) -> str:
        """Names no path of this machine, and does nothing for a colleague who has no okstra."""
        folder = (
            "${CLAUDE_CONFIG_DIR:-$HOME/.claude}"
            if is_global
            else "${CLAUDE_PROJECT_DIR:-.}/.claude"
        )
        find = f'PATH="$PATH:{folder}/okstra/bin"; command -v {self.program} >/dev/null || exit 0'
        return managed_marker.SHELL.apply(f"{find}; {self.program} {self.flag}".rstrip())


HOOKS = (
    Hook("SessionStart", "compact", "okstra-compact-reminder.sh"),
    Hook("SessionEnd", None, "okstra-trace-cleanup.sh", "--reap"),
    Hook("SessionEnd", None, "okstra-team-reconcile.sh", "--session-end"),
)
TOP_LEVEL = "the top level"
_EVENTS = tuple(dict.fromkeys(hook.event for hook in HOOKS))
_CONTAINERS: dict[str, tuple[Route, type]] = {
    TOP_LEVEL: ((), dict),
    "hooks": (("hooks",), dict),
    **{f"hooks.{event}": (("hooks", event), list) for event in _EVENTS},
}
"""Outermost first."""


def parse_settings(text: str) -> JsonText:
    """Raises ValueError if there is no sure place in the text for a hook."""
    settings = JsonText(text)
    for name, (route, kind) in _CONTAINERS.items():
        is_there = not route or route[-1] in (settings.get(route[:-1]) or {})
        if is_there and not isinstance(settings.get(route), kind):
            raise ValueError(f"{name} is not {'an object' if kind is dict else 'an array'}")
    return settings


def names_a_hook(text: str) -> bool:
    return any(hook.program in text for hook in HOOKS)


def empty_containers(settings: JsonText) -> set[str]:
    return {name for name, (route, kind) in _CONTAINERS.items() if settings.get(route) == kind()}


def add_hooks(settings: JsonText, *, is_global: bool) -> None:
    for route, kind in _CONTAINERS.values():
        if settings.get(route) is None:
            settings.add(route[:-1], kind(), key=str(route[-1]))
    for hook in HOOKS:
        command = hook.command(is_global=is_global)
        calls = {at: text for at, text in _commands(settings, hook.event) if hook.program in text}
        for route, text in calls.items():
            if text != command and managed_marker.SHELL.is_intact(text):
                settings.put((*route, "command"), command)
        # One that the user wrote or edited stands in for ours.
        if not any(_fires_for(hook, settings, group=route[:-2]) for route in calls):
            entry = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}
            matcher = {"matcher": hook.matcher} if hook.matcher else {}
            settings.add(("hooks", hook.event), matcher | {"hooks": [entry]})


def remove_hooks(settings: JsonText, *, keep: Collection[str]) -> bool:
    """Also remove the containers that this empties, but those in `keep`. True if there were any."""
    ours = [
        route
        for event in _EVENTS
        for route, text in _commands(settings, event)
        if managed_marker.SHELL.is_intact(text)
    ]
    for route in reversed(ours):  # From the end, so that the other indexes hold.
        is_alone = len(settings.get(route[:-1])) == 1
        settings.remove(route[:-2] if is_alone else route)
    for name, (route, _) in reversed(_CONTAINERS.items()):
        held_ours = any(removed[: len(route)] == route for removed in ours)
        if route and held_ours and not settings.get(route) and name not in keep:
            settings.remove(route)
    return bool(ours)


def _fires_for(hook: Hook, settings: JsonText, group: Route) -> bool:
    matcher = str(settings.get((*group, "matcher")) or "*")
    return hook.matcher is None or matcher == "*" or hook.matcher in matcher


def _commands(settings: JsonText, event: str) -> Iterator[tuple[Route, str]]:
    """Each with the route of its entry, which is two steps below that of its group."""
    for group_index, group in enumerate(settings.get(("hooks", event)) or []):
        entries = group.get("hooks") if isinstance(group, dict) else None
        for index, entry in enumerate(entries if isinstance(entries, list) else []):
            if isinstance(entry, dict) and isinstance(entry.get("command"), str):
                yield ("hooks", event, group_index, "hooks", index), entry["command"]
