"""The sources of workers to probe: a run's journal, or a team-state file that stands alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from okstra.contracts import documents
from okstra.contracts.base import RunStatus, Status
from okstra.contracts.probes import ProbeState
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import is_project
from okstra.journal.projection import nothing_dispatched
from okstra.journal.selection import UnknownWorker, select_workers
from okstra.journal.state import JobState
from okstra.observe.index import IndexedJobs, fold_and_index, indexed_jobs
from okstra.observe.liveness import LivenessLimits, Moment, Verdict, judge_supervised
from okstra.observe.results import has_own_result, result_of
from okstra.observe.rows import UnsupervisedRow, read_row
from okstra.util import files
from okstra.util.errors import BadInput
from okstra.util.text import nearest, quoted

_UNFINISHED_WRITE_SECONDS = 1
_LATE_BATCH_SECONDS = 3


class ProbeResult(NamedTuple):
    """The verdict on one worker, with the path of its result file."""

    worker_id: str
    verdict: Verdict
    result_path: str | None


class NotThereYet(BadInput):
    """The error for a run or a worker that does not exist yet, but may within `grace` seconds.

    A lead starts the waiter at the same time as the dispatch.
    """

    def __init__(self, message: str, grace: float) -> None:
        super().__init__(message)
        self.grace = grace


class ProbeSource(Protocol):
    """Something that lists a run's workers and can judge their liveness."""

    def probe(self, worker_ids: Sequence[str], moment: Moment) -> list[ProbeResult]:
        """Probe the named workers, or all of them if none is named."""

    def watched_paths(self) -> list[Path]:
        """Return the files whose change may mean that a result has landed."""

    def sync(self) -> None: ...


def open_source(team_state: Path, limits: LivenessLimits, *, needs_result: bool) -> ProbeSource:
    layout = RunLayout.of_team_state(team_state)
    if layout and files.modified_at(layout.journal, non_empty=True):
        return JournalSource(JournalReader(layout), limits, needs_result=needs_result)
    if files.stat_or_none(team_state) is None:
        raise NotThereYet(f"there is no team-state file {team_state}", limits.launch_grace)
    return FileSource(team_state, limits, needs_result=needs_result)


class JournalSource:
    """A source that reads the journal itself, since its projection may be a moment behind."""

    def __init__(
        self, journal: JournalReader, limits: LivenessLimits, *, needs_result: bool
    ) -> None:
        self._journal, self._limits, self._needs_result = journal, limits, needs_result
        self._in_lead_results: list[Path] = []

    def probe(self, worker_ids: Sequence[str], moment: Moment) -> list[ProbeResult]:
        if indexed := indexed_jobs(self._journal, worker_ids):
            return self._probe_indexed(indexed)
        owned = fold_and_index(self._journal) if worker_ids else self._journal.catch_up()
        state, layout = self._journal.state, self._journal.layout
        grace = self._limits.launch_grace
        # The run's present rows are an earlier round's, which a wait with no ids is not meant for.
        is_early = not state.jobs or (self._needs_result and not worker_ids)
        if state.awaits_dispatch and not state.cancelled and is_early:
            raise NotThereYet(f"run {layout.run_id}: {nothing_dispatched(layout, state)}", grace)
        if not state.jobs:
            raise NotThereYet(f"run {layout.run_id} has no workers", grace)
        try:
            jobs = select_workers(state, worker_ids)
        except UnknownWorker as error:
            is_live = state.status(owned=owned) is RunStatus.IN_PROGRESS
            raise NotThereYet(
                str(error), grace if is_live else min(grace, _LATE_BATCH_SECONDS)
            ) from None
        self._in_lead_results = [self._result(job) for job in jobs if not job.batch and job.is_open]
        return [
            ProbeResult(job.id, self._judge(job, owned, moment), str(self._result(job)))
            for job in jobs
        ]

    def silent_in_lead_workers(self, moment: Moment) -> list[ProbeResult]:
        """Return the unfinished in-lead workers with no recent heartbeat, result or no result."""
        running = (
            job for job in self._journal.state.jobs.values() if not job.batch and job.is_open
        )
        seen = (
            ProbeResult(job.id, self._row(job, None).probe(moment, self._limits), None)
            for job in running
        )
        return [result for result in seen if not result.verdict.state.is_healthy]

    def watched_paths(self) -> list[Path]:
        return [self._journal.layout.journal, *self._in_lead_results]

    def sync(self) -> None:
        self._journal.sync()

    def _probe_indexed(self, indexed: IndexedJobs) -> list[ProbeResult]:
        layout = self._journal.layout
        return [
            ProbeResult(
                job.worker_id,
                judge_supervised(
                    job, owned=indexed.owned, run_id=layout.run_id, paused=indexed.paused
                ),
                str(result_of(layout, job)),
            )
            for job in indexed.jobs
        ]

    def _result(self, job: JobState) -> Path:
        return result_of(self._journal.layout, job.plan)

    def _judge(self, job: JobState, owned: bool, moment: Moment) -> Verdict:
        layout = self._journal.layout
        if job.status is Status.COMPLETED and not job.batch:
            return self._row(job, self._result(job)).probe(moment, self._limits)
        if job.batch or not job.is_open:  # What a failed worker has left is no result.
            paused = self._journal.state.pause_requested
            return judge_supervised(job, owned=owned, run_id=layout.run_id, paused=paused)
        if has_own_result(layout, job):
            return Verdict(ProbeState.COMPLETED)
        return self._row(job, None).probe(moment, self._limits)

    def _row(self, job: JobState, result: Path | None) -> UnsupervisedRow:
        layout = self._journal.layout
        audit = layout.root / layout.worker(job.id).audit
        return UnsupervisedRow(job.status, job.started_at, result, audit)


class FileSource:
    """A source that reads a team-state file for which there is no journal."""

    def __init__(self, path: Path, limits: LivenessLimits, *, needs_result: bool) -> None:
        self._path, self._limits, self._needs_result = path, limits, needs_result
        self._fingerprint: object = None
        self._rows: dict[str, UnsupervisedRow] = {}

    def probe(self, worker_ids: Sequence[str], moment: Moment) -> list[ProbeResult]:
        fingerprint = files.fingerprint(self._path)
        if fingerprint is None or fingerprint != self._fingerprint:
            self._rows = self._read_rows(worker_ids)
            self._fingerprint = fingerprint
        return [
            ProbeResult(
                worker_id,
                row.probe(moment, self._limits),
                str(row.result) if row.result else None,
            )
            for worker_id, row in self._rows.items()
        ]

    def watched_paths(self) -> list[Path]:
        of_rows = (path for row in self._rows.values() for path in (row.result, *row.sidecars))
        return [self._path, *filter(None, of_rows)]

    def sync(self) -> None:
        pass

    def _read_rows(self, worker_ids: Sequence[str]) -> dict[str, UnsupervisedRow]:
        team = self._read_team()
        by_id = self._index(team)
        is_live = team.get("status") == RunStatus.IN_PROGRESS
        grace = self._limits.launch_grace if is_live else 0
        if not by_id:
            raise NotThereYet(f"{self._path} has no workers", grace)
        worker_ids = [member for name in worker_ids for member in _members(name, by_id)]
        for worker_id in worker_ids:
            if worker_id not in by_id:
                raise NotThereYet(f"{self._path}: {UnknownWorker(worker_id, by_id)}", grace)
        base, written_at = self._base(team), files.modified_at(self._path)
        try:
            return {
                worker_id: read_row(
                    by_id[worker_id], base, written_at, needs_result=self._needs_result
                )
                for worker_id in worker_ids or by_id
            }
        except BadInput as error:
            raise BadInput(f"{self._path}: {error}") from None

    def _read_team(self) -> dict[str, Any]:
        try:
            text = documents.read_file(self._path, regular_only=True)
            document = documents.parse_json_object(text, str(self._path))
        except BadInput as error:  # An editor may be in the middle of saving it.
            raise NotThereYet(
                str(error), min(self._limits.launch_grace, _UNFINISHED_WRITE_SECONDS)
            ) from None
        for at, flaw in document.flaws:
            raise BadInput(f"{self._path}: {quoted(at[-1])}: {flaw}")
        team: dict[str, Any] = document.value
        return team

    def _index(self, team: dict[str, Any]) -> dict[str, dict[str, Any]]:
        rows = team.get("workers")
        if not isinstance(rows, list):
            raise BadInput(f'{self._path}: expected a list "workers"{_near_miss("workers", team)}')
        by_id = {}
        for position, row in enumerate(rows):
            if not isinstance(row, dict) or not isinstance(row.get("workerId"), str):
                hint = _near_miss("workerId", row) if isinstance(row, dict) else ""
                raise BadInput(f'{self._path}: workers[{position}] needs a "workerId" string{hint}')
            by_id[row["workerId"]] = row  # A worker dispatched again may be listed again.
        return by_id

    def _base(self, team: dict[str, Any]) -> Path:
        holders = (
            folder.parent for folder in self._path.absolute().parents if folder.name == ".okstra"
        )
        base = next(holders, None)
        if isinstance(stated := team.get("projectRoot"), str) and stated:
            return (base or Path.cwd()) / stated
        upward = (folder for folder in self._path.absolute().parents if is_project(folder))
        return base or next(upward, Path.cwd())


def _members(name: str, rows: dict[str, dict[str, Any]]) -> list[str]:
    """The ids of the group with this name, or else the name itself."""
    if name in rows:
        return [name]
    return [worker_id for worker_id, row in rows.items() if row.get("group") == name] or [name]


def _near_miss(key: str, raw: dict[str, Any]) -> str:
    near = nearest(key, raw.keys() - {key})
    return f" (found {quoted(near)})" if near else ""
