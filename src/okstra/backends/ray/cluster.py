"""Joining the cluster that RAY_ADDRESS names, or else one that lives as long as the driver."""

import logging
import os
import sys
from contextlib import AsyncExitStack, aclosing
from functools import partial

import anyio
import ray

from okstra.backends.base import Placement, RoundKey
from okstra.backends.child import ChildBackend
from okstra.backends.ray import access
from okstra.backends.ray.access import Refusal
from okstra.journal.layout import RunLayout
from okstra.process import wire
from okstra.util.scratch import SOCKET_PARENT, scratch_folder
from okstra.util.text import one_line
from okstra.util.threads import in_thread

_JOIN_SECONDS = 60
_HOW_TO_JOIN = "this machine must be one of its nodes, with the same Ray, Python and token"


class Cluster:
    """The driver's membership of a Ray cluster, and the local node if it had to start one."""

    def __init__(self, layout: RunLayout) -> None:
        self._workers_lock = layout.workers_lock
        self._local = AsyncExitStack()

    async def join(self) -> None:
        with anyio.move_on_after(_JOIN_SECONDS):
            if address := access.named_cluster():
                return await self._join_named(address)
            return await _connect(await self._start_local(), "the local cluster cannot be joined")
        raise Refusal(f"the cluster could not be joined in {_JOIN_SECONDS} s; {_HOW_TO_JOIN}")

    async def leave(self) -> None:
        await self._local.aclose()

    async def _join_named(self, address: str) -> None:
        if fault := await in_thread(access.fault_of, address):
            raise Refusal(f"{fault}; {access.HOW_TO_REACH}")
        await _connect(address, f"{address} cannot be joined; {_HOW_TO_JOIN}")

    async def _start_local(self) -> str:
        """Start a node in a slot, which ends all of Ray's processes even if we are killed."""
        folder = await self._local.enter_async_context(scratch_folder(SOCKET_PARENT))
        slots = await self._local.enter_async_context(aclosing(ChildBackend(self._workers_lock)))
        launch = wire.Launch(
            argv=[sys.executable, "-P", "-m", "okstra.backends.ray.local_node", str(folder)],
            cwd="/",
            env=dict(os.environ),
            stdin_path=os.devnull,
            log_path=os.devnull,
            max_log_bytes=sys.maxsize,
            split_streams=True,
            relay=True,
        )
        placement = Placement("", "ray", "", RoundKey(0, 0))
        node = await self._local.enter_async_context(slots.start(launch, placement))
        complaints = b""
        while not isinstance(report := await node.receive(), wire.Exited):
            if isinstance(report, wire.Output) and report.stream == wire.STDOUT:
                return report.data.decode().strip()
            if isinstance(report, wire.Output):
                complaints += report.data
        last_line = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        raise Refusal(f"a local cluster did not start: {last_line or report.detail}")


async def _connect(address: str, if_refused: str) -> None:
    connect = partial(
        ray.init, address, namespace="okstra", log_to_driver=False, logging_level=logging.ERROR
    )
    try:
        await in_thread(connect, abandon_on_cancel=True)
    except Exception as error:  # Ray raises many kinds here, and the bare one too.
        raise Refusal(f"{if_refused}. Ray says: {one_line(str(error), 400)}") from None
