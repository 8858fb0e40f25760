"""Which providers can be used on this machine, and so who works when the user names nobody.

`okstra doctor` asks the same functions, so that it cannot disagree with a run.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from okstra.git.command import GitInterrupted
from okstra.intake import readiness
from okstra.intake.config import MergedConfig
from okstra.intake.worker_settings import gather_settings
from okstra.providers.base import AgentOptions, Provider
from okstra.providers.registry import BUILT_IN
from okstra.providers.settings import CannotStart
from okstra.supervisor.worker_env import path_with_extras

_VERSION = re.compile(r"(?<![\d.])(\d+)\.(\d+)\.(\d+)")


class Installation(NamedTuple):
    """What is known of a provider's program, apart from its login."""

    version: str | None
    """None if it is missing, or does not tell its version."""
    obstacle: CannotStart | None = None
    """Why a job would fail on it, even with a login."""


class DefaultRoster(NamedTuple):
    """The workers of a run that names none."""

    names: Sequence[str]
    source: str
    """Where they come from, in words."""
    left_out: Sequence[str] = ()
    """A note for each CLI that is logged in, and yet cannot work here."""


def default_roster(settings: MergedConfig) -> DefaultRoster:
    """The configured roster, else the agent CLIs that are ready, else the installed analysers."""
    if settings.workers:
        return DefaultRoster(settings.workers, "the configured roster")

    def if_logged_in(provider: Provider) -> Installation | None:
        is_logged_in = readiness.is_logged_in(provider)
        return inspect_installation(provider, settings.root) if is_logged_in else None

    with ThreadPoolExecutor() as pool:
        found = dict(zip(BUILT_IN, pool.map(if_logged_in, BUILT_IN.values()), strict=True))
    agents = {name: installed for name, installed in found.items() if installed}
    return choose_roster(agents, lambda name: inspect_installation(BUILT_IN[name], settings.root))


def choose_roster(
    logged_in: Mapping[str, Installation], inspect: Callable[[str], Installation]
) -> DefaultRoster:
    """Choose among the CLIs that are logged in. Analysers are inspected only if none will do."""
    left_out = [
        f"{name} is left out: {obstacle}" for name, (_, obstacle) in logged_in.items() if obstacle
    ]
    if ready := [name for name, installed in logged_in.items() if not installed.obstacle]:
        return DefaultRoster(ready, "the agent CLIs that are installed and logged in", left_out)
    analysers = [name for name, provider in BUILT_IN.items() if provider.is_analyser]
    why = "can work here" if left_out else "is logged in"
    return DefaultRoster(
        [name for name in analysers if not inspect(name).obstacle],
        f"the installed analysers, since no agent CLI {why}",
        left_out,
    )


def inspect_installation(provider: Provider, root: Path) -> Installation:
    """Look for the program, and try its version, settings and sandbox. It costs no tokens."""
    invocation = provider.invocation(AgentOptions())
    program = invocation.argv[0]
    path: str | None
    if invocation.search_own_bin:
        path, install = path_with_extras(os.environ), "pip install ruff bandit"
    else:
        how = f" with `npm install -g {provider.npm_package}`" if provider.npm_package else ""
        path, install = provider.own_env.get("PATH"), f"to use it, install {program}{how}"
    if (found := readiness.find_program(program, path)) is None:
        return Installation(None, CannotStart(f"{program} is not on the PATH", install))
    if (version := readiness.version_of(found)) is None:
        broken = CannotStart(f"`{found} --version` fails or hangs", f"reinstall {program}")
        return Installation(None, broken)
    if provider.is_analyser:
        return Installation(version)
    obstacle = _age_fault(provider, program, version) or _settings_fault(provider, root)
    return Installation(version, obstacle or readiness.sandbox_fault(provider))


def _age_fault(provider: Provider, program: str, version: str) -> CannotStart | None:
    number = _VERSION.search(version)
    if not number or tuple(map(int, number.groups())) >= provider.oldest_version:
        return None
    oldest = ".".join(map(str, provider.oldest_version))
    return CannotStart(
        f"version {number[0]} lacks flags that okstra needs",
        f"update {program} to {oldest} or later",
    )


def _settings_fault(provider: Provider, root: Path) -> CannotStart | None:
    try:
        env = {**os.environ, **provider.own_env}
        settings = gather_settings(provider, root, env, project_root=root)
        provider.invocation(AgentOptions(cwd=str(root), settings=settings))
    except CannotStart as obstacle:
        return obstacle
    except GitInterrupted as error:
        return CannotStart(str(error), "make `git status` work there")
    return None
