"""The supervisor's end of the `ray` backend. It talks to a driver process, never to Ray."""

import math
import os
import pickle
import secrets
import socket
import subprocess
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from okstra.backends.base import Backend, BackendUnavailable, Placement, Report, Worker
from okstra.backends.link import SLOT_LOST, Link, SlotWorker
from okstra.backends.ray import access
from okstra.backends.ray.lease import LAPSE_SECONDS
from okstra.backends.ray.remote_launch import PACKAGE_FOLDER, RemoteLaunch
from okstra.backends.registry import BackendContext
from okstra.journal.layout import RunLayout
from okstra.process import wire
from okstra.process.bootstrap import PYTHON
from okstra.providers.registry import login_variables
from okstra.util import log
from okstra.util.threads import in_thread

_REFUSAL_STANDS_SECONDS = 5
_LOCAL_PATHS = ("OKSTRA_HOME", "OKSTRA_TMUX_SOCKET", "OKSTRA_CMUX_SOCKET")


class RayBackend(Backend):
    """The backend that runs workers on the nodes of a Ray cluster.

    It joins the cluster at the first attempt, and not in `prepare`: joining takes seconds, for
    which neither `--detach` nor other jobs should wait.
    """

    is_remote = True

    def __init__(self, context: BackendContext) -> None:
        self._layout, self._umask = context.layout, context.umask
        self._driver: _Driver | None = None
        self._turn = anyio.Lock()

    @asynccontextmanager
    async def start(self, launch: wire.Launch, placement: Placement) -> AsyncIterator[Worker]:
        """Yield once the attempt runs, so no wait for a node counts against its time limits."""
        link = await self._launch(launch, placement)
        if isinstance(link, _Refused):
            yield link
            return
        try:
            async with SlotWorker(link) as worker:
                yield worker
        finally:
            link.close()

    async def _launch(self, launch: wire.Launch, placement: Placement) -> "Link | _Refused":
        if placement.needs_local_disk:
            raise BackendUnavailable("its worktree or checkout is on the supervisor's disk")
        if not access.is_installed():
            reason = f"it is not installed; {access.HOW_TO_INSTALL}"
            return _Refused(access.Refusal(reason, is_permanent=True).ending)
        async with self._turn:
            if self._driver is None or self._driver.is_spent:
                await self.aclose()
                self._driver = await in_thread(_Driver, self._layout)
            if refused := await self._driver.refusal():
                return refused
            link = await self._driver.hand_over(self._order(launch, placement))
        try:
            answer = await link.receive()
        except BaseException:
            await link.aclose()  # It may have been launched in this very moment.
            raise
        if isinstance(answer, wire.Ready):
            return link
        link.close()
        # A driver that dies with an order in hand may have launched it, so that is a loss.
        return _Refused(answer if isinstance(answer, wire.Exited) else SLOT_LOST)

    async def aclose(self) -> None:
        if self._driver:
            await self._driver.aclose()

    def _order(self, launch: wire.Launch, placement: Placement) -> RemoteLaunch:
        usual_result = self._layout.root / self._layout.worker(placement.worker_id).result
        return RemoteLaunch(
            launch._replace(env=travelling(launch.env, placement.job_variables), umask=self._umask),
            resources={name: amount for name, amount in placement.resources.items() if amount},
            result_path=placement.result_path,
            keeps_result_path=Path(placement.result_path) != usual_result,
            starts_outside=placement.starts_outside,
            package_folder=PACKAGE_FOLDER,
            inherits_forge_tokens=placement.inherits_forge_tokens,
        )


class _Driver:
    """The process that talks to Ray. Its control socket is its lifeline."""

    def __init__(self, layout: RunLayout) -> None:
        self._layout = layout
        self._control, theirs = socket.socketpair()
        run = [str(layout.root), layout.task_key, layout.task_type, str(layout.seq)]
        with theirs, _driver_log(layout).open("ab") as output:
            self._process = subprocess.Popen(
                [*PYTHON, "-P", "-m", "okstra.backends.ray.driver", *run],
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                cwd="/",
                env=_driver_environment(),
                start_new_session=True,  # A kill of our process group must leave it to clean up.
            )
        self._link = Link(self._control)
        self._has_joined = False
        self._refused: _Refused | None = None
        self._refused_until = -math.inf

    @property
    def is_spent(self) -> bool:
        """A refusal stands for a while, so that a long queue does not start a driver per job."""
        if self._refused:
            return anyio.current_time() > self._refused_until
        return self._has_joined and not self._link.is_alive()

    async def refusal(self) -> "_Refused | None":
        """Wait until it has joined the cluster, or has failed to."""
        if not (self._has_joined or self._refused):
            with log.timed("ray.join", driver_pid=self._process.pid):
                answer = await self._link.receive()
            self._has_joined = isinstance(answer, wire.Ready)
            if not self._has_joined:
                death = access.Refusal(f"okstra's driver has died; see {_driver_log(self._layout)}")
                ending = answer if isinstance(answer, wire.Exited) else death.ending
                self._refused = _Refused(ending)
                self._refused_until = anyio.current_time() + _REFUSAL_STANDS_SECONDS
        return self._refused

    async def hand_over(self, order: RemoteLaunch) -> Link:
        """Send the driver an attempt, and return its link, which tells if the driver is gone."""
        ours, theirs = socket.socketpair()
        # Shielded, because the driver would wait for the rest of an order that was cut short.
        with anyio.CancelScope(shield=True), suppress(ConnectionError):
            with theirs:
                await anyio.wait_writable(self._control)
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
            await in_thread(ours.sendall, pickle.dumps(order))
        return Link(ours)

    async def aclose(self) -> None:
        self._link.close()
        # Shielded, because the driver leaves only when every remote tree is gone.
        with anyio.move_on_after(LAPSE_SECONDS, shield=True):
            while self._process.poll() is None:
                await anyio.sleep(0.01)


@dataclass(frozen=True, slots=True)
class _Refused:
    """A worker that stands for an attempt that was never seen to start, and reports only why."""

    ending: wire.Exited

    async def receive(self) -> Report:
        return self.ending

    async def stop(self) -> None:
        pass

    def show(self, output: bytes) -> None:
        pass


def _driver_log(layout: RunLayout) -> Path:
    return layout.run_dir / f"logs/ray-{layout.suffix}.log"


def _driver_environment() -> dict[str, str]:
    """Ray reads these as it is imported. A local cluster inherits them."""
    env = os.environ | {
        "RAY_USAGE_STATS_ENABLED": "0",
        # On Linux too. Otherwise Ray replaces 127.0.0.1 with the address of its route to 8.8.8.8.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    if access.named_cluster():
        return env
    # Every user of this machine can reach the loopback address.
    return env | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


def travelling(env: Mapping[str, str], job_variables: Collection[str]) -> dict[str, str]:
    """Select the variables to send to a node: the job's own, the providers' logins, and okstra's.

    The rest, such as PATH and HOME, describe this machine and would mislead on another.
    """
    logins = login_variables()
    return {
        name: value
        for name, value in env.items()
        if name in job_variables
        or name in logins
        or (name.startswith("OKSTRA_") and name not in _LOCAL_PATHS)
    }
