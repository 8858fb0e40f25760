"""The token usage in a host agent's transcript, in a form that is the same for every host."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from okstra.contracts.rows import Usage
from okstra.util import files, log
from okstra.util.loose_json import Json, parse_object, text_at

_LONGEST_LINE = 32 * 2**20
"""A longer line is read in pieces, which do not parse and so are skipped."""
TOOL_USE = Usage(tool_uses=1)


class TimeWindow(NamedTuple):
    """A span of time, with both ends included."""

    start: datetime
    end: datetime | None
    """It is None while the window is still open."""

    def holds(self, moment: datetime) -> bool:
        return self.start <= moment and (self.end is None or moment <= self.end)


class UsageRecord(NamedTuple):
    """The usage of one reply of the model, or of one tool call."""

    at: datetime
    usage: Usage

    def merged(self, copy: "UsageRecord | None") -> "UsageRecord":
        """Merge with another copy of this record, which may be later or have a partial count."""
        if copy is None:
            return self
        usage = max(self.usage, copy.usage, key=lambda usage: usage.total_tokens or 0)
        return UsageRecord(min(self.at, copy.at), usage)


@dataclass(slots=True)
class Transcript:
    """The transcript of one session or subagent: whose it is, and what it used."""

    host: str
    """The name of the provider that runs the same CLI."""
    session_id: str
    forked_from: str | None = None
    agent_id: str | None = None
    """It is set for a subagent, which shares the session id of its lead."""
    parent_id: str | None = None
    labels: list[str] = field(default_factory=list)
    """What the lead called the subagent, the most specific first."""
    prompt: str = ""
    cwd: str = ""
    started_at: datetime | None = None
    is_headless: bool = False
    usage_records: dict[str, UsageRecord] = field(default_factory=dict)

    def add_usage(self, record_id: str, record: Json, usage: Usage) -> None:
        if record_id and (at := time_at(record, "timestamp")):
            self.usage_records[record_id] = UsageRecord(at, usage).merged(
                self.usage_records.get(record_id)
            )


def records(path: Path) -> Iterator[Json]:
    """Yield each line that is a JSON object. Lines are split as bytes, as they may hold U+2028."""
    with log.suppress(OSError), path.open("rb") as file:
        while line := file.readline(_LONGEST_LINE):
            if record := parse_object(line.decode(errors="replace")):
                yield record


def written_since(moment: datetime, paths: Iterable[Path]) -> list[Path]:
    """Return the regular files that were written at or after `moment`."""
    moment = moment.replace(microsecond=0)  # A file's time can be coarser than the clock.
    return sorted(path for path in paths if (at := files.modified_at(path)) and at >= moment)


def time_at(record: Json, key: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text_at(record, key))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
