"""The answers that a script can give, and the backend that gives them in place of a process."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Final

import anyio
from pydantic_core import to_json

from okstra.backends.base import Backend, Placement, Report, Worker
from okstra.process import wire


@dataclass(frozen=True, slots=True)
class Exit:
    """The answer of a job that ends with this exit code, after printing `output`."""

    code: int
    output: str = ""


class Attempts:
    """One answer for each attempt of a job. The last one also serves any further attempt."""

    def __init__(self, first: object, *later: object) -> None:
        self.answers = (first, *later)


class _Real(Enum):
    REAL = "REAL"


REAL: Final = _Real.REAL
"""The answer of a command that is to be run as it would be outside a test."""


@dataclass(frozen=True, slots=True)
class ScriptedJob:
    """One attempt of a job, as a script is asked for its answer."""

    id: str
    attempt: int
    """The first is 1."""
    prompt: str
    """Empty for a command."""
    command: list[str]
    cwd: Path
    duty: str
    """In okstra's own workflows, what the job is for, such as "analysis" or "implement"."""
    env: dict[str, str] = field(repr=False)


class ScriptedBackend(Backend):
    """The backend of a script. It starts a process only for the answer `REAL`."""

    needs_backoff = False

    def __init__(self, answer: Callable[[ScriptedJob], Awaitable[object]], real: Backend) -> None:
        self._answer, self._real = answer, real

    @asynccontextmanager
    async def start(self, launch: wire.Launch, placement: Placement) -> AsyncIterator[Worker]:
        job = ScriptedJob(
            id=placement.worker_id,
            attempt=int(launch.env.get("OKSTRA_ATTEMPT", 1)),
            prompt=Path(launch.stdin_path).read_bytes().decode(),
            command=launch.argv,
            cwd=Path(launch.cwd),
            duty=launch.env.get("OKSTRA_DUTY", placement.role),
            env=launch.env,
        )
        async with AsyncExitStack() as stack:

            async def work() -> Worker:
                if (answer := await self._answer(job)) is REAL:
                    return await stack.enter_async_context(self._real.start(launch, placement))
                return _FinishedWorker(launch, _as_exit(answer))

            yield _AnsweringWorker(work)

    async def aclose(self) -> None:
        await self._real.aclose()


class _AnsweringWorker:
    """A worker that runs while the script works out its answer, so the job's time limits apply."""

    def __init__(self, work: Callable[[], Awaitable[Worker]]) -> None:
        self._work: Callable[[], Awaitable[Worker]] | None = work
        self._worker: Worker | None = None
        self._is_stopped = False

    async def receive(self) -> Report:
        if self._worker is None:
            if self._is_stopped:
                return wire.Exited(None, "stopped")
            work, self._work = self._work, None
            # Only a limit or a cancel cuts the work short, and `stop` follows. It is not repeated.
            while work is None:
                await anyio.sleep_forever()
            self._worker = await work()
        return await self._worker.receive()

    async def stop(self) -> None:
        self._is_stopped = True
        if self._worker:
            await self._worker.stop()

    def show(self, output: bytes) -> None:
        pass


class _FinishedWorker:
    """A worker that has printed its answer and exited before anyone looks."""

    def __init__(self, launch: wire.Launch, ending: Exit) -> None:
        output = ending.output.encode()
        Path(launch.log_path).write_bytes(output)
        # An agent that fails says why on stderr, and that is where its decoder looks.
        stream = wire.STDERR if ending.code and launch.split_streams else wire.STDOUT
        self._reports: deque[Report] = deque()
        if output and launch.relay:
            self._reports.append(wire.Output(stream, output))
        self._reports.append(wire.Exited(ending.code, "exited"))

    async def receive(self) -> Report:
        return self._reports.popleft()

    async def stop(self) -> None:
        pass

    def show(self, output: bytes) -> None:
        pass


def _as_exit(answer: object) -> Exit:
    if isinstance(answer, Exit):
        return answer
    return Exit(0, answer if isinstance(answer, str) else to_json(answer, by_alias=True).decode())
