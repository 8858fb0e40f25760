"""The tools that a request gives to its agents: a shell, the network, and MCP servers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from okstra.contracts.jobs import Access
from okstra.contracts.mcp_servers import McpServer
from okstra.contracts.workflow_spec import AgentTools
from okstra.intake import readiness
from okstra.providers.base import Provider
from okstra.providers.settings import CannotStart
from okstra.util.errors import BadInput, Fault
from okstra.workflow.options import RunOptions


@dataclass(slots=True)
class ToolCheck:
    """Checks the tools that a request asks for against the providers that would use them.

    `faults` collects whatever contradicts, so that the request can list it with its own.
    """

    options: RunOptions
    faults: list[Fault] = field(default_factory=list)
    servers: dict[str, McpServer] = field(default_factory=dict)
    """They may hold secrets, so the spec has only their names."""

    def __post_init__(self) -> None:
        if (path := self.options.mcp_config) is None:
            return
        from okstra.intake.mcp_config import read_mcp_config

        try:
            self.servers = read_mcp_config(Path(path))
        except BadInput as error:
            texts = [f"{path}: {fault}" for fault in error.faults] or [str(error)]
            self.faults += [Fault(text, key="--mcp-config") for text in texts]

    @property
    def tools(self) -> AgentTools | None:
        """What the spec keeps, or None if nothing was asked for."""
        given = self.options
        tools = AgentTools(
            access=given.access,
            network=given.network,
            sandbox=given.sandbox,
            mcp_servers=list(self.servers),
        )
        return None if tools == AgentTools() else tools

    @property
    def shell_flags(self) -> list[str]:
        """The flags given that make sense only where commands run."""
        flags = {"--network": self.options.network, "--no-sandbox": not self.options.sandbox}
        return list(filter(flags.get, flags))

    def refuse_access(self, access: Access, why: str) -> None:
        if self.options.access == access:
            self.faults.append(Fault(why, key="--access"))

    def refuse_shell_flags_without_shell(self, needs: str = "--access shell") -> None:
        if self.options.access != "shell":
            message = f"this is about the commands that are run, so it needs {needs}"
            self.faults += [Fault(message, key=flag) for flag in self.shell_flags]

    def require_shell(self, agents: Mapping[str, Provider]) -> None:
        for name, provider in agents.items():
            if fault := self.shell_fault(provider):
                message = f"{name} cannot have a shell: {fault}"
                self.faults.append(Fault(message, key="--access"))

    def shell_fault(self, provider: Provider) -> CannotStart | None:
        """Return why a provider cannot have a shell, and the cure. It may run a short command."""
        return readiness.shell_fault(provider) if self.options.sandbox else None

    def require_servers(self, agents: Mapping[str, Provider]) -> None:
        self.faults += [Fault(text, key="--mcp-config") for text in self._unreachable(agents)]

    def _unreachable(self, agents: Mapping[str, Provider]) -> Iterator[str]:
        for name, provider in agents.items():
            if self.servers and not provider.mcp_transports:
                yield f"{name} cannot be given MCP servers; use another provider"
            elif "sse" not in provider.mcp_transports:
                streamed = (
                    key for key, server in self.servers.items() if server.transport == "sse"
                )
                yield from (f'{name} cannot reach "{key}", an "sse" server' for key in streamed)


def describe_shell(tools: AgentTools | None) -> str:
    """Say how far the commands of an agent with a shell can reach."""
    if tools and not tools.sandbox:
        return "with no sandbox, so its commands have your rights"
    return f"in a sandbox {'with' if tools and tools.network else 'without'} the network"
