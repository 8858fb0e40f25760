"""Checking once in a run that an agent CLI's sandbox works, before any job relies on it."""

import os
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from weakref import WeakKeyDictionary

import anyio

from okstra.backends.base import Backend, Placement, RoundKey
from okstra.process import wire
from okstra.providers.base import DecodedOutcome, FatalError, Notice, Provider
from okstra.providers.settings import CannotStart
from okstra.providers.streams import StderrTail
from okstra.supervisor.monitor import AttemptMonitor
from okstra.util.scratch import scratch_folder

PROBE_TIMEOUT_SECONDS = 10
_PROBE_LOG_BYTES = 2**20


@dataclass(slots=True)
class _SandboxCheck:
    """The result of one sandbox check. Attempts that need it wait at `lock` for the first."""

    lock: anyio.Lock = field(default_factory=anyio.Lock)
    is_done: bool = False
    fault: CannotStart | None = None


_probes: WeakKeyDictionary[Backend, defaultdict[object, _SandboxCheck]] = WeakKeyDictionary()
"""A backend lasts as long as its run, and so do the answers of its probes."""


async def check_sandbox(provider: Provider, env: dict[str, str], backend: Backend) -> None:
    """Raise `CannotStart` if the CLI's sandbox does not work. A run asks once for each environment.

    The stream alone would not do: Codex leaves out a command that its sandbox has refused.
    """
    if not provider.sandbox_check:
        return
    probes = _probes.setdefault(backend, defaultdict(_SandboxCheck))
    probe = probes[provider.sandbox_check, frozenset(env.items())]
    async with probe.lock:
        if not probe.is_done:
            probe.fault, probe.is_done = await _try_sandbox(provider, env, backend), True
    if probe.fault:
        raise CannotStart(probe.fault.cause, probe.fault.cure)


async def _try_sandbox(
    provider: Provider, env: dict[str, str], backend: Backend
) -> CannotStart | None:
    decoder = _ProbeDecoder()
    monitor = AttemptMonitor(decoder, timeout=PROBE_TIMEOUT_SECONDS, idle_timeout=0)
    # Not in the project, whose config could interfere.
    async with scratch_folder(tempfile.gettempdir()) as folder:
        launch = wire.Launch(
            argv=list(provider.sandbox_check),
            cwd=str(folder),
            env=env | {"PWD": str(folder)},
            stdin_path=os.devnull,
            log_path=os.devnull,
            max_log_bytes=_PROBE_LOG_BYTES,
            split_streams=True,
            relay=True,
        )
        placement = Placement("probe", cli=launch.argv[0], role="probe", round=RoundKey(0, 0))
        async with backend.start(launch, placement) as worker:
            await monitor.follow(worker)
    # Any other trouble, such as a missing program, is for the attempt itself to meet and report.
    return provider.sandbox_fault(str(decoder.stderr)) if monitor.exit_code else None


class _ProbeDecoder:
    def __init__(self) -> None:
        self.stderr = StderrTail()

    def feed_stdout(self, data: bytes) -> list[Notice]:
        """The check prints nothing, so this is a wrapper that has taken it for a job."""
        return [FatalError()] if data.lstrip().startswith(b"{") else []

    def feed_stderr(self, data: bytes) -> list[Notice]:
        self.stderr.add(data)
        return []

    def reading(self, exit_code: int, now: datetime) -> DecodedOutcome:
        return DecodedOutcome()
