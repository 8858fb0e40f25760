"""The sandbox of a Claude Code worker's commands, given the user's and the project's settings."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from okstra.providers import claude_settings, shell_sandbox
from okstra.providers.base import AgentOptions
from okstra.providers.settings import CliSettings, SettingsFile, texts_at
from okstra.providers.shell_sandbox import PathRule, ShellScript
from okstra.util.loose_json import Json, object_at
from okstra.util.scopes import covers

_WILDCARD = re.compile(r"[*?[]")
_RUN_BY_THE_NEXT_SESSION = (".claude", ".mcp.json")


class Shell(NamedTuple):
    """What confines the commands: keys for `--settings`, and perhaps okstra's script."""

    settings: Json
    env: dict[str, str]
    script: ShellScript | None = None


def shell_for(job: AgentOptions) -> Shell:
    """Choose the sandbox. Of the user's and the project's settings, only denials are kept."""
    if not job.sandbox:
        return Shell({"sandbox": {"enabled": False}}, {})
    settings = job.settings
    # Claude does not give its sandbox the rules of --disallowedTools, so they are repeated here.
    domains = [domain for _, domain in _given(settings, "network", "deniedDomains")]
    unreadable = [*_paths(settings, "denyRead"), *claude_settings.denied_globs("Read", settings)]
    unreadable += map(str, job.hidden)
    unwritable = [*_paths(settings, "denyWrite"), *claude_settings.denied_globs("Edit", settings)]
    # On Linux, Claude's sandbox has only an HTTP proxy, so no database or local server is in reach.
    # But only that proxy can keep a domain out.
    if job.network and not domains and shell_sandbox.is_supported():
        return _in_okstras_sandbox(job, unreadable, unwritable)
    sandbox = {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "filesystem": {"disabled": False, "denyRead": unreadable, "denyWrite": unwritable},
        "network": {
            "allowedDomains": ["*"] if job.network else [],
            "deniedDomains": domains,
            "allowLocalBinding": job.network,
        },
    }
    # By default, the commands of all sessions would share one writable folder in /tmp.
    tmp = f"{job.private_folder}/{shell_sandbox.CLI_TMP}"
    return Shell({"sandbox": sandbox}, {"TMPDIR": tmp, "CLAUDE_CODE_TMPDIR": tmp})


def _in_okstras_sandbox(job: AgentOptions, unreadable: list[str], unwritable: list[str]) -> Shell:
    unwritable = [*unwritable, *(f"{job.cwd}/{name}" for name in _RUN_BY_THE_NEXT_SESSION)]
    hidden, hidden_globs = _split(unreadable)
    read_only, read_only_globs = _split(unwritable)

    def rule_for(path: PurePath) -> PathRule:
        text = str(path).lstrip("/")
        if hidden_globs and covers(hidden_globs, text):
            return "hidden"
        return "read-only" if read_only_globs and covers(read_only_globs, text) else None

    script = ShellScript(
        hidden=hidden,
        read_only=read_only,
        rule_for=rule_for if hidden_globs or read_only_globs else None,
    )
    env = {
        "CLAUDE_CODE_SHELL": f"{job.private_folder}/{shell_sandbox.SHELL}",
        "CLAUDE_CODE_TMPDIR": f"{job.private_folder}/{shell_sandbox.CLI_TMP}",
    }
    return Shell({"sandbox": {"enabled": False}}, env, script)


def _split(globs: list[str]) -> tuple[list[PurePath], list[str]]:
    """Separate the plain paths from the patterns, for which files must be searched."""
    trimmed = [glob.removesuffix("/**") for glob in globs]
    plain = [PurePath("/", one.lstrip("/")) for one in trimmed if not _WILDCARD.search(one)]
    return plain, [one for one in trimmed if _WILDCARD.search(one)]


def _paths(settings: CliSettings, key: str) -> list[str]:
    home = settings.env.get("HOME", "~")
    return [
        home + path[1:] if path.startswith("~/") else str(file.folder / path)
        for file, path in _given(settings, "filesystem", key)
    ]


def _given(settings: CliSettings, section: str, key: str) -> Iterator[tuple[SettingsFile, str]]:
    for file in (*settings.user, *settings.project):
        given = object_at(object_at(file.as_json(), "sandbox"), section)
        yield from ((file, text) for text in texts_at(given, key))
