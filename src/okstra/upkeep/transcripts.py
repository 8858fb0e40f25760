"""What a host agent's transcript says about tokens, whichever host wrote it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from okstra.contracts.rows import Usage
from okstra.util import files, log
from okstra.util.loose_json import Json, text_at

_LONGEST_LINE = 32 * 2**20
"""A longer one is read in pieces, none of which parses."""
TOOL_USE = Usage(tool_uses=1)


class Window(NamedTuple):
    start: datetime
    end: datetime | None
    """None while it is still open."""

    def holds(self, moment: datetime) -> bool:
        return self.start <= moment and (self.end is None or moment <= self.end)


class Charge(NamedTuple):
    """One reply of the model, or one tool call."""

    at: datetime
    usage: Usage

    def merged(self, copy: "Charge | None") -> "Charge":
        """A copy may be stamped later, and have an unfinished count or none."""
        if copy is None:
            return self
        usage = max(self.usage, copy.usage, key=lambda usage: usage.total_tokens or 0)
        return Charge(min(self.at, copy.at), usage)


@dataclass(slots=True)
class Transcript:
    host: str
    """The name of the provider that runs the same CLI."""
    session_id: str
    forked_from: str | None = None
    agent_id: str | None = None
    """Set for a subagent, which shares the session of its lead."""
    parent_id: str | None = None
    labels: list[str] = field(default_factory=list)
    """What the lead called the subagent, the most specific first."""
    prompt: str = ""
    cwd: str = ""
    started_at: datetime | None = None
    is_headless: bool = False
    charges: dict[str, Charge] = field(default_factory=dict)

    def charge(self, charge_id: str, record: Json, usage: Usage) -> None:
        if charge_id and (at := time_at(record, "timestamp")):
            self.charges[charge_id] = Charge(at, usage).merged(self.charges.get(charge_id))


def records(path: Path) -> Iterator[Json]:
    """Each line that is an object. As bytes, since a line may hold U+2028 and the like."""
    with log.suppress(OSError), path.open("rb") as file:
        while line := file.readline(_LONGEST_LINE):
            try:
                record = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError) as error:
                log.swallowed(error)
                continue
            if isinstance(record, dict):
                yield record


def written_since(moment: datetime, paths: Iterable[Path]) -> list[Path]:
    """The regular files that can hold anything newer."""
    moment = moment.replace(microsecond=0)  # A file's time can be coarser than the clock.
    return sorted(path for path in paths if (at := files.modified_at(path)) and at >= moment)


def time_at(record: Json, key: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text_at(record, key))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
