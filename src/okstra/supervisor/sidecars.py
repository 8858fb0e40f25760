"""The small files that tell other programs how an attempt stands: status, audit and errors."""

from contextlib import suppress
from datetime import datetime
from typing import Literal

from pydantic import ValidationError

from okstra.contracts.base import Reason
from okstra.contracts.records import ErrorRecord, ErrorsSidecar, StatusSidecar
from okstra.journal.layout import RunLayout, WorkerPaths
from okstra.journal.state import JobState
from okstra.observe.liveness import heartbeat_line
from okstra.process import wire
from okstra.util import clock, files

_MAX_ERRORS_BYTES = 2**24


class Sidecars:
    """The writer of one attempt's sidecars. Its methods block, and are called one at a time."""

    def __init__(self, layout: RunLayout, job: JobState, paths: WorkerPaths) -> None:
        """`paths` are absolute."""
        self._layout, self._job, self._paths = layout, job, paths
        self._number = job.attempt + 1
        self._is_agent = job.provider is not None
        self._started: wire.Started | None = None

    def mark_started(self, started: wire.Started) -> None:
        self._started = started
        self._write_status("started")

    def mark_exited(
        self,
        started: wire.Started | None,
        exit_code: int | None,
        error: ErrorRecord | None,
        reason: Reason | None,
    ) -> None:
        """Write how the attempt ended. A short job gets here without a `mark_started`."""
        self._started = started or self._started
        self._write_status("exited", ended_at=clock.now(), exit_code=exit_code, reason=reason)
        self.audit(f"attempt {self._number} ended: {reason or 'completed'}")
        if error:
            files.append_line(self._layout.errors_log, error.model_dump_json().encode())
        if self._is_agent:
            self._add_to_errors(error)

    def audit(self, step: str) -> None:
        if self._is_agent:
            files.append_line(self._paths.audit, heartbeat_line(step, clock.now()).encode())

    def _write_status(
        self,
        stage: Literal["started", "exited"],
        *,
        ended_at: datetime | None = None,
        exit_code: int | None = None,
        reason: Reason | None = None,
    ) -> None:
        sidecar = StatusSidecar(
            run_id=self._layout.run_id,
            worker_id=self._job.id,
            stage=stage,
            pid=(self._started.pid or None) if self._started else None,  # 0: on another machine.
            process_start=self._started.process_start if self._started else None,
            attempt=self._number,
            started_at=self._job.started_at or clock.now(),
            ended_at=ended_at,
            exit_code=exit_code,
            reason=reason,
        )
        files.write_atomically(self._paths.status, sidecar.model_dump_json().encode() + b"\n")

    def _add_to_errors(self, error: ErrorRecord | None) -> None:
        path, sidecar = self._paths.errors, ErrorsSidecar(errors=[])
        with suppress(ValidationError):  # None yet, or the worker wrote over it.
            sidecar = ErrorsSidecar.model_validate_json(files.read_tail(path, _MAX_ERRORS_BYTES))
        sidecar.errors += [error] if error else []
        files.write_atomically(path, sidecar.model_dump_json(indent=1).encode() + b"\n")
