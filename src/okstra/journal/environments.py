"""The file that holds the values of a run's `env` settings, which only the user can read."""

from pydantic import ValidationError

from okstra.contracts.batch import PlannedJob
from okstra.contracts.records import JobEnvironments
from okstra.journal.layout import RunLayout
from okstra.util import files, log
from okstra.util.errors import BadInput


class Environments:
    """The `env` values of a run's jobs.

    They are kept out of the journal, as they may be secret. The file is read again whenever it has
    changed, since another process may add a batch.
    """

    def __init__(self, layout: RunLayout) -> None:
        self._path = layout.environments
        self._fingerprint: object = None
        self._by_worker: dict[str, dict[str, str]] = {}
        if log.output():  # The log must know the secrets before any job asks for its own.
            with log.suppress(BadInput, OSError):
                self._current()

    def of(self, job: PlannedJob) -> dict[str, str]:
        """Return a job's `env`. Raises `BadInput` if the file no longer has it."""
        if not job.env_names:
            return {}
        if job.worker_id not in self._current():
            raise BadInput(f'{self._path} is gone, or has lost the env of job "{job.worker_id}"')
        return self._by_worker[job.worker_id]

    def secrets_of(self, worker_id: str) -> list[str]:
        return list(self._current().get(worker_id, {}).values())

    def all_secrets(self) -> set[str]:
        return {value for env in self._current().values() for value in env.values()}

    def add(self, by_worker: dict[str, dict[str, str]]) -> None:
        """Store the `env` of new jobs.

        Call this under the append lock, so that two batches do not lose each other's values. Call
        it before the batch is journaled, so that no supervisor sees a job without its `env`.
        """
        merged = JobEnvironments(workers=self._current() | by_worker)
        files.write_atomically(
            self._path, merged.model_dump_json().encode(), durable=True, mode=0o600
        )

    def _current(self) -> dict[str, dict[str, str]]:
        if (fingerprint := files.fingerprint(self._path)) not in (None, self._fingerprint):
            try:
                self._by_worker = JobEnvironments.model_validate_json(
                    self._path.read_bytes()
                ).workers
            except ValidationError:
                raise BadInput(f"{self._path} is damaged, or needs a newer okstra") from None
            self._fingerprint = fingerprint
            log.hide(value for env in self._by_worker.values() for value in env.values())
        return self._by_worker
