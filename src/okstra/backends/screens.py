"""The panes of one run: opening them, writing to them, and releasing them at a round's boundary."""

import os
import shlex
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import anyio

from okstra.backends.base import BackendUnavailable, Placement, RoundKey
from okstra.backends.link import Link
from okstra.backends.pane_layout import PaneLayout
from okstra.backends.scratch import SOCKET_PARENT, scratch_folder
from okstra.backends.tmux import RUN_ID_TAG, WORKER_ID_TAG, Pane, Tmux
from okstra.contracts import events as ev
from okstra.journal.channel import EventSender
from okstra.journal.layout import RunLayout
from okstra.process.bootstrap import guardian_argv
from okstra.util import log
from okstra.util.errors import describe_os_error
from okstra.util.text import printable, redact

T = TypeVar("T")

MAX_FINISHED_PANES = 16
"""Past this, the oldest closes before the round boundary, so a big round cannot fill the server."""
_OPENING_AT_ONCE = 8
_CONNECT_SECONDS = 20
_RECHECK_SECONDS = 0.1
_SHOWN_BYTES = 16 * 1024


@dataclass(slots=True)
class Screen:
    """A pane, its terminal, and the link to the slot in it. If we die, the slot closes the pane."""

    pane: Pane
    link: Link
    terminal: int | None

    def show(self, output: bytes, secrets: tuple[str, ...] = ()) -> None:
        if self.terminal is not None:
            text = redact(output[-_SHOWN_BYTES:].decode(errors="replace"), secrets)
            with suppress(OSError):  # The pane is slow or gone. The log has every byte.
                os.write(self.terminal, printable(text).encode())

    async def aclose(self) -> None:
        if self.terminal is not None:
            os.close(self.terminal)
            self.terminal = None
        await self.link.aclose()


class Screens:
    """The tmux panes of one run, which the pane backend and the trace panes share."""

    def __init__(
        self, layout: RunLayout, tmux: Tmux, lead: Pane | None, events: EventSender
    ) -> None:
        self._layout, self._events = layout, events
        self._panes = PaneLayout(tmux, lead)
        self._turn = anyio.CapacityLimiter(1)
        self._opening = anyio.Semaphore(_OPENING_AT_ONCE)
        self._anchoring = anyio.Lock()
        self._own_anchors: list[Screen] = []
        self._finished: list[tuple[RoundKey, Screen]] = []
        self._closed_early: Counter[RoundKey] = Counter()

    async def ensure_anchor(self) -> None:
        """Outside tmux, or once the lead's pane is gone, make a session for the run."""
        async with self._anchoring:
            if await self._in_turn(self._panes.has_anchor):
                return
            async with self._listening() as (listener, argv):
                pane, attach = await self._in_turn(
                    self._panes.open_session, self._layout.suffix, argv
                )
                screen = await self._connect(listener, pane)
            # Its slot runs nothing. It keeps the session open between rounds, and no longer.
            self._own_anchors.append(screen)
            screen.show(f"okstra run {self._layout.run_id}\n".encode())
            await self._events.record(ev.SessionOpened(attach_command=attach))

    async def open(self, tag: str, placement: Placement, title: Callable[[int], str]) -> Screen:
        """Open a pane, which outlives its worker: `finish` hands it in for its round to close.

        Until `retitle`, its title has the pane's own pid.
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
            pane = await self._in_turn(self._panes.open_pane, argv, title, tags)
            return await self._connect(listener, pane)

    async def retitle(self, screen: Screen, title: str) -> None:
        # Shielded, because the caller has received a report that a cancellation would lose.
        with anyio.CancelScope(shield=True):
            await self._in_turn(self._panes.retitle, screen.pane, title)

    def finish(self, screen: Screen, round_key: RoundKey) -> None:
        self._finished.append((round_key, screen))

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        screens = [screen for key, screen in self._finished if key == round_key]
        self._finished = [entry for entry in self._finished if entry[0] != round_key]
        closed = self._closed_early.pop(round_key, 0)
        if not (keep and screens):
            return closed + await self._close(screens)
        # Shielded, because nothing else remembers these panes. They are marked to be kept before
        # their slots end, or tmux would close them.
        with anyio.CancelScope(shield=True):
            if await self._in_turn(self._panes.keep, [screen.pane for screen in screens]):
                run_dir = shlex.quote(str(self._layout.run_dir))
                command = f"okstra trace-cleanup --tagged --run-dir {run_dir}"
                await self._events.record(ev.PanesKept(close_command=command))
            for screen in screens:
                await screen.aclose()
        return closed

    async def aclose(self) -> None:
        await self._close([screen for _, screen in self._finished] + self._own_anchors)

    async def _close(self, screens: list[Screen]) -> int:
        """Close the panes and end their slots. Return how many panes were still there."""
        if not screens:
            return 0
        # Shielded, because nothing else remembers these panes or their slots.
        with anyio.CancelScope(shield=True):
            closed = await self._in_turn(self._panes.close, [screen.pane for screen in screens])
            for screen in screens:
                await screen.aclose()
        return closed

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[tuple[socket.socket, list[str]]]:
        """A private socket for one pane. The job and its secrets go this way, not in argv."""
        async with self._opening, AsyncExitStack() as stack:
            try:
                folder = await stack.enter_async_context(scratch_folder(SOCKET_PARENT))
                listener = stack.enter_context(socket.socket(socket.AF_UNIX))
                listener.bind(address := f"{folder}/slot")
                listener.listen()
            except OSError as error:
                raise BackendUnavailable(f"no socket: {describe_os_error(error)}") from None
            yield listener, guardian_argv(self._layout.workers_lock, address)

    async def _connect(self, listener: socket.socket, pane: Pane) -> Screen:
        async with AsyncExitStack() as undo:
            undo.push_async_callback(self._discard, pane)
            with log.suppress(OSError), anyio.move_on_after(_CONNECT_SECONDS):
                terminal = os.open(pane.tty, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
                undo.callback(os.close, terminal)
                if link := await _accept(listener, terminal):
                    undo.callback(link.close)
                    if await link.receive() is not None:
                        undo.pop_all()
                        return Screen(pane, link, terminal)
            raise BackendUnavailable("the new pane did not start")

    async def _discard(self, pane: Pane) -> None:
        # Shielded, because a cancellation is one of the reasons for discarding a pane.
        with anyio.CancelScope(shield=True):
            await self._in_turn(self._panes.close, [pane])

    async def _in_turn(self, function: Callable[..., T], *arguments: object) -> T:
        """Call tmux in a thread. A call that has begun is not cancelled, so no pane is lost."""
        return await anyio.to_thread.run_sync(function, *arguments, limiter=self._turn)


async def _accept(listener: socket.socket, terminal: int) -> Link | None:
    """None once the pane or its server has died, which hangs up the terminal."""
    while os.isatty(terminal):
        with anyio.move_on_after(_RECHECK_SECONDS):
            await anyio.wait_readable(listener)
            return Link(listener.accept()[0])
    return None
