"""How an agent CLI is told of a job's MCP servers, without their secrets on a command line."""

import re
import sys
from collections.abc import Collection, Mapping
from pathlib import PurePath

from okstra.contracts.mcp_servers import McpServer
from okstra.providers.base import AgentOptions
from okstra.providers.settings import CannotStart
from okstra.util.loose_json import Json

_LAUNCHER = PurePath(__file__).parents[1] / "process" / "mcp_launcher.py"
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")


def launcher_file(servers: Collection[str], name: str) -> str:
    """Return the name of the private file that describes a server to the launcher."""
    return f"server-{list(servers).index(name)}.json"


def launcher(job: AgentOptions, name: str) -> list[str]:
    """Return a command that speaks for the server on stdio, unless its transport is "sse"."""
    file = f"{job.private_folder}/{launcher_file(job.mcp_servers, name)}"
    return [sys.executable, "-I", "-S", str(_LAUNCHER), file]


def usual_shape(job: AgentOptions) -> Json:
    """Return the value of `mcpServers` for a private settings file of Claude's or Gemini's."""
    servers: Json = {}
    for name, server in job.mcp_servers.items():
        command, *args = launcher(job, name)
        remote = {"type": server.transport, "url": server.url, "headers": server.headers}
        servers[name] = remote if server.url else {"command": command, "args": args}
    return servers


def unused_name(name: str, taken: Collection[str]) -> str:
    """Rename a server that the CLI would merge with one of the user's own."""
    while name in taken:
        name += "_job"
    return name


def expanded(name: str, server: McpServer, env: Mapping[str, str]) -> McpServer:
    """Fill in each `${NAME}` and `${NAME:-default}`. Raises `CannotStart` if one is not set."""

    def value_of(found: re.Match[str]) -> str:
        if found[2] is not None:
            return env.get(found[1]) or found[2]
        if found[1] not in env:
            cause = f'the MCP server "{name}" needs the variable {found[1]}, which is not set'
            raise CannotStart(cause, 'export it, or put it in the job\'s "env"')
        return env[found[1]]

    def fill(text: str) -> str:
        end = text.rfind("}") + 1  # After it, each `${` would be read to the end in vain.
        return _VARIABLE.sub(value_of, text[:end]) + text[end:]

    return server.model_copy(
        update={
            "command": server.command and fill(server.command),
            "args": list(map(fill, server.args)),
            "env": {key: fill(value) for key, value in server.env.items()},
            "cwd": server.cwd and fill(server.cwd),
            "url": server.url and fill(server.url),
            "headers": {key: fill(value) for key, value in server.headers.items()},
        }
    )
