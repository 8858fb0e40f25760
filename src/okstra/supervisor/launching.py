"""Starting an attempt's worker: its command line, its environment and its backend."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import anyio

from okstra.backends.base import BackendUnavailable, Placement, RoundKey, Worker
from okstra.contracts import events as ev
from okstra.contracts.backends import DEFAULT_BACKEND
from okstra.git.command import without_git_location
from okstra.journal.layout import WorkerPaths
from okstra.journal.state import JobState
from okstra.process import wire
from okstra.providers.base import (
    AgentOptions,
    Invocation,
    Provider,
)
from okstra.supervisor.context import RunContext
from okstra.supervisor.sandbox_check import check_sandbox
from okstra.supervisor.worker_env import path_with_extras
from okstra.supervisor.working_directory import WorkingDirectory
from okstra.util import log
from okstra.util.scratch import scratch_folder
from okstra.util.text import one_line
from okstra.util.threads import in_thread

if TYPE_CHECKING:
    from okstra.supervisor.inputs import AttemptInputs
    from okstra.supervisor.isolation import IsolatedAttempt
    from okstra.supervisor.metering import Meter
    from okstra.supervisor.tools import AttemptTools


@asynccontextmanager
async def with_private_file(invocation: Invocation) -> AsyncIterator[Invocation]:
    """Write the file that the invocation needs, if any. It may hold a key, so it never stays."""
    if (file := invocation.private_file) is None:
        yield invocation
        return
    async with scratch_folder(tempfile.gettempdir()) as folder:
        path = folder / file.name
        await in_thread(path.write_text, file.text, "utf-8")
        yield replace(invocation, argv=[*invocation.argv, file.option, str(path)])


@dataclass(slots=True, kw_only=True)
class Launcher:
    """Builds the command line and the environment of one attempt's worker, and starts it."""

    run: RunContext
    job: JobState
    round: RoundKey
    number: int
    paths: WorkerPaths
    result: str
    place: WorkingDirectory
    own_env: dict[str, str]
    secrets: list[str]
    needs_output: bool
    provider_name: str | None
    provider: Provider | None
    model: str | None
    session_id: str | None
    tools: "AttemptTools | None"
    meter: "Meter | None"
    isolated: "IsolatedAttempt | None"
    inputs: "AttemptInputs | None"

    async def start(self, stdin: str, while_running: AsyncExitStack) -> Worker:
        """Start the worker, on the default backend if the job's own is not available."""
        job, name = self.job, self.job.plan.backend
        backend, prepared = self.run.backends.get(name), None
        try:
            prepared = await self._prepare(stdin, while_running, is_remote=backend.is_remote)
            return await self._start_on(name, *prepared, while_running)
        except BackendUnavailable as cause:
            message = one_line(str(cause))
        await self.run.recorder.record(
            ev.BackendDegraded(worker_id=job.id, degraded_from=name, message=message)
        )
        if prepared is None or backend.is_remote:  # A job's tools can be set up only once.
            prepared = await self._prepare(stdin, while_running, is_remote=False)
        return await self._start_on(DEFAULT_BACKEND, *prepared, while_running)

    async def _start_on(
        self, name: str, launch: wire.Launch, placement: Placement, while_running: AsyncExitStack
    ) -> Worker:
        log.debug("attempt.start", backend=name, provider=self.job.provider, model=self.model)
        backend = self.run.backends.get(name)
        return await while_running.enter_async_context(backend.start(launch, placement))

    async def _prepare(
        self, stdin: str, while_running: AsyncExitStack, *, is_remote: bool
    ) -> tuple[wire.Launch, Placement]:
        job = self.job
        if is_remote and self._reads_input_files:
            raise BackendUnavailable("the results that it reads are on this machine")
        if self.tools:
            if is_remote:
                raise BackendUnavailable("its shell and MCP servers are set up on this machine")
            await self.tools.open(while_running)
        invocation = await self._invocation(stdin, is_remote=is_remote)
        if self.tools:
            await self.tools.install(invocation, self.place.start)
        if invocation.private_file:
            if is_remote:
                raise BackendUnavailable("the list of files to hide from it is on this machine")
            invocation = await while_running.enter_async_context(with_private_file(invocation))
        if self.provider and job.plan.sandbox and not is_remote:
            env = self.run.env_inherited_by(self.job) | self.own_env
            await check_sandbox(self.provider, env, self.run.backends.default)
        launch = self._launch(invocation, stdin)
        return launch, Placement(
            worker_id=job.id,
            cli=job.provider or os.path.basename(launch.argv[0]),
            role=job.plan.role,
            round=self.round,
            secrets=tuple(self.secrets),
            wants_trace=bool(self.provider and job.batch and job.batch.plan.trace),
            resources=job.plan.resources or {},
            result_path=self.result,
            job_variables=(*invocation.env, *invocation.json_env, *self.own_env),
            needs_local_disk=self._is_in_a_copy,
            starts_outside=self.place.is_outside,
            inherits_forge_tokens=self.run.is_users_command(self.job),
        )

    async def _invocation(self, stdin: str, *, is_remote: bool) -> Invocation:
        plan = self.job.plan.as_run_by(self.provider_name)
        if self.provider is None:
            return Invocation(plan.command or [])
        settings = await self.place.settings(
            self.run.inherited_env | self.own_env,
            self.run.layout.root,
            is_copy=self._is_in_a_copy,
            is_remote=is_remote,
        )
        prompt = await anyio.Path(stdin).read_bytes() if self.provider.needs_prompt_text else b""
        is_blind = plan.throwaway is not None and plan.throwaway.lasts_one_attempt
        args = (plan.args or ()) if self.job.provider == plan.provider else ()
        return self.provider.invocation(
            AgentOptions(
                model=self.model,
                access=plan.access,
                network=plan.network,
                sandbox=plan.sandbox,
                mcp_servers=self.tools.servers if self.tools else {},
                private_folder=self.tools.folder if self.tools else "",
                hidden=self.run.layout.answer_folders if is_blind else (),
                inputs_folder=str(self.inputs.folder or "") if self.inputs else "",
                args=(*self.provider.default_args, *args),
                cwd=str(self.place.cwd),
                variant=(plan.variants or {}).get(str(self.job.route)),
                max_usd=self.meter.take_cap() if self.meter else None,
                settings=settings,
                prompt=prompt.decode(),
                prompt_path=self.paths.prompt,
                session_id=self.session_id,
            )
        )

    @property
    def _reads_input_files(self) -> bool:
        command = self.job.plan.command or []
        return self.inputs is not None and (
            self.inputs.folder is not None or any("OKSTRA_INPUTS" in word for word in command)
        )

    @property
    def _is_in_a_copy(self) -> bool:
        return bool(self.isolated or self.job.plan.in_own_checkout)

    def _launch(self, invocation: Invocation, stdin: str) -> wire.Launch:
        layout, plan, cwd = self.run.layout, self.job.plan, str(self.place.start)
        ours = {
            "PWD": cwd,  # Some CLIs trust it over their real folder.
            "OKSTRA_WORKER_ID": plan.worker_id,
            "OKSTRA_ATTEMPT": str(self.number),
            "OKSTRA_DUTY": plan.duty_id or "",
            "OKSTRA_PROMPT_PATH": self.paths.prompt,
            "OKSTRA_RESULT_PATH": self.result,
            "OKSTRA_RUN_DIR": str(layout.run_dir),
            "OKSTRA_RUN_ID": layout.run_id,
            **self.run.claims.variables(self.job),
        }
        if plan.item is not None:
            ours["OKSTRA_ITEM"] = plan.item
        if self.inputs and self.inputs.list_path:
            ours["OKSTRA_INPUTS"] = self.inputs.list_path
        env = {**self._inherited_env(invocation), **invocation.env, **self.own_env, **ours}
        if self.isolated:
            env = self.isolated.guarded(env)
        if self.tools:
            env = self.tools.with_shell(env)
        return wire.Launch(
            argv=invocation.argv,
            cwd=cwd,
            env=invocation.with_json_env(env),
            stdin_path=os.devnull if self.provider and not self.provider.reads_stdin else stdin,
            log_path=self.paths.log,
            max_log_bytes=plan.max_log_bytes,
            split_streams=self.provider is not None,
            relay=self.needs_output,
            stops_its_own_tree=invocation.stops_its_own_tree,
        )

    def _inherited_env(self, invocation: Invocation) -> dict[str, str]:
        env = self.run.env_inherited_by(self.job)
        if invocation.search_own_bin:
            env = env | {"PATH": path_with_extras(env)}
        return without_git_location(env) if self.job.plan.in_own_checkout else env
