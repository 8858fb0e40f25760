"""The answers that a script can give, and the backend that gives them in place of a process."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Final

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
        answer = await self._answer(job)
        if answer is REAL:
            async with self._real.start(launch, placement) as worker:
                yield worker
        else:
            yield _FinishedWorker(launch, _as_exit(answer))

    async def aclose(self) -> None:
        await self._real.aclose()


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
