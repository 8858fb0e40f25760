"""What the scopes of one run share."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio

from okstra.backends.base import Backend
from okstra.journal.environments import Environments
from okstra.journal.layout import RunLayout
from okstra.journal.state import BatchState, RunState
from okstra.supervisor.recorder import Recorder


@dataclass(frozen=True, slots=True)
class RunContext:
    layout: RunLayout
    state: RunState
    recorder: Recorder
    backends: dict[str, Backend]
    inherited_env: dict[str, str]
    environments: Environments
    running_by_provider: Counter[str | None] = field(default_factory=Counter)
    """Running jobs, by provider."""
    active: set[BatchState] = field(default_factory=set)
    """Batches whose scope is open."""
    worktrees: defaultdict[str, anyio.Lock] = field(default_factory=lambda: defaultdict(anyio.Lock))
    """By folder. One job at a time is in a worktree, or its audit could blame the wrong one."""


Workflow = Callable[[RunContext], Awaitable[None]]
"""Runs inside the run's scope and submits its batches. It ends by recording `workflow.ended`."""
