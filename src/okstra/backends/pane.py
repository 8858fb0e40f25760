"""The `tmux-pane` backend. Each pane runs a slot, so every guarantee equals `cli-wrapper`'s."""

from okstra.backends.base import Placement, Report, RoundKey, Worker
from okstra.backends.link import SlotWorker
from okstra.backends.screens import Screen, Screens
from okstra.backends.tmux import WORKER_TAG
from okstra.process import wire


class PaneBackend:
    def __init__(self, screens: Screens, umask: int) -> None:
        self._screens, self._umask = screens, umask

    async def prepare(self) -> None:
        await self._screens.ensure_anchor()

    async def start(self, launch: wire.Launch, placement: Placement) -> Worker:
        await self.prepare()
        screen = await self._screens.open(WORKER_TAG, placement, placement.title)
        await screen.link.send(
            launch._replace(relay=True, umask=self._umask, own_variables=("TMUX", "TMUX_PANE"))
        )
        return _PaneWorker(self._screens, screen, placement)

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        return await self._screens.release(round_key, keep=keep)

    async def aclose(self) -> None:
        await self._screens.aclose()


class _PaneWorker(SlotWorker):
    def __init__(self, screens: Screens, screen: Screen, placement: Placement) -> None:
        super().__init__(screen.link, lambda _: screens.finish(screen, placement.round))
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
