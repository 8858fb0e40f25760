"""The overrides that keep a Codex worker from the user's and the project's unsafe settings."""

import json
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from okstra.providers import mcp
from okstra.providers.base import AgentOptions
from okstra.providers.settings import CliSettings
from okstra.providers.shell_sandbox import COMMANDS_TMP
from okstra.util.loose_json import object_at, text_at

_NEED_NO_CHATGPT_LOGIN = ("ollama", "lmstudio", "amazon-bedrock")


def user_files(home: PurePath, env: Mapping[str, str]) -> list[PurePath]:
    own = PurePath(env.get("CODEX_HOME") or home / ".codex")
    return [own / "config.toml", PurePath("/etc/codex/config.toml")]


def overrides(job: AgentOptions) -> Iterator[str]:
    """Yield the values for `-c` that turn off project config, MCP servers and extra access."""
    settings = job.settings
    # A trusted folder's config can start MCP commands, also for a job in one of its subfolders.
    folders = dict.fromkeys([job.cwd, *map(str, settings.folders)])
    yield f"projects={_table(dict.fromkeys(folders, 'trust_level=' + _quoted('untrusted')))}"
    # MCP servers run outside the sandbox. An empty table would be merged, so each must be named.
    servers = [name for file in settings.user for name in object_at(file.as_toml(), "mcp_servers")]
    if entries := dict.fromkeys(servers, "enabled=false") | dict(_own_servers(job)):
        yield f"mcp_servers={_table(entries)}"
    yield "features.plugins=false"  # Plugins and apps bring MCP servers of their own.
    yield "features.apps=false"
    yield f"sandbox_workspace_write.network_access={json.dumps(job.network)}"
    if job.access == "shell":  # A login shell may reset the PATH, and lose the project's tools.
        yield "allow_login_shell=false"
    if job.access != "shell" or not job.sandbox:
        yield "sandbox_workspace_write.writable_roots=[]"
        return
    # Other projects and okstra's private files may be in /tmp, so commands get their own folder.
    tmp = _quoted(f"{job.private_folder}/{COMMANDS_TMP}")
    yield f"sandbox_workspace_write.writable_roots=[{tmp}]"
    yield "sandbox_workspace_write.exclude_slash_tmp=true"
    yield "sandbox_workspace_write.exclude_tmpdir_env_var=true"
    yield f"shell_environment_policy.set.TMPDIR={tmp}"


def _own_servers(job: AgentOptions) -> Iterator[tuple[str, str]]:
    """Yield the name and the keys of each of the job's servers.

    Even one with an address goes through the launcher, as `-c` would show that address to anybody.
    """
    users = [object_at(file.as_toml(), "mcp_servers") for file in job.settings.user]
    remote = [name for servers in users for name in servers if "url" in object_at(servers, name)]
    for name in job.mcp_servers:
        command, *args = map(_quoted, mcp.launcher(job, name))
        keys = [f"command={command}", f"args=[{','.join(args)}]", "enabled=true", "required=true"]
        # Without this mode, only tools that are marked read-only may be called.
        keys += ['default_tools_approval_mode="approve"', "startup_timeout_sec=60"]
        yield mcp.unused_name(name, remote), ",".join(keys)


def _table(entries: Mapping[str, str]) -> str:
    """Write an inline TOML table, because a dotted key cannot hold a name with a dot in it."""
    return "{" + ",".join(f"{_quoted(name)}={{{entry}}}" for name, entry in entries.items()) + "}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def has_own_login(settings: CliSettings) -> bool | None:
    """Return whether the user's `model_provider` has its key, or None if Codex's login counts."""
    configs = [file.as_toml() for file in settings.user]
    name = next(filter(None, (text_at(config, "model_provider") for config in configs)), "")
    if name in _NEED_NO_CHATGPT_LOGIN:
        return True
    definitions = (object_at(object_at(config, "model_providers"), name) for config in configs)
    definition = next(filter(None, definitions), {})
    if variable := text_at(definition, "env_key"):
        return bool(settings.env.get(variable))
    return True if definition and not definition.get("requires_openai_auth") else None
