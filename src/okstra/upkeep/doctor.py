"""Whether okstra can work here, and for a task type, whether that can."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import get_args

from okstra.contracts.batch import Route
from okstra.contracts.findings import TaskKind
from okstra.intake.config import MergedConfig
from okstra.providers.registry import BUILT_IN
from okstra.upkeep import doctor_checks as checks
from okstra.upkeep.doctor_checks import Check
from okstra.upkeep.doctor_cluster import check_ray
from okstra.upkeep.doctor_providers import examine_built_in, examine_defined

PHASES: tuple[TaskKind, ...] = get_args(TaskKind)
_GIT_PHASES = ("implementation-planning", "implementation", "final-verification", "release-handoff")


def diagnose(root: Path, phase: str | None) -> list[Check]:
    config, settings = checks.check_config(root)
    needs_git = phase in _GIT_PHASES
    with ThreadPoolExecutor(len(BUILT_IN) + 3) as pool:
        git = pool.submit(checks.check_git, is_needed=needs_git)
        tmux = pool.submit(checks.check_tmux)
        ray = pool.submit(check_ray)
        candidates = list(
            pool.map(partial(examine_built_in, root=root), BUILT_IN, BUILT_IN.values())
        )
    candidates += [examine_defined(name, own, root) for name, own in settings.providers.items()]
    usable = [candidate.check.name for candidate in candidates if candidate.is_usable]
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
        *(candidate.check for candidate in candidates),
        _check_workers(usable, settings, is_needed=phase is not None),
    ]


def _check_workers(usable: list[str], settings: MergedConfig, *, is_needed: bool) -> Check:
    grade = checks.lacking(is_needed=is_needed)
    if not usable:
        fix = "log in to an agent CLI, or pip install ruff bandit"
        return Check("workers", grade, "no provider is usable", fix)
    absent = [name for name in settings.workers if Route.parse(name).provider not in usable]
    if absent:
        detail = (
            f"the configured roster has {', '.join(absent)}, but only {', '.join(usable)} can run"
        )
        return Check("workers", "warning", detail, 'repair them, or change "workers" in the config')
    return Check("workers", "ok", f"usable: {', '.join(usable)}")
