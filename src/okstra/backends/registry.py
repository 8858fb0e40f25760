"""The backends of one run, by name."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from okstra.backends.base import Announce, Backend
from okstra.backends.child import ChildBackend
from okstra.backends.pane import PaneBackend
from okstra.backends.ray.backend import RayBackend
from okstra.backends.screens import Screens
from okstra.backends.tmux import Pane, Tmux
from okstra.backends.traces import TracingBackend
from okstra.journal.layout import RunLayout

DEFAULT_BACKEND = "cli-wrapper"


@asynccontextmanager
async def open_backends(
    layout: RunLayout, lead: Pane | None, announce: Announce
) -> AsyncIterator[dict[str, Backend]]:
    screens = Screens(layout, Tmux.from_environment(), lead, announce)
    children = ChildBackend(layout.workers_lock)
    os.umask(umask := os.umask(0o077))  # The only way to read it.
    backends: dict[str, Backend] = {
        DEFAULT_BACKEND: TracingBackend(children, screens) if lead else children,
        "tmux-pane": PaneBackend(screens, umask),
        "ray": RayBackend(layout, umask),
    }
    async with AsyncExitStack() as stack:
        for backend in backends.values():
            stack.push_async_callback(backend.aclose)
        yield backends
