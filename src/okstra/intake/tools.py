"""Checks that a job's tools (its shell, MCP servers and arguments) fit its providers."""

from collections.abc import Iterator, Mapping

from okstra.contracts.jobs import Job
from okstra.contracts.mcp_servers import McpServer
from okstra.contracts.validation import format_path
from okstra.intake.shape import JobEntry
from okstra.providers.base import Provider
from okstra.util.errors import Fault

TOOL_FIELDS = frozenset({"access", "network", "sandbox", "mcp_servers", "args", "variant"})
"""A job that sets none of these has nothing to check here."""


def tool_faults(entry: JobEntry, providers: Mapping[str, tuple[str, Provider]]) -> Iterator[Fault]:
    """Yield the contradictions in a job's tools.

    `providers` has the name and the provider of each known route, by the key that names it.
    """
    for key, message in _contradictions(entry, providers):
        yield Fault(message, entry.label, key)


def server_faults(servers: Mapping[str, McpServer]) -> Iterator[tuple[str, str]]:
    """Yield the key and the message of each contradiction within a server."""
    for name, server in servers.items():
        for path, message in server.contradictions():
            yield format_path(("mcpServers", name, *path)), message


def _contradictions(
    entry: JobEntry, providers: Mapping[str, tuple[str, Provider]]
) -> Iterator[tuple[str, str]]:
    job = entry.job
    if job.command and not job.provider:
        for key in _keys_in_use(job):
            yield key, _NOT_FOR_COMMANDS.get(key, "only a job with a provider can have this")
        return
    yield from server_faults(job.mcp_servers)
    if job.access != "shell" and "access" not in entry.faulty_keys:
        needs_shell = f'needs "access": "shell", and this job has "{job.access}"'
        if job.network:
            yield "network", f"it lets commands reach the network, so it {needs_shell}"
        if job.sandbox is False:
            yield "sandbox", f"false lets commands run unconfined, so it {needs_shell}"
    elif job.network is False and job.sandbox is False:
        yield "network", 'only the sandbox can keep commands off the network; remove "sandbox"'
    for route_key, (name, provider) in providers.items():
        is_own = route_key == "provider"
        for key, message in _beyond(provider, job, is_own=is_own):
            yield key if is_own else route_key, f"{name} {message}"


_NOT_FOR_COMMANDS = {
    "access": 'only a job with a provider can have "shell": a command runs with your rights',
    "args": 'only a job with a provider can have this; put the arguments in "command"',
}


def _keys_in_use(job: Job) -> list[str]:
    in_use = {
        "access": job.access == "shell",
        "network": job.network is not None,
        "sandbox": job.sandbox is not None,
        "mcpServers": job.mcp_servers,
        "args": job.args,
        "variant": job.variant,
    }
    return [key for key, is_used in in_use.items() if is_used]


def _beyond(provider: Provider, job: Job, *, is_own: bool) -> Iterator[tuple[str, str]]:
    """Yield what the job asks that one of its providers cannot give."""
    if provider.is_analyser:
        for key in _keys_in_use(job):
            yield key, f'is an analyser, which has no use for "{key}"'
        return
    if job.access == "shell" and job.sandbox is not False and not provider.has_sandbox:
        yield "access", f"has no sandbox for its commands; {Provider.WITHOUT_SANDBOX}"
    if job.mcp_servers and not provider.mcp_transports:
        yield "mcpServers", "cannot be given MCP servers; name them in its own settings"
    elif "sse" not in provider.mcp_transports:
        for name, server in job.mcp_servers.items():
            if server.transport == "sse":
                yield f"mcpServers.{name}", 'cannot reach an "sse" server; use its "http" address'
    # A variant and arguments belong to one CLI, so a fallback is not given them.
    if is_own and job.variant and not provider.takes_variant:
        yield "variant", "takes no variant"
