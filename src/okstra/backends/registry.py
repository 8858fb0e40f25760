"""Opening the backends of one run, from the table in `okstra.contracts.backends`."""

import os
import pkgutil
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass

from anyio.abc import TaskGroup

from okstra.backends.base import Backend, RoundKey
from okstra.backends.screens import TmuxScreens
from okstra.backends.tmux import Pane, Tmux
from okstra.contracts.backends import BACKENDS, DEFAULT_BACKEND
from okstra.journal.channel import EventSender
from okstra.journal.layout import RunLayout


@dataclass(frozen=True, slots=True)
class BackendContext:
    """What a backend is made from: the run that it serves, and what the run's backends share."""

    layout: RunLayout
    screens: TmuxScreens
    """The run's tmux panes."""
    lead: Pane | None
    """The pane that the run was started from, if it was started inside tmux."""
    umask: int
    """The dispatcher's umask, for a worker that does not inherit it."""
    events: EventSender
    background: TaskGroup
    """For tasks that watch something. A backend has ended its own by the time that it is closed."""


BackendFactory = Callable[[BackendContext], Backend]
"""What makes a backend for one run."""


class Backends:
    """The backends of one run. Each is imported and made when a job first needs it."""

    def __init__(
        self,
        layout: RunLayout,
        lead: Pane | None,
        events: EventSender,
        background: TaskGroup,
        replacements: Mapping[str, BackendFactory],
    ) -> None:
        """A factory in `replacements` is used in place of the table's entry of that name."""
        os.umask(umask := os.umask(0o077))  # Setting it is the only way to read it.
        screens = TmuxScreens(layout, Tmux.from_environment(), lead, events, background)
        self._context = BackendContext(layout, screens, lead, umask, events, background)
        self._replacements = replacements
        self._opened: dict[str, Backend] = {}

    def get(self, name: str) -> Backend:
        if name not in self._opened:
            self._opened[name] = self._factory(name)(self._context)
        return self._opened[name]

    @property
    def default(self) -> Backend:
        return self.get(DEFAULT_BACKEND)

    async def release(self, round_key: RoundKey, *, keep: bool) -> int:
        """Let go of what the round's finished workers hold. Return the number of panes closed."""
        opened = list(self._opened.values())  # Another batch may open one while we wait.
        return sum([await backend.release(round_key, keep=keep) for backend in opened])

    async def aclose(self) -> None:
        """Close the panes and then every backend, even if closing one of them fails."""
        async with AsyncExitStack() as stack:
            for backend in self._opened.values():
                stack.push_async_callback(backend.aclose)
            await self._context.screens.aclose()

    def _factory(self, name: str) -> BackendFactory:
        if name in self._replacements:
            return self._replacements[name]
        factory: BackendFactory = pkgutil.resolve_name(BACKENDS[name])
        return factory
