"""Decides which agents of an implementation get a shell, before the run starts."""

from collections.abc import Mapping

from okstra.contracts.batch import Route
from okstra.contracts.receipt import AgentAccess
from okstra.contracts.workflow_spec import Role, RoleRoutes
from okstra.providers.base import Provider
from okstra.workflow.tools import ToolCheck, describe_shell

WRITING_ROLES: tuple[Role, ...] = ("implement", "fix", "escalation")


def decide_access(
    check: ToolCheck, roles: Mapping[Role, RoleRoutes], agents: Mapping[str, Provider]
) -> list[AgentAccess]:
    """Return the access of each executor, and of each reviewer if the user asked for a shell.

    An executor gets a shell wherever its sandbox works. If the user has asked for a shell, one
    that cannot have it is a fault in `check`.
    """

    def taking(*wanted: Role) -> dict[str, Provider]:
        routes = (Route.parse(route) for role in wanted for route in roles[role].routes)
        return {route.provider: agents[route.provider] for route in routes}

    asked, executors = check.options.access, taking(*WRITING_ROLES)
    check.refuse_access("read", "an executor has to edit files; use write or shell")
    check.require_servers(agents)
    if asked in ("read", "write"):
        check.refuse_shell_flags_without_shell()
        reason = "--access write"
        return [
            AgentAccess(role="executor", provider=name, access="write", reason=reason)
            for name in executors
        ]
    if asked or check.shell_flags:
        check.require_shell(executors)
    decided = []
    for name, provider in executors.items():
        fault = None if asked or check.shell_flags else check.shell_fault(provider)
        reason = fault[0] if fault else describe_shell(check.tools)
        decided.append(
            AgentAccess(
                role="executor", provider=name, access="write" if fault else "shell", reason=reason
            )
        )
    for name, provider in taking("review").items() if asked else ():
        fault = check.shell_fault(provider)
        reason = fault[0] if fault else describe_shell(check.tools)
        decided.append(
            AgentAccess(
                role="reviewer", provider=name, access="read" if fault else "shell", reason=reason
            )
        )
    return decided


def describe_access(one: AgentAccess) -> str:
    return f"as {one.role}, {one.provider} has {one.access} access ({one.reason})"
