"""`okstra doctor`: running every check, and finding out which providers could answer.

A missing provider is only a warning, since a run needs just one.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from okstra.contracts.batch import Route
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.findings import TaskKind
from okstra.git.command import GitInterrupted
from okstra.intake import readiness
from okstra.intake.config import MergedConfig
from okstra.providers.base import AgentOptions, Provider
from okstra.providers.registry import BUILT_IN
from okstra.providers.settings import CannotStart
from okstra.supervisor.cli_settings import gather_settings
from okstra.supervisor.worker_env import path_with_extras
from okstra.upkeep import doctor_checks as checks
from okstra.upkeep.doctor_checks import CheckResult, find_program, version_of

PHASES: tuple[TaskKind, ...] = get_args(TaskKind)
_GIT_PHASES = ("implementation-planning", "implementation", "final-verification", "release-handoff")


def diagnose(root: Path, phase: str | None) -> list[CheckResult]:
    """Run every check. With a `phase`, what that task type needs fails instead of warning."""
    config, settings = checks.check_config(root)
    needs_git = phase in _GIT_PHASES
    with ThreadPoolExecutor(len(BUILT_IN) + 3) as pool:
        git = pool.submit(checks.check_git, is_needed=needs_git)
        tmux = pool.submit(checks.check_tmux)
        ray = pool.submit(checks.check_ray)
        providers = list(pool.map(partial(_check_built_in, root=root), BUILT_IN, BUILT_IN.values()))
    providers += [_check_user_defined(name, own, root) for name, own in settings.providers.items()]
    usable = [provider.check.name for provider in providers if provider.is_usable]
    has_git = git.result().status == "ok"
    return [
        git.result(),
        *([checks.check_repository(root, is_needed=needs_git)] if has_git else []),
        tmux.result(),
        ray.result(),
        *config,
        checks.check_project(root),
        checks.check_home(),
        *checks.check_worktrees(is_needed=phase == "implementation"),
        checks.check_sandbox(),
        *(provider.check for provider in providers),
        _check_workers(usable, settings, is_needed=phase is not None),
    ]


def _check_workers(usable: list[str], settings: MergedConfig, *, is_needed: bool) -> CheckResult:
    grade = checks.grade_if_missing(is_needed=is_needed)
    if not usable:
        fix = "log in to an agent CLI, or pip install ruff bandit"
        return CheckResult("workers", grade, "no provider is usable", fix)
    absent = [name for name in settings.workers if Route.parse(name).provider not in usable]
    if absent:
        detail = (
            f"the configured roster has {', '.join(absent)}, but only {', '.join(usable)} can run"
        )
        return CheckResult(
            "workers", "warning", detail, 'repair them, or change "workers" in the config'
        )
    return CheckResult("workers", "ok", f"usable: {', '.join(usable)}")


class ProviderStatus(NamedTuple):
    """The result of checking one provider, and whether a run could use it."""

    check: CheckResult
    is_usable: bool


def _check_built_in(name: str, provider: Provider, root: Path) -> ProviderStatus:
    invocation = provider.invocation(AgentOptions())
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
        return ProviderStatus(CheckResult(name, "ok", version), is_usable=True)
    if obstacle := _settings_fault(provider, root) or readiness.sandbox_fault(provider):
        return _unusable(name, f"{version}, but {obstacle.cause}", obstacle.cure)

    by_key = f", or set {provider.key_variable}" if provider.key_variable else ""
    log_in = f"start `{program}` and log in{by_key}"
    if is_logged_in := readiness.is_logged_in(provider):
        return ProviderStatus(CheckResult(name, "ok", f"{version}, logged in"), is_usable=True)
    if readiness.has_own_login(provider) is False:
        fix = "set the variable that `env_key` names in its config"
        return _unusable(name, f"{version}, but its model provider has no key", fix)
    if provider.login_check:
        why = "its login check gives no answer" if is_logged_in is None else "not logged in"
        return _unusable(name, f"{version}, {why}", log_in)
    unknown = CheckResult(name, "warning", f"{version}, login unknown", f"if it fails, {log_in}")
    return ProviderStatus(unknown, is_usable=True)


def _settings_fault(provider: Provider, root: Path) -> CannotStart | None:
    try:
        settings = gather_settings(provider, root, os.environ, project_root=root)
        provider.invocation(AgentOptions(cwd=str(root), settings=settings))
    except CannotStart as obstacle:
        return obstacle
    except GitInterrupted as error:
        return CannotStart(str(error), "make `git status` work there")
    return None


def _check_user_defined(name: str, definition: ProviderDefinition, root: Path) -> ProviderStatus:
    """Look for a user's provider without running it.

    Its command could cost money, or come from a cloned repository.
    """
    command = definition.command
    if isinstance(command, str):
        return ProviderStatus(CheckResult(name, "ok", "a shell command, not tried"), is_usable=True)
    program = command[0]
    # A job starts in the project's root, wherever okstra was called.
    if found := find_program(str(root / program) if "/" in program else program):
        return ProviderStatus(CheckResult(name, "ok", f"{found}, not tried"), is_usable=True)
    return _unusable(name, f"{program} is not found", "install it, or correct its `command`")


def _unusable(name: str, detail: str, fix: str) -> ProviderStatus:
    return ProviderStatus(CheckResult(name, "warning", detail, fix), is_usable=False)
