"""What every backend offers."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, Protocol

from okstra.contracts.events import Event
from okstra.process import wire

Report = wire.Started | wire.Output | wire.Collecting | wire.Exited
Announce = Callable[[Event], Awaitable[object]]


class BackendUnavailable(Exception):
    """Nothing was started, so the attempt can run elsewhere."""


class RoundKey(NamedTuple):
    batch: int
    round: int


class Placement(NamedTuple):
    """Whose attempt it is, for a backend that shows or keeps something."""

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
    """Those that the job or its provider sets. Most others are inherited from this machine."""
    needs_local_disk: bool = False
    """Its folder is a worktree or a checkout that okstra made here."""
    starts_outside: bool = False
    """It starts in an empty folder, to keep its CLI from obeying the project's files."""

    def title(self, pid: int) -> str:
        return f"{self.cli}-{self.role}-{pid}"


class Worker(Protocol):
    async def receive(self) -> Report:
        """The next report. `Exited` is the last, and means that the whole tree is gone."""

    async def stop(self, heed: Callable[[Report], None]) -> None:
        """End the tree unless it is gone, and pass on the remaining reports. Bounded in time."""

    def show(self, output: bytes) -> None:
        """Put output on the worker's screen, if it has one. Never waits."""


class Backend(Protocol):
    async def prepare(self) -> None:
        """Get ready ahead of the first attempt."""

    async def start(self, launch: wire.Launch, placement: Placement) -> Worker:
        """Leaves nothing behind if it raises. Otherwise the caller owes the worker a `stop`."""

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        """Let go of what the round's finished workers hold. Return the number of panes closed."""

    async def aclose(self) -> None: ...
