"""The `cmux-pane` backend: the pane backend, with a watch on what cmux leaves running."""

from collections.abc import Callable
from typing import NoReturn

import anyio

from okstra.backends.base import Backend, BackendUnavailable, Placement
from okstra.backends.cmux import Cmux, CmuxLayout
from okstra.backends.holder_link import HolderLink
from okstra.backends.pane import PaneBackend
from okstra.backends.registry import BackendContext
from okstra.backends.screens import Screen, Screens
from okstra.process import wire

_POLL_SECONDS = 1


def open_cmux_backend(context: BackendContext) -> Backend:
    try:
        cmux = Cmux.from_environment()
    except BackendUnavailable as cause:
        return _NoCmux(str(cause))
    return PaneBackend(context, CmuxScreens(context, CmuxLayout(cmux)))


class _NoCmux(Backend):
    """The backend where there is no cmux. It refuses each attempt, which then runs as a child."""

    def __init__(self, why: str) -> None:
        self._why = why

    def start(self, launch: wire.Launch, placement: Placement) -> NoReturn:
        raise BackendUnavailable(self._why)


class CmuxScreens(Screens[str]):
    """The cmux panes of one run.

    cmux keeps a terminal running after its tab, its pane, its workspace and even its server have
    gone. So this looks for terminals that nobody can see, and hangs up on their holders.
    """

    def __init__(self, context: BackendContext, panes: CmuxLayout) -> None:
        super().__init__(context.layout, panes, context.events, context.background)
        self._cmux_panes = panes
        self._holders: dict[str, HolderLink] = {}
        self._watching = anyio.CancelScope()
        context.background.start_soon(self._end_lost_terminals)

    async def open(
        self, tag: str, placement: Placement, title: Callable[[int], str]
    ) -> Screen[str]:
        screen = await super().open(tag, placement, title)
        self._holders[screen.pane] = screen.holder
        return screen

    async def aclose(self) -> None:
        self._watching.cancel()
        await super().aclose()

    async def _end_lost_terminals(self) -> None:
        with self._watching:
            while True:
                await anyio.sleep(_POLL_SECONDS)
                if self._holders:
                    for pane in await self._call(self._cmux_panes.lost, list(self._holders)):
                        self._holders.pop(pane).hang_up()
