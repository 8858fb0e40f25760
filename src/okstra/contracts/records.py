"""The smaller files of a run: sidecars, error records, secrets, and the list of active runs."""

from typing import Literal

from okstra.contracts.base import FORMAT_VERSION, FormatVersion, Model, Reason, RunStatus, Timestamp


class StatusSidecar(Model):
    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str
    worker_id: str
    stage: Literal["started", "exited"]
    pid: int | None
    process_start: str | None = None
    """With `pid`, names one process for good, even after the pid is recycled."""
    attempt: int
    started_at: Timestamp
    ended_at: Timestamp | None = None
    exit_code: int | None = None
    reason: Reason | None = None


class ErrorRecord(Model):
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
    schema_version: FormatVersion = FORMAT_VERSION
    errors: list[ErrorRecord]


class JobEnvironments(Model):
    """The one file that holds values of `env`, by worker id."""

    schema_version: FormatVersion = FORMAT_VERSION
    workers: dict[str, dict[str, str]]


class RequestRecord(Model):
    """Which run a `--request-id` went to."""

    schema_version: FormatVersion = FORMAT_VERSION
    run_id: str


class ActiveRun(Model):
    schema_version: FormatVersion = FORMAT_VERSION
    project_root: str
    run_dir_rel: str
    run_id: str
    status: RunStatus
