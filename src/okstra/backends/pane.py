"""The `tmux-pane` backend. Each pane runs a slot, so every guarantee equals `cli-wrapper`'s."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from okstra.backends.base import Backend, Placement, Report, RoundKey, Worker
from okstra.backends.link import SlotWorker
from okstra.backends.registry import BackendContext
from okstra.backends.screens import Screen, Screens
from okstra.backends.tmux import WORKER_TAG
from okstra.process import wire


class PaneBackend(Backend):
    """The backend that runs each worker in a tmux pane, which stays open until its round ends."""

    def __init__(self, context: BackendContext) -> None:
        self._screens, self._umask = context.screens, context.umask

    async def prepare(self) -> None:
        await self._screens.ensure_anchor()

    @asynccontextmanager
    async def start(self, launch: wire.Launch, placement: Placement) -> AsyncIterator[Worker]:
        await self.prepare()
        launch = launch._replace(relay=True, umask=self._umask, own_variables=("TMUX", "TMUX_PANE"))
        screen = await self._screens.open(WORKER_TAG, placement, placement.title)
        try:
            await screen.link.send(launch)
            async with _PaneWorker(self._screens, screen, placement) as worker:
                yield worker
        finally:
            self._screens.finish(screen, placement.round)

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        return await self._screens.release(round_key, keep=keep)


class _PaneWorker(SlotWorker):
    def __init__(self, screens: Screens, screen: Screen, placement: Placement) -> None:
        super().__init__(screen.link)
        self._screens, self._screen, self._placement = screens, screen, placement

    async def receive(self) -> Report:
        report = await super().receive()
        if isinstance(report, wire.Started):
            await self._screens.retitle(self._screen, self._placement.title(report.pid))
        elif isinstance(report, wire.Exited) and report.detail == "SIGHUP":
            return report._replace(detail="the closing of its pane")
        return report

    def show(self, output: bytes) -> None:
        self._screen.show(output, self._placement.secrets)
