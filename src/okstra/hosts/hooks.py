"""Adding okstra's hooks to Claude Code's `settings.json`, and removing them again."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from okstra.hosts import managed_marker
from okstra.hosts.json_text import JsonText
from okstra.util.loose_json import KeyPath

_TIMEOUT_SECONDS = 15
"""Without a timeout of its own, a SessionEnd hook is ended after a second or two."""


class Hook(NamedTuple):
    """One of okstra's hooks: the event that fires it, and the program that it runs."""

    event: str
    matcher: str | None
    program: str
    flag: str = ""

    def command(self, *, is_global: bool) -> str:
        """Return the hook's shell command.

        The settings may be committed, so the command names no path of this machine, and does
        nothing for a colleague who has no okstra.
        """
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
_CONTAINERS: dict[str, tuple[KeyPath, type]] = {
    TOP_LEVEL: ((), dict),
    "hooks": (("hooks",), dict),
    **{f"hooks.{event}": (("hooks", event), list) for event in _EVENTS},
}
"""The objects and arrays that hold our hooks, outermost first."""


def parse_settings(text: str) -> JsonText:
    """Parse the settings. Raises ValueError if a value that should hold hooks has another type."""
    settings = JsonText(text)
    for name, (key_path, kind) in _CONTAINERS.items():
        is_there = not key_path or key_path[-1] in (settings.get(key_path[:-1]) or {})
        if is_there and not isinstance(settings.get(key_path), kind):
            raise ValueError(f"{name} is not {'an object' if kind is dict else 'an array'}")
    return settings


def names_a_hook(text: str) -> bool:
    return any(hook.program in text for hook in HOOKS)


def empty_containers(settings: JsonText) -> set[str]:
    return {
        name for name, (key_path, kind) in _CONTAINERS.items() if settings.get(key_path) == kind()
    }


def add_hooks(settings: JsonText, *, is_global: bool) -> None:
    for key_path, kind in _CONTAINERS.values():
        if settings.get(key_path) is None:
            settings.add(key_path[:-1], kind(), key=str(key_path[-1]))
    for hook in HOOKS:
        command = hook.command(is_global=is_global)
        calls = {at: text for at, text in _commands(settings, hook.event) if hook.program in text}
        for key_path, text in calls.items():
            if text != command and managed_marker.SHELL.is_intact(text):
                settings.put((*key_path, "command"), command)
        # A hook that the user wrote or edited takes the place of ours.
        if not any(_fires_for(hook, settings, group=key_path[:-2]) for key_path in calls):
            entry = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}
            matcher = {"matcher": hook.matcher} if hook.matcher else {}
            settings.add(("hooks", hook.event), matcher | {"hooks": [entry]})


def remove_hooks(settings: JsonText, *, keep: Collection[str]) -> bool:
    """Remove our unedited hooks, and return whether there were any.

    Containers that this empties are removed too, unless they are in `keep`.
    """
    ours = [
        key_path
        for event in _EVENTS
        for key_path, text in _commands(settings, event)
        if managed_marker.SHELL.is_intact(text)
    ]
    for key_path in reversed(ours):  # From the end, so that the other indexes hold.
        is_alone = len(settings.get(key_path[:-1])) == 1
        settings.remove(key_path[:-2] if is_alone else key_path)
    for name, (key_path, _) in reversed(_CONTAINERS.items()):
        held_ours = any(removed[: len(key_path)] == key_path for removed in ours)
        if key_path and held_ours and not settings.get(key_path) and name not in keep:
            settings.remove(key_path)
    return bool(ours)


def _fires_for(hook: Hook, settings: JsonText, group: KeyPath) -> bool:
    matcher = str(settings.get((*group, "matcher")) or "*")
    return hook.matcher is None or matcher == "*" or hook.matcher in matcher


def _commands(settings: JsonText, event: str) -> Iterator[tuple[KeyPath, str]]:
    """Yield each command with the path of its entry, which is two levels below its group."""
    for group_index, group in enumerate(settings.get(("hooks", event)) or []):
        entries = group.get("hooks") if isinstance(group, dict) else None
        for index, entry in enumerate(entries if isinstance(entries, list) else []):
            if isinstance(entry, dict) and isinstance(entry.get("command"), str):
                yield ("hooks", event, group_index, "hooks", index), entry["command"]
