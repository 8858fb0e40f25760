"""Whether each provider could answer. A missing one is a warning: a run needs only one."""

import os
from pathlib import Path
from typing import NamedTuple

from okstra.contracts.config import ProviderDefinition
from okstra.git.command import GitInterrupted
from okstra.intake import readiness
from okstra.providers.base import Provider
from okstra.providers.settings import CannotStart
from okstra.supervisor.cli_settings import gather_settings
from okstra.supervisor.worker_env import path_with_extras
from okstra.upkeep.doctor_checks import Check, find_program, version_of


class Candidate(NamedTuple):
    check: Check
    is_usable: bool


def examine_built_in(name: str, provider: Provider, root: Path) -> Candidate:
    invocation = provider.invocation(model=None, access="read", cwd="/")
    program = invocation.argv[0]
    if invocation.search_own_bin:
        path, install = path_with_extras(os.environ), "pip install ruff bandit"
    else:
        path, install = None, f"install {program}, to use it"
    if (found := find_program(program, path)) is None:
        return _unusable(name, f"{program} is not on the PATH", install)
    if (version := version_of(found)) is None:
        return _unusable(name, f"`{found} --version` fails or hangs", f"reinstall {program}")
    if provider.is_analyser:
        return Candidate(Check(name, "ok", version), is_usable=True)
    if obstacle := _settings_fault(provider, root) or readiness.sandbox_fault(provider):
        return _unusable(name, f"{version}, but {obstacle.cause}", obstacle.cure)

    by_key = f", or set {provider.key_variable}" if provider.key_variable else ""
    log_in = f"start `{program}` and log in{by_key}"
    if is_logged_in := readiness.is_logged_in(provider):
        return Candidate(Check(name, "ok", f"{version}, logged in"), is_usable=True)
    if readiness.has_own_login(provider) is False:
        fix = "set the variable that `env_key` names in its config"
        return _unusable(name, f"{version}, but its model provider has no key", fix)
    if provider.login_check:
        why = "its login check gives no answer" if is_logged_in is None else "not logged in"
        return _unusable(name, f"{version}, {why}", log_in)
    unknown = Check(name, "warning", f"{version}, login unknown", f"if it fails, {log_in}")
    return Candidate(unknown, is_usable=True)


def _settings_fault(provider: Provider, root: Path) -> CannotStart | None:
    try:
        settings = gather_settings(provider, root, os.environ, project_root=root)
        provider.invocation(model=None, access="read", cwd=str(root), settings=settings)
    except CannotStart as obstacle:
        return obstacle
    except GitInterrupted as error:
        return CannotStart(str(error), "make `git status` work there")
    return None


def examine_defined(name: str, definition: ProviderDefinition, root: Path) -> Candidate:
    """It is only looked for. Its command could cost money, or come from a cloned repository."""
    command = definition.command
    if isinstance(command, str):
        return Candidate(Check(name, "ok", "a shell command, not tried"), is_usable=True)
    program = command[0]
    # A job starts in the project's root, wherever okstra was called.
    if found := find_program(str(root / program) if "/" in program else program):
        return Candidate(Check(name, "ok", f"{found}, not tried"), is_usable=True)
    return _unusable(name, f"{program} is not found", "install it, or correct its `command`")


def _unusable(name: str, detail: str, fix: str) -> Candidate:
    return Candidate(Check(name, "warning", detail, fix), is_usable=False)
