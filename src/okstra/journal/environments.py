"""The file that holds a run's `env` values and MCP servers, which only the user can read."""

from collections.abc import Iterator, Mapping

from pydantic import ValidationError

from okstra.contracts.batch import PlannedJob
from okstra.contracts.mcp_servers import McpServer, secrets_in
from okstra.contracts.records import JobEnvironments
from okstra.journal.layout import RunLayout
from okstra.util import files, log
from okstra.util.errors import BadInput


class Environments:
    """The `env` values and the MCP servers of a run's jobs.

    They are kept out of the journal, as they may be secret. The file is read again whenever it has
    changed, since another process may add a batch.
    """

    def __init__(self, layout: RunLayout) -> None:
        self._path = layout.environments
        self._fingerprint: object = None
        self._by_worker: dict[str, dict[str, str]] = {}
        self._servers: dict[str, dict[str, McpServer]] = {}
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

    def servers_of(self, job: PlannedJob) -> dict[str, McpServer]:
        """Return a job's `mcpServers`. Raises `BadInput` if the file no longer has them."""
        if not job.mcp_server_names:
            return {}
        self._current()
        if job.worker_id not in self._servers:
            raise BadInput(
                f'{self._path} is gone, or has lost the mcpServers of job "{job.worker_id}"'
            )
        return self._servers[job.worker_id]

    def secrets_of(self, worker_id: str) -> list[str]:
        env = self._current().get(worker_id, {})
        return [*env.values(), *secrets_in(self._servers.get(worker_id, {}))]

    def all_secrets(self) -> set[str]:
        self._current()
        return set(self._secrets())

    def add(
        self,
        by_worker: dict[str, dict[str, str]],
        servers: Mapping[str, dict[str, McpServer]] | None = None,
    ) -> None:
        """Store the `env` and the `mcpServers` of new jobs.

        Call this under the append lock, so that two batches do not lose each other's values. Call
        it before the batch is journaled, so that no supervisor sees a job without its `env`.
        """
        workers = self._current() | by_worker
        merged = JobEnvironments(workers=workers, mcp_servers={**self._servers, **(servers or {})})
        files.write_atomically(
            self._path, merged.model_dump_json().encode(), durable=True, mode=0o600
        )

    def _current(self) -> dict[str, dict[str, str]]:
        if (fingerprint := files.fingerprint(self._path)) not in (None, self._fingerprint):
            try:
                stored = JobEnvironments.model_validate_json(self._path.read_bytes())
            except ValidationError:
                raise BadInput(f"{self._path} is damaged, or needs a newer okstra") from None
            self._by_worker, self._servers = stored.workers, stored.mcp_servers
            self._fingerprint = fingerprint
            log.hide(self._secrets())
        return self._by_worker

    def _secrets(self) -> Iterator[str]:
        for env in self._by_worker.values():
            yield from env.values()
        for servers in self._servers.values():
            yield from secrets_in(servers)
