"""The backends that give each worker a pane. Every guarantee equals `cli-wrapper`'s."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Generic

import anyio

from okstra.backends.base import Backend, Placement, Report, RoundKey, Worker
from okstra.backends.child import ChildBackend
from okstra.backends.multiplexer import WORKER_TAG, P
from okstra.backends.registry import BackendContext
from okstra.backends.screens import Screen, Screens
from okstra.process import wire


def open_tmux_backend(context: BackendContext) -> Backend:
    return PaneBackend(context, context.screens)


class PaneBackend(Backend, Generic[P]):
    """A backend that ties each worker to a pane, which stays open until its round ends.

    The worker runs in an ordinary slot, so no job passes through the multiplexer. It has the pane's
    variables, its output is shown there, and it is ended if the pane closes.
    """

    def __init__(self, context: BackendContext, screens: Screens[P]) -> None:
        self._screens, self._background = screens, context.background
        self._children = ChildBackend(context.layout.workers_lock)

    async def prepare(self) -> None:
        await self._screens.prepare()
        await self._children.prepare()

    @asynccontextmanager
    async def start(self, launch: wire.Launch, placement: Placement) -> AsyncIterator[Worker]:
        await self._screens.prepare()
        screen = await self._screens.open(WORKER_TAG, placement, placement.title)
        launch = launch._replace(relay=True, env=launch.env | screen.holder.variables)
        watching = anyio.CancelScope()
        try:
            async with self._children.start(launch, placement) as child:
                worker = _PaneWorker(child, self._screens, screen, placement)
                self._background.start_soon(worker.stop_with_pane, watching)
                try:
                    yield worker
                finally:
                    watching.cancel()  # Before its slot can go to another job.
        finally:
            self._screens.finish(screen, placement.round)

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        return await self._screens.release(round_key, keep=keep)

    async def aclose(self) -> None:
        try:
            await self._screens.aclose()
        finally:
            await self._children.aclose()


class _PaneWorker(Generic[P]):
    def __init__(
        self, child: Worker, screens: Screens[P], screen: Screen[P], placement: Placement
    ) -> None:
        self._child, self._screens, self._screen = child, screens, screen
        self._placement = placement
        self._is_stopping = False
        self._ended_by: str | None = None

    async def stop_with_pane(self, scope: anyio.CancelScope) -> None:
        with scope:
            await anyio.lowlevel.checkpoint_if_cancelled()  # Its pane may be closed by now.
            ended_by = await self._screen.holder.wait_for_end()
            if not (self._is_stopping or scope.cancel_called):
                self._ended_by = ended_by
                await self.stop()

    async def receive(self) -> Report:
        report = await self._child.receive()
        if isinstance(report, wire.Started):
            self._screens.retitle(self._screen, self._placement.title(report.pid))
        elif isinstance(report, wire.Exited) and report.cause == "stopped" and self._ended_by:
            return report._replace(cause="signalled", detail=self._ended_by)
        return report

    async def stop(self) -> None:
        self._is_stopping = True
        await self._child.stop()

    def show(self, output: bytes) -> None:
        self._screen.holder.show(output, self._placement.secrets)
