"""Putting okstra into one host's folder, and taking exactly that out again."""

import os
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from okstra.hosts import hooks, local_folder, managed_marker, user_files
from okstra.hosts.json_text import JsonText
from okstra.hosts.places import CLAUDE, Place
from okstra.util import log

_BLANK = "\ufeff \t\r\n"
_BLANK_SETTINGS = "the settings file"


class Action(StrEnum):
    ADDED = "added"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    REMOVED = "removed"
    ABSENT = "absent"
    KEPT = "kept"
    FAILED = "failed"


class Change(NamedTuple):
    host: str
    part: str
    path: Path
    action: Action
    message: str | None = None


def install(place: Place) -> list[Change]:
    # The receipt comes first, so that an init which is cut short can still be undone.
    try:
        empty = local_folder.found_empty(place.local) | _empty_things(place)
        local_folder.write(place.local, empty)
    except OSError as error:
        return [Change(place.host.name, "folder", place.local, Action.FAILED, error.strerror)]
    return _each_part(place, _install_skill, _install_hooks)


def remove(place: Place) -> list[Change]:
    changes = _each_part(place, _remove_skill, _remove_hooks)
    keep, was_installed = local_folder.found_empty(place.local), place.local.exists()
    if all(change.action is not Action.FAILED for change in changes):
        local_folder.remove(place.local)
    if was_installed or any(change.action is Action.REMOVED for change in changes):
        for name, folder in place.folders.items():
            if name not in keep:
                with suppress(OSError):  # It holds something of the user's.
                    folder.rmdir()
    return changes


def _each_part(
    place: Place, skill_step: Callable[[Place], Action], hooks_step: Callable[[Place], Action]
) -> list[Change]:
    parts = [("skill", place.skill, skill_step)]
    if place.host is CLAUDE:
        parts.append(("hooks", place.settings, hooks_step))
    changes = []
    for part, path, step in parts:
        try:
            action = step(place)
            message = "okstra did not write it, or it was edited" if action is Action.KEPT else None
        except (OSError, ValueError) as error:
            action, message = Action.FAILED, getattr(error, "strerror", None) or str(error)
        changes.append(Change(place.host.name, part, path, action, message))
    return changes


def _empty_things(place: Place) -> set[str]:
    folders = place.folders.items()
    empty = {name for name, folder in folders if folder.is_dir() and not os.listdir(folder)}
    with log.suppress(OSError, ValueError):
        if place.host is CLAUDE and (text := user_files.read(place.settings)) is not None:
            is_blank = not text.strip(_BLANK)
            empty |= {_BLANK_SETTINGS} if is_blank else hooks.empty_containers(JsonText(text))
    return empty


def _install_skill(place: Place) -> Action:
    skill = managed_marker.MARKDOWN.apply(
        resources.files(__package__).joinpath("SKILL.md").read_text("utf-8")
    )
    if (found := _read_skill(place)) is not None:
        if not managed_marker.MARKDOWN.is_intact(found):
            return Action.KEPT
        if found.replace("\r\n", "\n") == skill:
            return Action.UNCHANGED
    user_files.write(place.skill, skill)
    return Action.ADDED if found is None else Action.UPDATED


def _remove_skill(place: Place) -> Action:
    if (found := _read_skill(place)) is None:
        return Action.ABSENT
    if not managed_marker.MARKDOWN.is_intact(found):
        return Action.KEPT
    place.skill.unlink()
    return Action.REMOVED


def _read_skill(place: Place) -> str | None:
    try:
        return user_files.read(place.skill)
    except ValueError as error:
        log.swallowed(error)
        return ""  # Whatever it is, it is not ours.


def _install_hooks(place: Place) -> Action:
    found = user_files.read(place.settings)
    text = "\n" if found is None else found
    if not text.strip(_BLANK):
        bom = text[:1] if text.startswith("\ufeff") else ""
        text = bom + "{}" + text.removeprefix(bom)
    settings = hooks.parse_settings(text)
    had_hooks = hooks.names_a_hook(text)
    hooks.add_hooks(settings, is_global=place.is_global)
    if settings.text == found:
        return Action.UNCHANGED
    user_files.write(place.settings, settings.text)
    return Action.UPDATED if had_hooks else Action.ADDED


def _remove_hooks(place: Place) -> Action:
    # A file that does not name okstra holds nothing of ours, even if it cannot be parsed.
    if not place.settings.is_file() or b"okstra-" not in place.settings.read_bytes():
        return Action.ABSENT
    settings = hooks.parse_settings(user_files.read(place.settings) or "")
    keep = local_folder.found_empty(place.local)
    had_ours = hooks.remove_hooks(settings, keep=keep)
    has_edited = hooks.names_a_hook(settings.text)
    if not had_ours:
        return Action.KEPT if has_edited else Action.ABSENT
    is_spent = not settings.get(()) and hooks.TOP_LEVEL not in keep
    if is_spent and _BLANK_SETTINGS in keep:
        user_files.write(place.settings, settings.text.replace("{}", "", 1))
    elif is_spent and not place.settings.is_symlink():
        place.settings.unlink()
    else:
        user_files.write(place.settings, settings.text)
    return Action.KEPT if has_edited else Action.REMOVED
