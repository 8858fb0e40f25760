"""The `tmux-pane` backend. Each pane runs a slot, so every guarantee equals `cli-wrapper`'s."""

import os
import socket
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import anyio

from okstra.backends.base import Announce, BackendUnavailable, Placement, Report, RoundKey, Worker
from okstra.backends.link import Link, SlotWorker, guardian_argv
from okstra.backends.pane_layout import PaneLayout
from okstra.backends.tmux import Pane, Tmux
from okstra.contracts import events as ev
from okstra.process import wire
from okstra.rules.text import printable
from okstra.store.layout import RunLayout

T = TypeVar("T")

MAX_FINISHED_PANES = 16
"""Past this, the oldest closes before the round boundary, so a big round cannot fill the server."""
_CONNECT_SECONDS = 20
_SHOWN_BYTES = 4096


@dataclass(frozen=True, slots=True)
class _Seat:
    """A pane, the slot in it, and its terminal."""

    pane: Pane
    link: Link
    screen: int

    def show(self, output: bytes) -> None:
        text = printable(output[-_SHOWN_BYTES:].decode(errors="replace"))
        with suppress(OSError):  # The pane is slow or gone. The log has every byte.
            os.write(self.screen, text.encode())

    async def aclose(self) -> None:
        os.close(self.screen)
        await self.link.aclose()


class _PaneWorker(SlotWorker):
    def __init__(
        self,
        seat: _Seat,
        on_start: Callable[[int], Awaitable[None]],
        on_exit: Callable[[wire.Exited], None],
    ) -> None:
        super().__init__(seat.link, on_exit)
        self._seat, self._on_start = seat, on_start

    async def receive(self) -> Report:
        report = await super().receive()
        if isinstance(report, wire.Started):
            await self._on_start(report.pid)
        elif isinstance(report, wire.Exited) and report.detail == "SIGHUP":
            return report._replace(detail="the closing of its pane")
        return report

    def show(self, output: bytes) -> None:
        self._seat.show(output)


class PaneBackend:
    def __init__(
        self, layout: RunLayout, tmux: Tmux, lead: Pane | None, announce: Announce
    ) -> None:
        self._layout, self._announce = layout, announce
        self._panes = PaneLayout(tmux, lead)
        os.umask(umask := os.umask(0o077))  # The only way to read it.
        self._umask = umask
        self._turn = anyio.CapacityLimiter(1)
        self._anchoring = anyio.Lock()
        self._own_anchors: list[_Seat] = []
        self._finished: list[tuple[RoundKey, _Seat]] = []
        self._closed_early: Counter[RoundKey] = Counter()

    async def prepare(self) -> None:
        """Outside tmux, or once the lead's pane is gone, make a session for the run."""
        async with self._anchoring:
            if await self._in_turn(self._panes.has_anchor):
                return
            with self._listening() as (listener, argv):
                pane, attach = await self._in_turn(
                    self._panes.open_session, self._layout.suffix, argv
                )
                seat = await self._connect(listener, pane)
            # Its slot runs nothing. It keeps the session open between rounds, and no longer.
            self._own_anchors.append(seat)
            seat.show(f"okstra run {self._layout.run_id}\n".encode())
            await self._announce(ev.SessionOpened(attach_command=attach))

    async def start(self, launch: wire.Launch, placement: Placement) -> Worker:
        await self._close_oldest_finished()
        await self.prepare()
        tags = {
            "@okstra_worker_run": str(self._layout.run_dir),
            "@okstra_run_id": self._layout.run_id,
        }
        with self._listening() as (listener, argv):
            pane = await self._in_turn(self._panes.open_pane, argv, placement.title, tags)
            seat = await self._connect(listener, pane)
        await seat.link.send(
            launch._replace(relay=True, umask=self._umask, own_variables=("TMUX", "TMUX_PANE"))
        )

        async def on_start(pid: int) -> None:
            with anyio.CancelScope(shield=True):  # Or the report in hand would be lost.
                await self._in_turn(self._panes.retitle, pane, f"{placement.title}-{pid}")

        return _PaneWorker(seat, on_start, lambda _: self._finished.append((placement.round, seat)))

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        seats = [seat for key, seat in self._finished if key == round_key]
        self._finished = [entry for entry in self._finished if entry[0] != round_key]
        closed = self._closed_early.pop(round_key, 0)
        if not keep:
            return closed + await self._close(seats)
        with anyio.CancelScope(shield=True):
            if command := await self._in_turn(self._panes.keep, [seat.pane for seat in seats]):
                await self._announce(ev.PanesKept(close_command=command))
            for seat in seats:
                await seat.aclose()
        return closed

    async def aclose(self) -> None:
        await self._close([seat for _, seat in self._finished] + self._own_anchors)

    async def _close_oldest_finished(self) -> None:
        if len(self._finished) >= MAX_FINISHED_PANES:
            round_key, seat = self._finished.pop(0)
            closed = await self._close([seat])
            self._closed_early[round_key] += closed

    async def _close(self, seats: list[_Seat]) -> int:
        """Pane and process together, never one alone."""
        if not seats:
            return 0
        with anyio.CancelScope(shield=True):
            closed = await self._in_turn(self._panes.close, [seat.pane for seat in seats])
            for seat in seats:
                await seat.aclose()
        return closed

    @contextmanager
    def _listening(self) -> Iterator[tuple[socket.socket, list[str]]]:
        """A private socket for one pane. The job and its secrets go this way, not in argv."""
        # In /tmp, like tmux's own socket, since a socket's path holds only about 100 bytes.
        with (
            tempfile.TemporaryDirectory(
                prefix="okstra-", dir="/tmp", ignore_cleanup_errors=True
            ) as folder,
            socket.socket(socket.AF_UNIX) as listener,
        ):
            listener.bind(f"{folder}/slot")
            listener.listen()
            yield listener, guardian_argv(self._layout, f"{folder}/slot")

    async def _connect(self, listener: socket.socket, pane: Pane) -> _Seat:
        link, seat = None, None
        try:
            with suppress(OSError), anyio.move_on_after(_CONNECT_SECONDS):
                await anyio.wait_readable(listener)
                link = Link(listener.accept()[0])
                if await link.receive() is not None:
                    screen = os.open(pane.tty, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
                    seat = _Seat(pane, link, screen)
                    return seat
            raise BackendUnavailable("the new pane did not start")
        finally:
            if seat is None:
                if link:
                    link.close()
                with anyio.CancelScope(shield=True):
                    await self._in_turn(self._panes.close, [pane])

    async def _in_turn(self, function: Callable[..., T], *arguments: object) -> T:
        """Once begun, the call is not cancelled, so a pane that it makes is always known."""
        return await anyio.to_thread.run_sync(partial(function, *arguments), limiter=self._turn)
