"""One attempt, in the driver: the prompt goes out, and the log and the result come back."""

import hashlib
import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import anyio
from ray.exceptions import RayError

from okstra.backends.link import SLOT_LOST, STOP_WAIT_SECONDS, Link
from okstra.backends.ray.access import Refusal
from okstra.backends.ray.lease import LEASE_SECONDS, RENEWAL_SECONDS
from okstra.backends.ray.node_files import CHUNK_BYTES, RemoteOutputs, ResultFile
from okstra.backends.ray.pool import Actor, Pool
from okstra.backends.ray.remote_launch import RemoteLaunch
from okstra.process import wire
from okstra.util import files
from okstra.util.threads import in_thread

T = TypeVar("T")

_NO_PID = wire.Started(0, None)
"""A node's pid would name a stranger on this machine, so it goes no further."""
_LAST_FETCH_SECONDS = STOP_WAIT_SECONDS - 4
"""How long a result may take after a stop. One that came later could replace a retry's."""


async def unless_hung_up(supervisor: Link, work: Callable[[], Awaitable[T]]) -> T | None:
    """Run `work`. Return None if the supervisor goes away, or asks to stop, before it is done."""
    result, failure = None, None
    async with anyio.create_task_group() as race:

        async def listen() -> None:
            await supervisor.receive()
            race.cancel_scope.cancel()

        race.start_soon(listen)
        try:
            result = await work()
        except Exception as error:  # Raised below as itself, and not inside a group.
            failure = error
        race.cancel_scope.cancel()
    if failure:
        raise failure
    return result


class Relay:
    """The go-between of the supervisor and the actor that runs one attempt."""

    def __init__(self, order: RemoteLaunch, supervisor: Link, pool: Pool) -> None:
        self._order, self._supervisor, self._pool = order, supervisor, pool
        self._result_before = files.fingerprint(order.result_path)
        self._was_stopped = False
        self._collecting = anyio.CancelScope()
        self._disk_fault: wire.Exited | None = None

    async def run(self) -> None:
        """Run the attempt. The supervisor is sent `Exited` only when the remote tree is gone."""
        try:
            actor = await unless_hung_up(
                self._supervisor, lambda: self._pool.take(self._order.resources)
            )
        except Refusal as refusal:
            return await self._supervisor.send(refusal.ending)
        if actor is None:
            return None
        ending = await self._run_on(actor)
        if ending is None:
            await self._pool.write_off(actor)
            loss = f"the loss of its Ray worker or node, on {actor.where.host}"
            ending = wire.Exited(None, "slot-lost", loss)
        elif self._was_stopped or ending.cause in ("signalled", "slot-lost"):
            await self._pool.dismiss(actor)  # A stop that is still on its way would hit the next.
        else:
            await self._pool.put_back(actor)
        if ending.cause == "spawn-failed":
            ending = ending._replace(detail=f"{ending.detail}, on node {actor.where.host}")
        return await self._supervisor.send(self._disk_fault or ending)

    async def _run_on(self, actor: Actor) -> wire.Exited | None:
        """Run the attempt. Return None if the actor is lost, or if our own disk fails."""
        ending = None
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._pass_on_stop, actor)
            tasks.start_soon(self._renew_lease, actor, tasks.cancel_scope)
            try:
                ending = await self._attempt(actor)
            except RayError as error:
                print(f"{actor.where.host}: {error}", file=sys.stderr)
            except OSError as error:  # Our own disk's. The run stops, as it would for any backend.
                self._disk_fault = wire.failure("log-failed", error, error.filename)
            tasks.cancel_scope.cancel()
        return ending

    async def _attempt(self, actor: Actor) -> wire.Exited:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
        log = os.open(self._order.launch.log_path, flags, 0o666)
        try:
            ending = await self._launch(actor) or await self._follow(actor, log)
        finally:
            os.close(log)
        with self._collecting:
            await self._collect(actor)
            return ending
        late = f"its result did not come from the node within {_LAST_FETCH_SECONDS:g} s of its stop"
        return wire.Exited(None, "result-late", late)

    async def _launch(self, actor: Actor) -> wire.Exited | None:
        """Send the prompt and launch the worker. Return an ending if that fails."""
        order = self._order
        for path in {order.prompt_path, order.launch.stdin_path}:
            for chunk in _chunks_of(path):
                fault: wire.Exited | None = await actor.handle.add_to_prompt.remote(path, chunk)
                if fault:
                    return fault
        ending: wire.Exited | None = await actor.handle.launch.remote(order)
        return ending

    async def _follow(self, actor: Actor, log: int) -> wire.Exited:
        """Relay the slot's reports. It reads on only when the last is passed on: back-pressure."""
        launch, inbox, has_started = self._order.launch, bytearray(), False
        while data := await actor.handle.read.remote():
            inbox += data
            while (report := wire.take_message(inbox)) is not None:
                match report:
                    case wire.Started():
                        has_started = True
                        await self._supervisor.send(wire.Ready())  # Its time limits start now.
                        await self._supervisor.send(_NO_PID)
                    case wire.Output():
                        with files.errors_naming_path(Path(launch.log_path)):
                            files.write_all(log, report.data)
                        if launch.relay:
                            await self._supervisor.send(report)
                    case wire.Exited():
                        if has_started:
                            await self._supervisor.send(wire.Collecting())  # And they end now.
                        return report
        return SLOT_LOST

    async def _collect(self, actor: Actor) -> None:
        """Make this disk show the supervisor what the worker left on the node's."""
        outputs: RemoteOutputs = await actor.handle.conclude.remote()
        if outputs.wrote_outside:
            _leave_a_file_in(Path(self._order.launch.cwd))
        if outputs.result:
            await self._fetch(actor, outputs.result)
        elif outputs.result_is_irregular and not self._order.keeps_result_path:
            with suppress(FileExistsError):
                os.mkdir(self._order.result_path)

    async def _fetch(self, actor: Actor, result: ResultFile) -> None:
        path = Path(self._order.result_path)
        if not await in_thread(self._is_here_already, path, result):
            with files.replacing(path, mode=result.mode) as file:
                while chunk := await actor.handle.read_result.remote():
                    file.write(chunk)
        await actor.handle.clear_away.remote()

    def _is_here_already(self, path: Path, result: ResultFile) -> bool:
        """On a shared disk the worker wrote this very file, which may be a link or in use."""
        if files.fingerprint(path) == self._result_before or not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest() == result.digest

    async def _pass_on_stop(self, actor: Actor) -> None:
        stop = await self._supervisor.receive()  # None if it has died; `resume` waits for us.
        self._was_stopped = True
        self._collecting.deadline = anyio.current_time() + _LAST_FETCH_SECONDS
        with suppress(RayError):
            await actor.handle.stop.remote()
        if stop is not None and await self._supervisor.receive() is None:
            self._collecting.cancel()  # It has given up on us.

    async def _renew_lease(self, actor: Actor, attempt: anyio.CancelScope) -> None:
        with suppress(RayError, TimeoutError):
            while True:
                await anyio.sleep(RENEWAL_SECONDS)
                with anyio.fail_after(LEASE_SECONDS):
                    await actor.handle.renew_lease.remote()
        attempt.cancel()


def _leave_a_file_in(outside: Path) -> None:
    """The supervisor looks for a stray write in the empty folder that it made on this machine."""
    outside.chmod(0o700)
    (outside / "written-on-the-node").touch()


def _chunks_of(path: str) -> Iterator[bytes]:
    """Yield a file in pieces: at least one for an empty file, and none for a missing one."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            yield file.read(CHUNK_BYTES)
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")
