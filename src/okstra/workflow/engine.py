"""What a `Context` acts on: a running supervisor, or a finished run that is only replayed."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

import anyio

from okstra.backends.base import RoundKey
from okstra.contracts import events as ev
from okstra.journal.checkpoints import GATE_CLEANUP, cleanup
from okstra.journal.layout import RunLayout
from okstra.journal.state import BatchState, RunState, WorkflowState
from okstra.supervisor.context import AnswerChecker, RunContext
from okstra.util import files, threads
from okstra.util.errors import OkstraError

T = TypeVar("T")

_MAX_THREADS = 32
_GRACE_SECONDS = 2
"""How long a cancelled step has to end. That is enough for a git command to notice and stop."""


class StepChanged(OkstraError):
    """A step is not what the journal says it was, so its record cannot be used."""


class Engine(ABC):
    """The run behind a `Context`: its journal's state, and the means to add to it."""

    is_live: bool
    """False if nothing may be done that the journal does not already hold."""

    def __init__(self, layout: RunLayout, state: RunState) -> None:
        if state.workflow is None:
            raise OkstraError(f"{layout.run_id} is a batch of jobs, and has no workflow")
        self.layout, self.state = layout, state
        self.workflow: WorkflowState = state.workflow
        # The supervisor needs the default threads, which slow steps could otherwise use up.
        self._threads = anyio.CapacityLimiter(_MAX_THREADS)

    def require_live(self, step_id: str) -> None:
        """Call this before doing a step that the journal lacks."""
        if not self.is_live:
            raise StepChanged(f'the journal has no record of step "{step_id}" with this input')

    async def in_thread(self, function: Callable[[], T]) -> T:
        """Call a function that blocks. A cancellation waits for it, and does not lose its value."""
        return await threads.in_thread(function, limiter=self._threads)

    async def call_step(self, function: Callable[[], T]) -> T:
        """Call the function of a step. It changes nothing, so a cancellation may abandon it."""
        running = threading.Lock()

        def call() -> T:
            with running:
                return function()

        try:
            return await threads.in_thread(call, abandon_on_cancel=True, limiter=self._threads)
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True):  # We are cancelled, yet have to wait a little.
                await threads.in_thread(running.acquire, True, _GRACE_SECONDS)
            raise

    @abstractmethod
    async def record(self, *events: ev.Event) -> None:
        """Append events to the journal, even in a cancelled scope."""

    @abstractmethod
    async def write_file(self, path: Path, text: str) -> None: ...

    @abstractmethod
    def check_answers(
        self, batches: Collection[BatchState], checks: Mapping[str, AnswerChecker]
    ) -> None:
        """Have the answers of these batches judged by `checks`, which are by worker id."""

    @abstractmethod
    async def wait_for(self, batches: Collection[BatchState]) -> None:
        """Wait until the batches have ended."""

    @abstractmethod
    async def close_panes(self) -> None: ...


class LiveEngine(Engine):
    """An engine under a run's supervisor. What the journal lacks is done now."""

    is_live = True

    def __init__(self, run: RunContext) -> None:
        super().__init__(run.layout, run.state)
        self._run = run

    async def record(self, *events: ev.Event) -> None:
        if await self._run.recorder.record(*events):
            return
        if self.state.has_open_workflow:
            raise OkstraError(f"{events[0].event} cannot follow the journal's other events")
        await anyio.sleep_forever()  # The run has just been cancelled, and so will we be.

    async def write_file(self, path: Path, text: str) -> None:
        def write() -> None:
            path.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(path, text.encode(), durable=True)

        await self.in_thread(write)

    def check_answers(
        self, batches: Collection[BatchState], checks: Mapping[str, AnswerChecker]
    ) -> None:
        self._run.value_checkers.update(dict.fromkeys(batches, checks))
        self._run.recorder.notify()

    async def wait_for(self, batches: Collection[BatchState]) -> None:
        while any(batch.is_open or batch.rounds_in_flight for batch in batches):
            await self._run.recorder.next_change().wait()
        if not self.state.has_open_workflow:
            # A cancelled run closes its jobs, and the workflow must not take that for failures.
            await anyio.sleep_forever()

    async def close_panes(self) -> None:
        rounds = [RoundKey(batch.number, 1) for batch in self.state.batches if not batch.is_open]
        keep, backends = self.workflow.spec.keep_panes, self._run.backends
        closed = [await backends.release(key, keep=keep) for key in rounds]
        await self.record(cleanup(GATE_CLEANUP, sum(closed)))


class ReplayEngine(Engine):
    """An engine that runs nothing and writes nothing. What the journal lacks is an error."""

    is_live = False

    def __init__(self, layout: RunLayout, state: RunState) -> None:
        super().__init__(layout, state)
        self.artifacts: dict[Path, str] = {}
        """The files that the workflow would have written."""

    async def record(self, *events: ev.Event) -> None:
        raise StepChanged(f"the journal has no {events[0].event}")

    async def write_file(self, path: Path, text: str) -> None:
        self.artifacts[path] = text

    def check_answers(
        self, batches: Collection[BatchState], checks: Mapping[str, AnswerChecker]
    ) -> None:
        pass

    async def wait_for(self, batches: Collection[BatchState]) -> None:
        pass

    async def close_panes(self) -> None:
        pass
