"""The reading of an MCP config file, as other MCP clients write it."""

from pathlib import Path
from typing import Any

from okstra.contracts import documents
from okstra.contracts.jobs import JobDefaults
from okstra.contracts.mcp_servers import McpServer, secrets_in
from okstra.contracts.validation import Faults
from okstra.intake.tools import server_faults
from okstra.providers.settings import without_comments
from okstra.util import log
from okstra.util.errors import BadInput, Fault

_WRAPPERS = ("mcpServers", "servers", "mcp_servers")
_SPELLINGS = {
    "httpUrl": "url",
    "serverUrl": "url",
    "http_headers": "headers",
    "transport": "type",
    "transportType": "type",
}
_OF_OTHER_CLIENTS = frozenset(
    {"disabled", "enabled", "description", "timeout", "trust", "autoApprove", "alwaysAllow"}
    | {"startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec", "required"}
)
"""Keys that other clients add. None of them limits what a server that is enabled may do."""


def read_mcp_config(path: Path) -> dict[str, McpServer]:
    """Return the enabled servers of a file, by name. Raises `BadInput` with all of its faults.

    The file holds `{"mcpServers": {...}}` or only the inner object. It may have comments.
    """
    text = documents.read_file(path)
    if path.suffix.lower() == ".toml":
        document = documents.parse(text, str(path))
    else:
        document = documents.parse_json_object(without_comments(text), str(path))
    faults = Faults.of_flaws(document.flaws)
    checked = faults.validate(JobDefaults, {"mcpServers": _servers_in(document.value)}).model
    servers = checked.mcp_servers if checked else {}
    faults.extend(Fault(message, key=key) for key, message in server_faults(servers))
    if faults:
        raise BadInput.listing(str(path), faults)
    if not servers:
        raise BadInput(f'{path} names no enabled server; expected {{"mcpServers": {{NAME: ...}}}}')
    log.hide(secrets_in(servers))
    return servers


def _servers_in(top: dict[str, Any]) -> object:
    if isinstance(nested := top.get("mcp"), dict) and "servers" in nested:
        top = nested  # This is where VS Code's settings.json has them.
    bare = {key: value for key, value in top.items() if key != "$schema"}
    servers = next((top[key] for key in _WRAPPERS if key in top), bare)
    if not isinstance(servers, dict):
        return servers
    return {
        name: _in_our_words(server) if isinstance(server, dict) else server
        for name, server in servers.items()
        if not _is_disabled(server)
    }


def _is_disabled(server: object) -> bool:
    return isinstance(server, dict) and (
        server.get("disabled") is True or server.get("enabled") is False
    )


def _in_our_words(server: dict[str, Any]) -> dict[str, Any]:
    # A key keeps its spelling if ours is there as well, so that it is reported and not lost.
    ours = {
        key if _SPELLINGS.get(key) in server else _SPELLINGS.get(key, key): value
        for key, value in server.items()
        if key not in _OF_OTHER_CLIENTS
    }
    return ours | {"type": "http"} if ours.get("type") == "streamableHttp" else ours
