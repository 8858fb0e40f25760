"""The sandbox in which `--reproduce` and `okstra fix` run the commands that models wrote."""

import platform
from collections.abc import Sequence
from pathlib import Path

from okstra.contracts.workflow_spec import AgentTools, ReproductionSandbox
from okstra.intake import readiness
from okstra.providers import shell_sandbox
from okstra.util.text import one_line


def find_sandbox(tools: AgentTools) -> ReproductionSandbox:
    """Look for a sandbox that works on this machine. It runs a short command."""
    if not tools.sandbox:
        return ReproductionSandbox(fault="--no-sandbox was given")
    if not shell_sandbox.is_supported():
        return ReproductionSandbox(fault="it needs Linux on x86-64 or ARM64")
    if (program := readiness.find_program("bwrap")) is None:
        return ReproductionSandbox(fault="bubblewrap is not installed")
    answer = readiness.try_bubblewrap(program)
    if answer is None or answer.returncode:
        said = one_line(answer.stderr) if answer else "no answer"
        return ReproductionSandbox(fault=f"bubblewrap does not start: {said}")
    return ReproductionSandbox(program=program, has_network=tools.network)


def describe_sandbox(sandbox: ReproductionSandbox) -> str:
    if sandbox.program is None:
        return f"--reproduce has no sandbox ({sandbox.fault}), so its commands have your rights"
    network = "with" if sandbox.has_network else "without"
    return f"--reproduce runs its commands in a sandbox {network} the network"


def prepare_sandbox(copy: Path) -> None:
    """Make the files that `confined` needs for a copy. They lie beside it."""
    private = _private_folder(copy)
    (private / shell_sandbox.COMMANDS_TMP).mkdir(parents=True, exist_ok=True)
    (private / shell_sandbox.FILTER).write_bytes(shell_sandbox.socket_filter(platform.machine()))


def confined(
    command: Sequence[str],
    sandbox: ReproductionSandbox | None,
    copy: Path,
    prepared: Path | None = None,
) -> list[str]:
    """Wrap a command so that it writes only in `copy`, and in a `TMPDIR` of its own.

    `prepared` is the path that `prepare_sandbox` was given, if that was not `copy`.
    """
    if sandbox is None or sandbox.program is None:
        return list(command)
    private = _private_folder(prepared or copy)
    return [
        # bubblewrap takes its filter of system calls only as an open file.
        *("/bin/sh", "-c", 'exec "$@" 9<"$0"', str(private / shell_sandbox.FILTER)),
        *(sandbox.program, *shell_sandbox.ISOLATION),
        *(["--share-net"] if sandbox.has_network else []),
        *shell_sandbox.mounts(str(copy), str(private), []),
        # Go builds nothing without a cache that it can write. This one goes with the sandbox.
        *("--setenv", "GOCACHE", str(private / "go-build")),
        *("--seccomp", "9", "--", *command),
    ]


def _private_folder(copy: Path) -> Path:
    return copy.with_name(f"{copy.name}.sandbox")
