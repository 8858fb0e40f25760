"""The runs of one machine: their claims in `$OKSTRA_HOME/machine/`, and `okstra ps`'s list."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import (
    FORMAT_VERSION,
    FormatVersion,
    Model,
    RunStatus,
    Status,
    Timestamp,
    is_empty,
)
from okstra.contracts.rows import Usage


class MachineClaim(Model):
    """One job's claim to a provider's place, to a folder, or to both at once."""

    id: str
    ticket: int
    """Its position in the queue. The lowest goes first."""
    state: Literal["waiting", "held"] = "waiting"
    provider: str | None = None
    limit: int | None = None
    """The user's limit for that provider, over all projects."""
    project_limit: int | None = None
    """The project's limit, over its own runs."""
    folder: str | None = None
    """The real path of the folder that the job writes in."""
    inside: list[str] = Field(default_factory=list, exclude_if=is_empty)
    """The ids of the claims of the worker that added the job to its run, if one did."""


class Claimant(Model):
    """A supervisor or a lone worker, with all its claims."""

    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str | None = None
    """A lone worker has none."""
    project_root: str
    pid: int
    workers_lock: str
    """A file that stays locked until the last of its workers is gone."""
    inside: list[str] = Field(default_factory=list)
    """The ids of the claims of the workers that it runs inside, if it is nested."""
    claims: list[MachineClaim] = Field(default_factory=list)


class ListedRun(Model):
    """A live or unfinished run, as `okstra ps` lists it."""

    id: str
    """It names the run from any folder. `run_id` does so only if no other project has the same."""
    project_root: str
    run_id: str
    status: RunStatus
    paused: bool
    counts: dict[Status, int]
    usage: Usage
    created_at: Timestamp
    supervisor_pid: int | None
    message: str | None
    waits: list[str]
    """For each limit or folder that keeps jobs waiting, a sentence that names who has it."""


class UnreadRun(Model):
    """A run that was unfinished when okstra last knew of it, and whose journal cannot be read."""

    id: str
    project_root: str
    run_id: str
    reason: Literal["deleted", "unreadable"]
    message: str


class RunList(Model):
    """What `okstra ps --json` prints."""

    schema_version: FormatVersion = FORMAT_VERSION
    runs: list[ListedRun]
    problems: list[UnreadRun]
