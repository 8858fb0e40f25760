"""Trace panes: beside a lead in tmux, each agent that runs as a child is shown in a pane."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

from okstra.backends.base import Backend, BackendUnavailable, Placement, Report, RoundKey, Worker
from okstra.backends.multiplexer import TRACE_TAG
from okstra.backends.screens import Screen, TmuxScreens
from okstra.backends.tmux import Pane
from okstra.process import wire
from okstra.util import log

MAX_TRACE_PANES = 4
"""How many workers of a round get a pane of their own. The rest share one merged pane."""


@dataclass(slots=True)
class _RoundTraces:
    own: dict[str, Screen[Pane]] = field(default_factory=dict)
    """By worker, so that a retry goes on in the same pane."""
    merged: Screen[Pane] | None = None


class TracingBackend(Backend):
    """A backend that wraps another, and shows its agents' output in panes.

    A trace pane is only a view, so no trouble with it fails a job.
    """

    def __init__(self, inner: Backend, screens: TmuxScreens) -> None:
        self._inner, self._screens = inner, screens
        self._rounds: dict[RoundKey, _RoundTraces] = {}
        self._opening = anyio.Lock()

    async def prepare(self) -> None:
        await self._inner.prepare()

    @asynccontextmanager
    async def start(self, launch: wire.Launch, placement: Placement) -> AsyncIterator[Worker]:
        screen, is_merged = None, False
        if placement.wants_trace:
            with log.suppress(BackendUnavailable):
                screen, is_merged = await self._screen_for(placement)
        async with self._inner.start(launch, placement) as worker:
            if screen is None:
                yield worker
            else:
                yield _TracedWorker(worker, self._screens, screen, placement, is_merged)

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        if traces := self._rounds.pop(round_key, None):
            for screen in filter(None, [*traces.own.values(), traces.merged]):
                self._screens.finish(screen, round_key)
        panes = await self._screens.release(round_key, keep=keep)
        return panes + await self._inner.release(round_key, keep=keep)

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def _screen_for(self, placement: Placement) -> tuple[Screen[Pane], bool]:
        async with self._opening:
            traces = self._rounds.setdefault(placement.round, _RoundTraces())
            worker_id = placement.worker_id
            if worker_id not in traces.own and len(traces.own) < MAX_TRACE_PANES:
                traces.own[worker_id] = await self._screens.open(
                    TRACE_TAG, placement, lambda pid: f"{placement.title(pid)}-tail"
                )
            if worker_id in traces.own:
                return traces.own[worker_id], False
            traces.merged = traces.merged or await self._screens.open(
                TRACE_TAG,
                placement._replace(worker_id=""),
                lambda _: f"okstra-merged-{os.getpid()}-tail",
            )
            return traces.merged, True


@dataclass(frozen=True, slots=True)
class _TracedWorker:
    inner: Worker
    screens: TmuxScreens
    screen: Screen[Pane]
    placement: Placement
    is_merged: bool

    async def receive(self) -> Report:
        report = await self.inner.receive()
        if isinstance(report, wire.Started) and not self.is_merged:
            self.screens.retitle(self.screen, f"{self.placement.title(report.pid)}-tail")
        return report

    async def stop(self) -> None:
        await self.inner.stop()

    def show(self, output: bytes) -> None:
        if self.is_merged:
            tag = f"[{self.placement.worker_id}] ".encode()
            output = b"".join(tag + line + b"\n" for line in output.rstrip(b"\n").split(b"\n"))
        self.screen.holder.show(output, self.placement.secrets)
