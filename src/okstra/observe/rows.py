"""The reading and probing of rows that no supervisor owns, as in a hand-written team-state."""

import difflib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from okstra.contracts.base import LivenessMode, Status
from okstra.observe import liveness
from okstra.observe.liveness import LivenessLimits, Moment, SidecarFacts, Verdict
from okstra.process.table import is_gone
from okstra.util import files
from okstra.util.errors import BadInput
from okstra.util.text import nearest, quoted

_NEVER_STARTED = (Status.QUEUED, Status.NOT_RUN, Status.CANCELLED)
_KNOWN_KEYS = {
    *("workerId", "role", "status", "startedAt", "endedAt", "livenessMode", "promptPath"),
    *("resultPath", "auditSidecarPath", "errorsSidecarPath", "statusSidecarPath", "logPath"),
}
_AUDIT_TAIL_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class UnsupervisedRow:
    """A team-state row whose worker's liveness must be judged from its files."""

    status: str
    started_at: datetime | None
    result: Path | None
    audit: Path | None = None
    """The audit sidecar, for `audit-heartbeat`. `wrapper-status` uses logs and sidecars instead."""
    logs: tuple[Path, ...] = ()
    sidecars: tuple[Path, ...] = ()

    def probe(self, moment: Moment, limits: LivenessLimits) -> Verdict:
        # Read the sidecar first: a worker writes its result and then exits, perhaps between our
        # reads.
        sidecar = _newest_sidecar(self.sidecars)
        verdict = liveness.judge_by_row(
            status=self.status,
            started_at=self.started_at,
            result_at=files.modified_at(self.result, non_empty=True) if self.result else None,
            expects_result=self.result is not None,
        )
        if verdict:
            return verdict
        started_at = self.started_at or moment.now
        if self.audit:
            audit = files.read_tail(self.audit, _AUDIT_TAIL_BYTES)
            beat = liveness.newest_heartbeat(audit, moment.now)
            return liveness.judge_heartbeat(
                started_at=started_at, last_beat=beat, moment=moment, max_idle=limits.max_idle
            )
        return liveness.judge_wrapper(
            started_at=started_at,
            sidecar=sidecar,
            log_at=max(filter(None, map(files.modified_at, self.logs)), default=None),
            moment=moment,
            launch_grace=limits.launch_grace,
        )


def read_row(
    raw: dict[str, Any], base: Path, written_at: datetime | None, *, needs_result: bool
) -> UnsupervisedRow:
    """Parse a team-state row. Raises `BadInput` naming each key that is missing or wrong."""
    reader = _RowReader(raw, base)
    status = reader.status()
    mode = reader.mode()
    # For a row that has not started, a result from before the row was written is a leftover.
    started_at = reader.started_at(required=status not in _NEVER_STARTED) or written_at
    result = reader.path("resultPath", required_for="--wait" if needs_result else None)
    audit, logs, sidecars = None, list[Path](), list[Path]()
    if mode is LivenessMode.AUDIT_HEARTBEAT:
        audit = reader.path("auditSidecarPath", required_for=mode)
    elif mode is LivenessMode.WRAPPER_STATUS:
        logs = [log] if (log := reader.path("logPath")) else []
        sidecars = [sidecar] if (sidecar := reader.path("statusSidecarPath")) else []
        if prompt := reader.path("promptPath", required_for=None if logs or sidecars else mode):
            stems = (str(prompt).removesuffix(".md"), str(prompt))
            logs += [Path(f"{stem}.log") for stem in stems]
            sidecars += [Path(f"{stem}.status.json") for stem in stems]
    if reader.faults:
        raise BadInput(f"worker {quoted(raw.get('workerId'), 140)}: {'; '.join(reader.faults)}")
    return UnsupervisedRow(status, started_at, result, audit, tuple(logs), tuple(sidecars))


class _RowReader:
    def __init__(self, raw: dict[str, Any], base: Path) -> None:
        self._raw, self._base = raw, base
        self.faults: list[str] = []

    def status(self) -> str:
        """Read the status.

        An unknown word such as "running" means started, but a typo is a fault.
        """
        status = (
            str(self._raw.get("status") or Status.IN_PROGRESS).strip().lower().replace("_", "-")
        )
        if status not in list(Status) and (
            near := difflib.get_close_matches(status, list(Status), 1, 0.8)
        ):
            self.faults.append(f"status: found {quoted(status)} (did you mean {quoted(near[0])}?)")
        return status

    def mode(self) -> LivenessMode | None:
        modes, value = list(LivenessMode), self._raw.get("livenessMode")
        expected = " or ".join(map(quoted, modes))
        if value in modes:
            return LivenessMode(value)
        if value is None:
            self._missing("livenessMode", f"expected {expected}")
        else:
            guess = nearest(str(value), modes)
            hint = f" (did you mean {quoted(guess)}?)" if guess else ""
            self.faults.append(f"livenessMode: found {quoted(value)}, expected {expected}{hint}")
        return None

    def started_at(self, *, required: bool) -> datetime | None:
        expected = 'expected a time such as "2026-01-31T09:30:00.000Z"'
        if not (value := self._raw.get("startedAt")):
            if required:
                self._missing("startedAt", expected)
            return None
        if (moment := liveness.parse_time(value)) is None:
            self.faults.append(f"startedAt: found {quoted(value)}, {expected}")
        return moment

    def path(self, key: str, *, required_for: str | None = None) -> Path | None:
        value = self._raw.get(key)
        if isinstance(value, str) and value.strip():
            return self._base / value
        if value:
            self.faults.append(f"{key}: found {quoted(value)}, expected a path")
        elif required_for:
            self._missing(key, f"and {required_for} needs it")
        return None

    def _missing(self, key: str, explanation: str) -> None:
        near = nearest(key, self._raw.keys() - _KNOWN_KEYS)
        hint = f" (the row has {quoted(near)}; rename it to {quoted(key)})" if near else ""
        self.faults.append(f"{key} is missing, {explanation}{hint}")


def _newest_sidecar(paths: Iterable[Path]) -> SidecarFacts | None:
    found = filter(None, map(_read_sidecar, paths))
    return max(found, key=lambda sidecar: sidecar.written_at, default=None)


def _read_sidecar(path: Path) -> SidecarFacts | None:
    if (modified_at := files.modified_at(path)) is None:
        return None
    raw = _read_object(path)
    pid = raw["pid"] if type(raw.get("pid")) is int and raw["pid"] > 0 else None
    # Read again: a wrapper that has just exited has said so in the meantime.
    if gone := pid is not None and is_gone(pid):
        raw = _read_object(path)
    stated = (liveness.parse_time(raw.get(key)) for key in ("startedAt", "endedAt"))
    return SidecarFacts(
        written_at=next(filter(None, stated), modified_at),
        exited=raw.get("stage") == "exited",
        exit_code=quoted(raw.get("exitCode")),
        pid=pid,
        process_gone=gone,
    )


def _read_object(path: Path) -> dict[str, Any]:
    """Read a sidecar, or return {}: one that is half written still shows that it was launched."""
    try:
        value = json.loads(files.read_tail(path, 64 * 1024).removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
