"""The history of what agents have cost, and what `okstra cost --json` prints of it."""

from typing import Literal

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model, Timestamp
from okstra.contracts.rows import Usage

Grouping = Literal["model", "project", "day"]


class CostRecord(Model):
    """One line of a file in `$OKSTRA_HOME/costs/`: what one attempt of an agent has used.

    An attempt may have several lines, as its start and its end. The highest `seq` counts.
    """

    schema_version: FormatVersion = FORMAT_VERSION
    project_root: str
    run_id: str
    worker_id: str
    attempt: int
    seq: int
    """The event of the run's journal that the line was made from."""
    started_at: Timestamp
    ended_at: Timestamp | None = None
    provider: str | None
    """It may be None for a worker inside the lead."""
    model: str | None
    usage: Usage


class CostTotal(Model):
    """What some attempts have cost. An amount is None if none of them says anything of it."""

    attempts: int
    cost_usd: float | None
    """The sum of `reportedUsd` and `estimatedUsd`."""
    reported_usd: float | None
    estimated_usd: float | None
    unknown_attempts: int
    """How many of the attempts have no known cost, and so are missing from the amounts."""
    total_tokens: int | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None


class CostRow(CostTotal):
    """The total for one model, project or day, which `key` names."""

    key: str


class CostReport(Model):
    """What the agents of all projects have cost since some moment."""

    schema_version: FormatVersion = FORMAT_VERSION
    since: Timestamp | None
    by: Grouping
    rows: list[CostRow]
    total: CostTotal
    problems: list[str]
    """What could not be read or saved. With any, the figures may be too low."""
