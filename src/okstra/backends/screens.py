"""The panes of one run: opening them, writing to them, and releasing them at a round's boundary."""

import shlex
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

from okstra.backends.base import BackendUnavailable, Placement, RoundKey
from okstra.backends.holder_link import HolderLink
from okstra.backends.multiplexer import RUN_ID_TAG, WORKER_ID_TAG, Multiplexer, P
from okstra.backends.pane_layout import PaneLayout
from okstra.backends.tmux import Pane, Tmux
from okstra.contracts import events as ev
from okstra.journal.channel import EventSender
from okstra.journal.layout import RunLayout
from okstra.process.bootstrap import holder_argv
from okstra.util import log
from okstra.util.errors import describe_os_error
from okstra.util.scratch import SOCKET_PARENT, scratch_folder
from okstra.util.threads import in_thread

T = TypeVar("T")

MAX_FINISHED_PANES = 16
"""Past this, the oldest closes before the round boundary, so a big round cannot fill the server."""
_OPENING_AT_ONCE = 8
_CONNECT_SECONDS = 20
_RECHECK_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Screen(Generic[P]):
    """A pane, and the link to the process that holds it open."""

    pane: P
    holder: HolderLink


class Screens(Generic[P]):
    """The panes that one run has opened in one multiplexer."""

    def __init__(
        self, layout: RunLayout, panes: Multiplexer[P], events: EventSender, background: TaskGroup
    ) -> None:
        self._layout, self._panes, self._events = layout, panes, events
        self._background = background
        self._one_at_a_time = anyio.CapacityLimiter(1)
        self._opening = anyio.Semaphore(_OPENING_AT_ONCE)
        self._finished: list[tuple[RoundKey, Screen[P]]] = []
        self._closed_early: Counter[RoundKey] = Counter()

    async def prepare(self) -> None:
        """Make sure that there is a place to open panes in."""

    async def open(self, tag: str, placement: Placement, title: Callable[[int], str]) -> Screen[P]:
        """Open a pane, which outlives its worker: `finish` hands it in for its round to close.

        Until `retitle`, its title has a pid of okstra's own.
        """
        if len(self._finished) >= MAX_FINISHED_PANES:
            round_key, oldest = self._finished.pop(0)
            closed = await self._close([oldest])
            self._closed_early[round_key] += closed
        tags = {
            tag: str(self._layout.run_dir),
            RUN_ID_TAG: self._layout.run_id,
            WORKER_ID_TAG: placement.worker_id,
        }
        async with self._listening() as (listener, argv):
            pane = await self._call(self._panes.open_pane, argv, title, tags)
            return await self._connect(listener, pane)

    def retitle(self, screen: Screen[P], title: str) -> None:
        """Return at once. A worker that is not read meanwhile would seem to run out of time."""
        self._background.start_soon(self._call, self._panes.retitle, screen.pane, title)

    def finish(self, screen: Screen[P], round_key: RoundKey) -> None:
        self._finished.append((round_key, screen))

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        screens = [screen for key, screen in self._finished if key == round_key]
        self._finished = [entry for entry in self._finished if entry[0] != round_key]
        closed = self._closed_early.pop(round_key, 0)
        if not (keep and screens):
            return closed + await self._close(screens)
        # Shielded, because nothing else remembers these panes. They are marked to be kept before
        # their holders end, or tmux would close them.
        with anyio.CancelScope(shield=True):
            if await self._call(self._panes.keep, [screen.pane for screen in screens]):
                run_dir = shlex.quote(str(self._layout.run_dir))
                command = f"okstra trace-cleanup --tagged --run-dir {run_dir}"
                await self._events.record(ev.PanesKept(close_command=command))
            for screen in screens:
                screen.holder.hang_up(keep=True)
                await screen.holder.aclose()
        return closed

    async def aclose(self) -> None:
        finished, self._finished = self._finished, []
        await self._close([screen for _, screen in finished])

    async def _close(self, screens: list[Screen[P]]) -> int:
        """Close the panes and end their holders. Return how many panes were still there."""
        if not screens:
            return 0
        # Shielded, because nothing else remembers these panes or their holders.
        with anyio.CancelScope(shield=True):
            closed = await self._call(self._panes.close, [screen.pane for screen in screens])
            for screen in screens:
                await screen.holder.aclose()
        return closed

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[tuple[socket.socket, list[str]]]:
        """A private socket for one pane, and the command of a holder that connects to it."""
        async with self._opening, AsyncExitStack() as stack:
            try:
                folder = await stack.enter_async_context(scratch_folder(SOCKET_PARENT))
                listener = stack.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(address := f"{folder}/slot")
                listener.listen()
            except OSError as error:
                raise BackendUnavailable(f"no socket: {describe_os_error(error)}") from None
            yield listener, holder_argv(address, self._panes.variables)

    async def _connect(self, listener: socket.socket, pane: P) -> Screen[P]:
        async with AsyncExitStack() as undo:
            undo.push_async_callback(self._discard, pane)
            with log.suppress(OSError), anyio.move_on_after(_CONNECT_SECONDS):
                if holder := await self._accept(listener, pane):
                    undo.push_async_callback(holder.aclose)
                    if await holder.greet():
                        undo.pop_all()
                        return Screen(pane, holder)
            raise BackendUnavailable("the new pane did not start")

    async def _accept(self, listener: socket.socket, pane: P) -> HolderLink | None:
        """None once the pane or its server has died."""
        while True:
            with anyio.move_on_after(_RECHECK_SECONDS):
                await anyio.wait_readable(listener)
                return HolderLink(listener.accept()[0])
            if not await self._call(self._panes.exists, pane):
                return None

    async def _discard(self, pane: P) -> None:
        # Shielded, because a cancellation is one of the reasons for discarding a pane.
        with anyio.CancelScope(shield=True):
            await self._call(self._panes.close, [pane])

    async def _call(self, function: Callable[..., T], *arguments: object) -> T:
        """Call the multiplexer in a thread. A call is never cancelled, so no pane is lost."""
        return await in_thread(function, *arguments, limiter=self._one_at_a_time)


class TmuxScreens(Screens[Pane]):
    """The tmux panes of one run, which the pane backend and the trace panes share."""

    def __init__(
        self,
        layout: RunLayout,
        tmux: Tmux,
        lead: Pane | None,
        events: EventSender,
        background: TaskGroup,
    ) -> None:
        self._tmux_panes = PaneLayout(tmux, lead)
        super().__init__(layout, self._tmux_panes, events, background)
        self._anchoring = anyio.Lock()
        self._own_anchors: list[Screen[Pane]] = []

    async def prepare(self) -> None:
        """Outside tmux, or once the lead's pane is gone, make a session for the run."""
        async with self._anchoring:
            if await self._call(self._tmux_panes.has_anchor):
                return
            async with self._listening() as (listener, argv):
                pane, attach = await self._call(
                    self._tmux_panes.open_session, self._layout.suffix, argv
                )
                screen = await self._connect(listener, pane)
            # It shows no worker. It keeps the session open between rounds, and no longer.
            self._own_anchors.append(screen)
            screen.holder.show(f"okstra run {self._layout.run_id}\n".encode())
            await self._events.record(ev.SessionOpened(attach_command=attach))

    async def aclose(self) -> None:
        await super().aclose()
        anchors, self._own_anchors = self._own_anchors, []
        await self._close(anchors)
