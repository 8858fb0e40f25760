"""Installing okstra's skill and hooks in one host's folder, and removing exactly those again."""

import os
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from okstra.hosts import hooks, local_folder, managed_marker, user_files
from okstra.hosts.folders import CLAUDE, HostFolder
from okstra.hosts.json_text import JsonText
from okstra.util import log

_BLANK = "\ufeff \t\r\n"
_BLANK_SETTINGS = "the settings file"


class Action(StrEnum):
    """What `okstra init` did to one part of an installation."""

    ADDED = "added"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    REMOVED = "removed"
    ABSENT = "absent"
    KEPT = "kept"
    FAILED = "failed"


class InstallResult(NamedTuple):
    """The result of installing or removing one part, such as the skill, for one host."""

    host: str
    part: str
    path: Path
    action: Action
    message: str | None = None


def install(target: HostFolder) -> list[InstallResult]:
    # The receipt comes first, so that an init which is cut short can still be undone.
    try:
        empty = local_folder.found_empty(target.local) | _already_empty(target)
        local_folder.write(target.local, empty)
    except OSError as error:
        return [
            InstallResult(target.host.name, "folder", target.local, Action.FAILED, error.strerror)
        ]
    return _each_part(target, _install_skill, _install_hooks)


def remove(target: HostFolder) -> list[InstallResult]:
    changes = _each_part(target, _remove_skill, _remove_hooks)
    keep, was_installed = local_folder.found_empty(target.local), target.local.exists()
    if all(change.action is not Action.FAILED for change in changes):
        local_folder.remove(target.local)
    if was_installed or any(change.action is Action.REMOVED for change in changes):
        for name, folder in target.folders.items():
            if name not in keep:
                with suppress(OSError):  # It holds something of the user's.
                    folder.rmdir()
    return changes


def _each_part(
    target: HostFolder,
    skill_step: Callable[[HostFolder], Action],
    hooks_step: Callable[[HostFolder], Action],
) -> list[InstallResult]:
    parts = [("skill", target.skill, skill_step)]
    if target.host is CLAUDE:
        parts.append(("hooks", target.settings, hooks_step))
    changes = []
    for part, path, step in parts:
        try:
            action = step(target)
            message = "okstra did not write it, or it was edited" if action is Action.KEPT else None
        except (OSError, ValueError) as error:
            action, message = Action.FAILED, getattr(error, "strerror", None) or str(error)
        changes.append(InstallResult(target.host.name, part, path, action, message))
    return changes


def _already_empty(target: HostFolder) -> set[str]:
    """Name the folders and settings that are empty before `init`, which `--remove` must keep."""
    folders = target.folders.items()
    empty = {name for name, folder in folders if folder.is_dir() and not os.listdir(folder)}
    with log.suppress(OSError, ValueError):
        if target.host is CLAUDE and (text := user_files.read(target.settings)) is not None:
            is_blank = not text.strip(_BLANK)
            empty |= {_BLANK_SETTINGS} if is_blank else hooks.empty_containers(JsonText(text))
    return empty


def _install_skill(target: HostFolder) -> Action:
    skill = managed_marker.MARKDOWN.apply(
        resources.files(__package__).joinpath("SKILL.md").read_text("utf-8")
    )
    if (found := _read_skill(target)) is not None:
        if not managed_marker.MARKDOWN.is_intact(found):
            return Action.KEPT
        if found.replace("\r\n", "\n") == skill:
            return Action.UNCHANGED
    user_files.write(target.skill, skill)
    return Action.ADDED if found is None else Action.UPDATED


def _remove_skill(target: HostFolder) -> Action:
    if (found := _read_skill(target)) is None:
        return Action.ABSENT
    if not managed_marker.MARKDOWN.is_intact(found):
        return Action.KEPT
    target.skill.unlink()
    return Action.REMOVED


def _read_skill(target: HostFolder) -> str | None:
    try:
        return user_files.read(target.skill)
    except ValueError as error:
        log.swallowed(error)
        return ""  # Whatever it is, it is not ours.


def _install_hooks(target: HostFolder) -> Action:
    found = user_files.read(target.settings)
    text = "\n" if found is None else found
    if not text.strip(_BLANK):
        bom = text[:1] if text.startswith("\ufeff") else ""
        text = bom + "{}" + text.removeprefix(bom)
    settings = hooks.parse_settings(text)
    had_hooks = hooks.names_a_hook(text)
    hooks.add_hooks(settings, is_global=target.is_global)
    if settings.text == found:
        return Action.UNCHANGED
    user_files.write(target.settings, settings.text)
    return Action.UPDATED if had_hooks else Action.ADDED


def _remove_hooks(target: HostFolder) -> Action:
    # A file that does not name okstra holds nothing of ours, even if it cannot be parsed.
    if not target.settings.is_file() or b"okstra-" not in target.settings.read_bytes():
        return Action.ABSENT
    settings = hooks.parse_settings(user_files.read(target.settings) or "")
    keep = local_folder.found_empty(target.local)
    had_ours = hooks.remove_hooks(settings, keep=keep)
    has_edited = hooks.names_a_hook(settings.text)
    if not had_ours:
        return Action.KEPT if has_edited else Action.ABSENT
    is_emptied = not settings.get(()) and hooks.TOP_LEVEL not in keep
    if is_emptied and _BLANK_SETTINGS in keep:
        user_files.write(target.settings, settings.text.replace("{}", "", 1))
    elif is_emptied and not target.settings.is_symlink():
        target.settings.unlink()
    else:
        user_files.write(target.settings, settings.text)
    return Action.KEPT if has_edited else Action.REMOVED
