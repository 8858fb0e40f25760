"""The interface between the supervisor and a backend."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from okstra.process import wire

Report = wire.Started | wire.Output | wire.Collecting | wire.Exited
"""What a worker tells the supervisor."""


class BackendUnavailable(Exception):
    """A backend cannot start the attempt. Nothing was started, so it can run on another."""


class RoundKey(NamedTuple):
    """A round of a run, by the number of its batch and its own number."""

    batch: int
    round: int


class Placement(NamedTuple):
    """What a backend needs to know about a job in order to place it and to label its pane."""

    worker_id: str
    cli: str
    role: str
    round: RoundKey
    secrets: tuple[str, ...] = ()
    wants_trace: bool = False
    resources: Mapping[str, float] = {}
    result_path: str = ""
    """Where the worker may write its result. Absolute."""
    job_variables: tuple[str, ...] = ()
    """The environment variables that the job or its provider sets, as opposed to inherited ones."""
    needs_local_disk: bool = False
    """Its folder is a worktree or a checkout that okstra made here."""
    starts_outside: bool = False
    """It starts in an empty folder, to keep its CLI from obeying the project's files."""
    inherits_forge_tokens: bool = False
    """On another machine, it may keep the tokens for GitHub and GitLab that it finds there."""

    def title(self, pid: int) -> str:
        return f"{self.cli}-{self.role}-{pid}"


class Worker(Protocol):
    """A process tree that a backend has started for one attempt."""

    async def receive(self) -> Report:
        """Return the next report. `Exited` is the last, and means that the whole tree is gone.

        Cancelling this must not lose a report.
        """

    async def stop(self) -> None:
        """Begin to end the tree. `receive` then gives the remaining reports, in bounded time."""

    def show(self, output: bytes) -> None:
        """Put output on the worker's screen, if it has one. Never waits."""


class Backend(ABC):
    """A place where attempts run. Each run has its own instance, and only `start` is required."""

    is_remote = False
    """Whether its workers run on another machine, and so cannot read this one's files."""
    needs_backoff = True
    """Whether to wait before a failed attempt is retried, so that its cause can pass."""

    @abstractmethod
    def start(
        self, launch: wire.Launch, placement: Placement
    ) -> AbstractAsyncContextManager[Worker]:
        """Start a worker for an `async with` block. However the block ends, its tree is gone.

        The backend writes the worker's output to `launch.log_path`, and with `launch.relay` also
        reports it. Entering may raise `BackendUnavailable`, and then leaves nothing behind.
        """

    async def prepare(self) -> None:
        """Get ready ahead of the first attempt."""
        return

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        """Let go of what the round's finished workers hold. Return the number of panes closed."""
        return 0

    async def aclose(self) -> None:
        """Let go of everything, at the end of the run."""
        return
