"""The smaller files of a run: sidecars, error records, secrets, and the list of active runs."""

from typing import Literal

from pydantic import Field

from okstra.contracts.base import (
    FORMAT_VERSION,
    FormatVersion,
    Model,
    Reason,
    RunStatus,
    Timestamp,
    is_empty,
    is_none,
)
from okstra.contracts.mcp_servers import McpServer


class StatusSidecar(Model):
    """The file beside a worker's prompt that says whether its process has started or exited."""

    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str
    worker_id: str
    stage: Literal["started", "exited"]
    pid: int | None
    process_start: str | None = None
    """The process's start time, which tells it from a later process that reuses its pid."""
    attempt: int
    started_at: Timestamp
    ended_at: Timestamp | None = None
    exit_code: int | None = None
    reason: Reason | None = None


class ErrorRecord(Model):
    """One line of a run's error log."""

    schema_version: FormatVersion = FORMAT_VERSION
    ts: Timestamp
    run_id: str
    source: Literal["supervisor", "lead-observed"]
    worker_id: str | None
    error_type: str
    reason: Reason | None = None
    message: str
    attempt: int | None = None
    phase: str | None = None
    exit_code: int | None = None
    log_tail: str | None = None


class ErrorsSidecar(Model):
    """The file beside a worker's result that lists the errors of that worker."""

    schema_version: FormatVersion = FORMAT_VERSION
    errors: list[ErrorRecord]


class FinishCommand(Model):
    """The shell command of `--on-finish`, with its time limit."""

    command: str
    timeout_seconds: float


class JobEnvironments(Model):
    """The values of each job's `env` and `mcpServers`, by worker id. No other file holds them."""

    schema_version: FormatVersion = FORMAT_VERSION
    workers: dict[str, dict[str, str]]
    mcp_servers: dict[str, dict[str, McpServer]] = Field(default_factory=dict, exclude_if=is_empty)
    providers: dict[str, dict[str, str]] = Field(default_factory=dict, exclude_if=is_empty)
    """The `env` of the user's providers, by the name and a digest of the definition."""
    on_finish: FinishCommand | None = Field(default=None, exclude_if=is_none)


class RequestRecord(Model):
    """The record of which run a `--request-id` was dispatched to."""

    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str


class ActiveRun(Model):
    """One line of `$OKSTRA_HOME/active.jsonl`, which lists the unfinished runs of all projects."""

    schema_version: FormatVersion = FORMAT_VERSION
    project_root: str
    run_dir_rel: str
    run_id: str
    status: RunStatus
