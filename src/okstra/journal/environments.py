"""The file that holds a run's `env` values and MCP servers, which only the user can read."""

from collections.abc import Iterator, Mapping

from pydantic import ValidationError

from okstra.contracts.batch import PlannedJob
from okstra.contracts.config import ProviderDefinition
from okstra.contracts.mcp_servers import McpServer, secrets_in
from okstra.contracts.records import FinishCommand, JobEnvironments
from okstra.journal.layout import RunLayout
from okstra.util import files, log
from okstra.util.errors import BadInput
from okstra.util.text import digest_of

_WHOLE_RUN = ""
"""In place of a worker id, which is never empty."""


class Environments:
    """The `env` values and the MCP servers of a run's jobs, and the `env` of its providers.

    They are kept out of the journal, as they may be secret. The file is read again whenever it has
    changed, since another process may add a batch.
    """

    def __init__(self, layout: RunLayout) -> None:
        self._path = layout.environments
        self._fingerprint: object = None
        self._by_worker: dict[str, dict[str, str]] = {}
        self._servers: dict[str, dict[str, McpServer]] = {}
        self._by_provider: dict[str, dict[str, str]] = {}
        self._on_finish: FinishCommand | None = None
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

    def of_provider(self, name: str, definition: ProviderDefinition) -> dict[str, str]:
        """Return a provider's `env`. Raises `BadInput` if the file no longer has it."""
        if not definition.env:
            return {}
        self._current()
        if (env := self._by_provider.get(_key(name, definition))) is None:
            raise BadInput(f'{self._path} is gone, or has lost the env of provider "{name}"')
        return env

    def run_servers(self) -> dict[str, McpServer]:
        """Return the servers of `--mcp-config`. Raises `BadInput` if the file has lost them."""
        self._current()
        if _WHOLE_RUN not in self._servers:
            raise BadInput(f"{self._path} is gone, or has lost the servers of --mcp-config")
        return self._servers[_WHOLE_RUN]

    def add_run_servers(self, servers: dict[str, McpServer]) -> None:
        self.add({}, {_WHOLE_RUN: servers})

    def finish_command(self) -> FinishCommand | None:
        self._current()
        return self._on_finish

    def set_finish_command(self, command: FinishCommand) -> None:
        """Store the command of `--on-finish`. Call it under the append lock."""
        self._current()
        self._on_finish = command
        self._store({}, {}, {})

    def secrets_of(self, worker_id: str) -> list[str]:
        env = self._current().get(worker_id, {})
        of_providers = [value for own in self._by_provider.values() for value in own.values()]
        return [*env.values(), *of_providers, *secrets_in(self._servers.get(worker_id, {}))]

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
        self._store(by_worker, servers or {}, {})

    def add_providers(self, definitions: Mapping[str, ProviderDefinition]) -> None:
        """Store the `env` of providers that are about to be journaled, as `add` does for jobs."""
        if new := {_key(name, own): own.env for name, own in definitions.items() if own.known_env}:
            self._store({}, {}, new)

    def _store(
        self,
        by_worker: dict[str, dict[str, str]],
        servers: Mapping[str, dict[str, McpServer]],
        by_provider: dict[str, dict[str, str]],
    ) -> None:
        merged = JobEnvironments(
            workers=self._current() | by_worker,
            mcp_servers={**self._servers, **servers},
            providers=self._by_provider | by_provider,
            on_finish=self._on_finish,
        )
        files.write_atomically(
            self._path, merged.model_dump_json().encode(), durable=True, mode=0o600
        )

    def inherit(self, continued: Mapping[str, str]) -> None:
        """Give follow-ups the secrets of the jobs that they continue. Call it right after `add`."""
        workers, servers = dict(self._current()), dict(self._servers)
        for job, earlier in continued.items():
            if earlier in workers:
                workers[job] = workers[earlier] | workers.get(job, {})
            if earlier in servers:
                servers.setdefault(job, servers[earlier])
        if (workers, servers) != (self._by_worker, self._servers):
            self.add(workers, servers)

    def _current(self) -> dict[str, dict[str, str]]:
        if (fingerprint := files.fingerprint(self._path)) not in (None, self._fingerprint):
            try:
                stored = JobEnvironments.model_validate_json(self._path.read_bytes())
            except ValidationError:
                raise BadInput(f"{self._path} is damaged, or needs a newer okstra") from None
            self._by_worker, self._servers = stored.workers, stored.mcp_servers
            self._by_provider, self._fingerprint = stored.providers, fingerprint
            self._on_finish = stored.on_finish
            log.hide(self._secrets())
        return self._by_worker

    def _secrets(self) -> Iterator[str]:
        for env in (*self._by_worker.values(), *self._by_provider.values()):
            yield from env.values()
        for servers in self._servers.values():
            yield from secrets_in(servers)


def _key(name: str, definition: ProviderDefinition) -> str:
    """Two batches may define one name differently, and a key must not reach the other's server.

    The digest covers no secret, and no default, which a later release may add to.
    """
    return f"{name}:{digest_of(definition.model_dump_json(exclude_defaults=True))[:16]}"
