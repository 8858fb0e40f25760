"""`okstra doctor`: running every check, and finding out which providers could answer.

A missing provider is only a warning, since a run needs just one.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from okstra.contracts.batch import Route
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.findings import TaskKind
from okstra.intake import readiness
from okstra.intake.config import MergedConfig
from okstra.providers.base import Provider
from okstra.providers.registry import BUILT_IN, provider_named
from okstra.upkeep import doctor_checks as checks
from okstra.upkeep.doctor_checks import CheckResult
from okstra.workflow.default_roster import Installation, choose_roster, inspect_installation

PHASES: tuple[TaskKind, ...] = get_args(TaskKind)
_GIT_PHASES = ("implementation-planning", "implementation", "final-verification", "release-handoff")


class Diagnosis(NamedTuple):
    """All that `okstra doctor` has found out."""

    checks: list[CheckResult]
    default_workers: list[str]
    """The roster of a run that names no workers."""
    agents: list[str]
    """The routes worth a live try: those of that roster, and the user's own providers."""


class ProviderStatus(NamedTuple):
    """The result of checking one provider, and whether a run could use it."""

    checks: list[CheckResult]
    is_usable: bool
    """Whether a job that names it could succeed."""
    installation: Installation = Installation(None)
    is_logged_in: bool = False


def diagnose(root: Path, phase: str | None) -> Diagnosis:
    """Run every check. With a `phase`, what that task type needs fails instead of warning."""
    config, settings = checks.check_config(root)
    needs_git = phase in _GIT_PHASES
    # A project's definition is never tried, since its `env` could choose the program to run.
    extended = {
        name: it
        for name, it in settings.providers.items()
        if it.extends and name not in settings.project_providers
    }
    with ThreadPoolExecutor(len(BUILT_IN) + len(extended) + 4) as pool:
        git = pool.submit(checks.check_git, is_needed=needs_git)
        tmux = pool.submit(checks.check_tmux)
        cmux = pool.submit(checks.check_cmux)
        ray = pool.submit(checks.check_ray)
        found = pool.map(partial(_check_built_in, root=root), BUILT_IN, BUILT_IN.values())
        tried = {
            name: pool.submit(_check_extended, name, it, root) for name, it in extended.items()
        }
        built_in = dict(zip(BUILT_IN, found, strict=True))
    own = {
        name: tried[name].result() if name in tried else _check_user_defined(name, it, root)
        for name, it in settings.providers.items()
    }
    providers = built_in | own
    usable = [name for name, status in providers.items() if status.is_usable]
    logged_in = {name: it.installation for name, it in built_in.items() if it.is_logged_in}
    roster = settings.workers or list(
        choose_roster(logged_in, lambda name: built_in[name].installation).names
    )
    has_git = git.result().status == "ok"
    results = [
        git.result(),
        *([checks.check_repository(root, is_needed=needs_git)] if has_git else []),
        tmux.result(),
        *cmux.result(),
        ray.result(),
        *config,
        checks.check_project(root),
        checks.check_home(),
        *checks.check_worktrees(is_needed=phase == "implementation"),
        checks.check_sandbox(),
        *(check for status in providers.values() for check in status.checks),
        _check_workers(usable, roster, is_needed=phase is not None),
    ]
    return Diagnosis(results, roster, _agents_to_try(roster, usable, settings))


def _check_workers(usable: list[str], roster: list[str], *, is_needed: bool) -> CheckResult:
    if not usable:
        grade = checks.grade_if_missing(is_needed=is_needed)
        fix = (
            "set up one agent CLI, as shown above; "
            "to review Python without an agent, pip install ruff bandit"
        )
        return CheckResult("workers", grade, "no agent is ready, so no review can start", fix)
    if absent := [name for name in roster if Route.parse(name).provider not in usable]:
        detail = (
            f"the configured roster has {', '.join(absent)}, but only {', '.join(usable)} can run"
        )
        return CheckResult(
            "workers", "warning", detail, 'repair them, or change "workers" in the config'
        )
    in_roster = {Route.parse(name).provider for name in roster}
    by_name = ", ".join(name for name in usable if name not in in_roster)
    if not roster:
        fix = 'give --workers, or put them under "workers" in the config'
        return CheckResult("workers", "warning", f"usable only when named: {by_name}", fix)
    detail = f"usable: {', '.join(roster)}" + (f"; only when named: {by_name}" if by_name else "")
    return CheckResult("workers", "ok", detail)


def _agents_to_try(roster: list[str], usable: list[str], settings: MergedConfig) -> list[str]:
    """List the routes for `--live`, less a project's own providers, which run only when named."""
    in_roster = {Route.parse(route).provider for route in roster}
    others = [
        name for name in usable if name not in in_roster and name not in settings.project_providers
    ]
    known = {*BUILT_IN, *settings.providers}
    return [
        route
        for route in [*roster, *others]
        if (name := Route.parse(route).provider) in known
        and not provider_named(name, settings.providers.get(name)).is_analyser
    ]


def _check_built_in(
    name: str, provider: Provider, root: Path, *, has_own_settings: bool = False
) -> ProviderStatus:
    """Check a built-in CLI. With `has_own_settings`, it may have a login that no check sees."""
    version, obstacle = installation = inspect_installation(provider, root)
    if obstacle:
        detail = f"{version}, but {obstacle.cause}" if version else obstacle.cause
        return ProviderStatus(
            [CheckResult(name, "warning", detail, obstacle.cure)], False, installation
        )
    if provider.is_analyser:
        return ProviderStatus([CheckResult(name, "ok", str(version))], True, installation)
    if has_own_settings:
        found = CheckResult(name, "ok", f"{version}, login not tried")
        return ProviderStatus([found, _check_shell(name, provider)], True, installation)
    is_logged_in = readiness.is_logged_in(provider)
    login, is_usable = _check_login(name, provider, str(version), is_logged_in=is_logged_in)
    more = _check_use(name, provider) if is_usable else []
    return ProviderStatus([login, *more], is_usable, installation, bool(is_logged_in))


def _check_extended(name: str, definition: ProviderDefinition, root: Path) -> ProviderStatus:
    provider = provider_named(name, definition)
    has_own_settings = bool(definition.env or definition.args)
    return _check_built_in(name, provider, root, has_own_settings=has_own_settings)


def _check_login(
    name: str, provider: Provider, version: str, *, is_logged_in: bool | None
) -> tuple[CheckResult, bool]:
    """Return the check, and whether a job that names the provider could succeed."""
    if is_logged_in:
        return CheckResult(name, "ok", f"{version}, logged in"), True
    by_key = f", or set {provider.key_variable}" if provider.key_variable else ""
    log_in = f"start `{readiness.program_of(provider)}` and log in{by_key}"
    if readiness.has_own_login(provider) is False:
        fix = "set the variable that `env_key` names in its config"
        detail = f"{version}, but its model provider has no key"
        return CheckResult(name, "warning", detail, fix), False
    if provider.login_check:
        why = "its login check gives no answer" if is_logged_in is None else "not logged in"
        return CheckResult(name, "warning", f"{version}, {why}", log_in), False
    fix = f"try it with `okstra doctor --live`; if it fails, {log_in}"
    return CheckResult(name, "warning", f"{version}, login unknown", fix), True


def _check_use(name: str, provider: Provider) -> list[CheckResult]:
    """Check for what does not stop a usable CLI, but may surprise its user."""
    results = [_check_shell(name, provider)]
    if variable := readiness.key_over_subscription(provider):
        detail = f"{variable} is set, so its key is billed and your subscription is not used"
        results.append(CheckResult(f"{name} billing", "warning", detail, f"unset {variable}"))
    return results


def _check_shell(name: str, provider: Provider) -> CheckResult:
    if fault := readiness.shell_fault(provider):
        detail = f"{fault.cause}, so as an executor it edits files but runs no command"
        return CheckResult(f"{name} shell", "warning", detail, fault.cure)
    return CheckResult(f"{name} shell", "ok", "its commands can run in a sandbox")


def _check_user_defined(name: str, definition: ProviderDefinition, root: Path) -> ProviderStatus:
    """Look for a user's provider without running it.

    Its command could cost money, or come from a cloned repository.
    """
    command = definition.command or [readiness.program_of(provider_named(name, definition))]
    if isinstance(command, str):
        return ProviderStatus([CheckResult(name, "ok", "a shell command, not tried")], True)
    program = command[0]
    # A job starts in the project's root, wherever okstra was called.
    place = str(root / program) if "/" in program else program
    if found := readiness.find_program(place, definition.env.get("PATH")):
        return ProviderStatus([CheckResult(name, "ok", f"{found}, not tried")], True)
    fix = "install it, or correct its `command`"
    return ProviderStatus([CheckResult(name, "warning", f"{program} is not found", fix)], False)
