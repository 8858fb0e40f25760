"""Opening the backends of one run, from the table in `okstra.contracts.backends`."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from pkgutil import resolve_name

from okstra.backends.base import Backend
from okstra.backends.screens import Screens
from okstra.backends.tmux import Pane, Tmux
from okstra.contracts.backends import BACKENDS
from okstra.journal.channel import EventSender
from okstra.journal.layout import RunLayout


@dataclass(frozen=True, slots=True)
class BackendContext:
    """What a backend is made from: the run that it serves, and what the run's backends share."""

    layout: RunLayout
    screens: Screens
    """The run's tmux panes."""
    lead: Pane | None
    """The pane that the run was started from, if it was started inside tmux."""
    umask: int
    """The dispatcher's, for a worker that does not inherit it."""


BackendFactory = Callable[[BackendContext], Backend]
"""What makes a backend for one run. It is called for every run, so it must start nothing."""


@asynccontextmanager
async def open_backends(
    layout: RunLayout,
    lead: Pane | None,
    events: EventSender,
    replacements: Mapping[str, BackendFactory],
) -> AsyncIterator[dict[str, Backend]]:
    """Yield every backend by its name, and close them all afterwards.

    A factory in `replacements` is used in place of the table's entry of that name.
    """
    os.umask(umask := os.umask(0o077))  # Setting it is the only way to read it.
    screens = Screens(layout, Tmux.from_environment(), lead, events)
    context = BackendContext(layout, screens, lead, umask)
    factories = {name: resolve_name(path) for name, path in BACKENDS.items() if path}
    async with AsyncExitStack() as stack:
        backends = {
            name: await stack.enter_async_context(aclosing(factory(context)))
            for name, factory in {**factories, **replacements}.items()
        }
        async with aclosing(screens):
            yield backends
