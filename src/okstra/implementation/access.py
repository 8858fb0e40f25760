"""Decides which agents of an implementation get a shell, before the run starts."""

from collections.abc import Mapping
from typing import Literal

from okstra.contracts.batch import Route
from okstra.contracts.jobs import Access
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
    reviewers = taking("review") if asked else {}
    return [
        *(_access(check, "executor", name, provider) for name, provider in executors.items()),
        *(_access(check, "reviewer", name, provider) for name, provider in reviewers.items()),
    ]


def _access(
    check: ToolCheck, role: Literal["executor", "reviewer"], name: str, provider: Provider
) -> AgentAccess:
    """Give an agent a shell if it can have one, and otherwise the least that its role needs."""
    # `require_shell` has already tried the executors' sandboxes if the user asked for a shell.
    is_checked = role == "executor" and (check.options.access or check.shell_flags)
    if not is_checked and (fault := check.shell_fault(provider)):
        access: Access = "write" if role == "executor" else "read"
        return AgentAccess(role=role, provider=name, access=access, reason=fault.cause)
    return AgentAccess(role=role, provider=name, access="shell", reason=describe_shell(check.tools))


def describe_access(one: AgentAccess) -> str:
    return f"as {one.role}, {one.provider} has {one.access} access ({one.reason})"
