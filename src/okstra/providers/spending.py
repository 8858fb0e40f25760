"""What an agent has spent so far in one attempt, as its stream or its transcript shows it."""

from collections.abc import Callable
from pathlib import PurePath
from typing import NamedTuple

from okstra.contracts.rows import Usage

ByModel = dict[str, Usage]
"""Usage by the name of the model, which is empty if the CLI has not said it."""

_MAX_MODELS = 32
_MAX_NAME_CHARACTERS = 200


class Request(NamedTuple):
    """One call of a model."""

    id: str
    model: str
    usage: Usage


class TranscriptPlace(NamedTuple):
    """Where a CLI keeps the record of one session, as JSON lines."""

    folder: PurePath
    glob: str


class RequestTally:
    """The requests of one attempt, added up by model in bounded memory."""

    def __init__(self) -> None:
        self.finished: ByModel = {}
        self.current: Request | None = None
        """A request whose figures may still grow."""
        self.steps = 0
        """How often the agent has been seen to go on to another request."""
        self.seems_done = False
        self.on_change: Callable[[], None] = lambda: None

    @property
    def by_model(self) -> ByModel:
        totals = dict(self.finished)
        if self.current:
            _add(totals, self.current.model, self.current.usage)
        return totals

    def add(self, model: str, usage: Usage) -> None:
        """Count a request that is over."""
        _add(self.finished, model, usage)
        self.on_change()

    def update(self, request: Request) -> None:
        """Take the latest figures of a request. A new id shows that the agent has gone on."""
        if self.current and self.current.id != request.id:
            _add(self.finished, self.current.model, self.current.usage)
            self.steps += 1
        self.current = request
        self.on_change()

    def go_on(self) -> None:
        self.steps += 1
        self.seems_done = False
        self.on_change()


def _add(totals: ByModel, model: str, usage: Usage) -> None:
    name = model[:_MAX_NAME_CHARACTERS]
    if name not in totals and len(totals) >= _MAX_MODELS:
        name = ""
    totals[name] = Usage.total([totals.get(name, Usage()), usage])
