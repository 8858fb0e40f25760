"""Checks that a CLI is logged in and that its sandbox works, at no token cost."""

import os
import platform
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from okstra.intake.cli_settings import user_settings
from okstra.providers.base import Provider
from okstra.providers.settings import CannotStart, CliSettings
from okstra.providers.shell_sandbox import ISOLATION, is_supported
from okstra.util import log
from okstra.util.text import one_line

PROBE_TIMEOUT_SECONDS = 20
_PACKAGES = {"bwrap": "bubblewrap"}
_OR_UNCONFINED = 'or give "sandbox": false (--no-sandbox) to run its commands with your rights'


def run_probe(
    argv: Sequence[str], env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str] | None:
    """Run a short command. Return None if it cannot be run, or does not answer in time."""
    with (
        log.suppress(OSError, subprocess.TimeoutExpired),
        log.timed("probe.command", command=argv) as outcome,
    ):
        done = subprocess.run(
            argv,
            cwd="/",  # Avoid the project, whose settings could name a command that fetches a key.
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PROBE_TIMEOUT_SECONDS,
        )
        outcome["exit_code"] = done.returncode
        return done
    return None


def find_program(name: str, search_path: str | None = None) -> str | None:
    """Find a program on the PATH, skipping relative entries, which would find project files."""
    folders = search_path.split(os.pathsep) if search_path else os.get_exec_path()
    return shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, folders)))


def version_of(program: str, flag: str = "--version") -> str | None:
    answer = run_probe([program, flag])
    if answer is None or answer.returncode:
        return None
    return one_line((answer.stdout or answer.stderr).strip().partition("\n")[0], 80) or program


def program_of(provider: Provider) -> str:
    return provider.agent_command()[0]


def has_own_login(provider: Provider) -> bool | None:
    """Return whether the user's settings give a login for another service, or None if not set."""
    with log.suppress(CannotStart):  # A broken file is reported when the CLI is about to start.
        env = {**os.environ, **provider.own_env}
        return provider.has_own_login(CliSettings(env, user_settings(provider, env)))
    return None


def is_logged_in(provider: Provider) -> bool | None:
    """Return whether a CLI is logged in, or None if it has no check or that gave no answer."""
    if (has_login := has_own_login(provider)) is not None:
        return has_login and shutil.which(program_of(provider)) is not None
    if provider.key_variable and os.environ.get(provider.key_variable):
        return shutil.which(program_of(provider)) is not None
    answer = run_probe(provider.login_check) if provider.login_check else None
    return answer.returncode == 0 if answer else None


def key_over_subscription(provider: Provider) -> str | None:
    """Return the variable whose key would be billed, although the user also has a subscription."""
    given = [name for name in provider.billed_variables if os.environ.get(name)]
    if not given or has_own_login(provider) is not None:
        return None
    without = {name: value for name, value in os.environ.items() if name not in given}
    answer = run_probe(provider.login_check, without)
    said = answer.stdout + answer.stderr if answer and answer.returncode == 0 else ""
    return given[0] if provider.subscription_name in said else None


def sandbox_fault(provider: Provider) -> CannotStart | None:
    """Return why a CLI's sandbox cannot start, or None if nothing is known against it."""
    answer = run_probe(provider.sandbox_check) if provider.sandbox_check else None
    return provider.sandbox_fault(answer.stderr) if answer and answer.returncode else None


def shell_fault(provider: Provider) -> CannotStart | None:
    """Return why a provider cannot have a sandboxed shell on this machine, or None if it can.

    It runs a short command, so call it in a thread.
    """
    return machine_fault(provider) or sandbox_fault(provider)


def machine_fault(provider: Provider, search_path: str | None = None) -> CannotStart | None:
    """Return what this machine lacks for a provider's sandbox, apart from its `sandbox_check`."""
    if not provider.has_sandbox:
        return CannotStart("it has no sandbox for its commands", Provider.WITHOUT_SANDBOX)
    if provider.uses_okstra_sandbox and not is_supported():
        cause = "the sandbox for its commands needs Linux on x86-64 or ARM64"
        return CannotStart(cause, Provider.WITHOUT_SANDBOX)
    if not (platform.system() == "Linux" and provider.sandbox_programs):
        return None
    found = {name: find_program(name, search_path) for name in provider.sandbox_programs}
    if missing := [_PACKAGES.get(name, name) for name, path in found.items() if not path]:
        return CannotStart(
            f"its sandbox needs {' and '.join(missing)}, which is not installed",
            f"install it, as with `apt install {' '.join(missing)}`, {_OR_UNCONFINED}",
        )
    answer = try_bubblewrap(str(found["bwrap"]))
    if answer and answer.returncode == 0:
        return None
    return broken_sandbox(answer.stderr if answer else "bwrap gave no answer")


def try_bubblewrap(program: str) -> subprocess.CompletedProcess[str] | None:
    """Run an empty command in a sandbox as isolated as those that okstra makes."""
    return run_probe([program, *ISOLATION, "/bin/sh", "-c", ":"])


def broken_sandbox(output: str) -> CannotStart:
    return CannotStart(
        f"its sandbox does not start ({one_line(output) or 'bwrap failed'})",
        f"allow user namespaces, which Docker denies by default, {_OR_UNCONFINED}",
    )
