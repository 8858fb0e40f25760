"""Running an agent CLI once outside any run, with a guardian but no journal and no retries."""

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, aclosing, closing
from pathlib import Path
from typing import BinaryIO

import anyio

from okstra.backends.base import Placement, RoundKey
from okstra.backends.child import ChildBackend
from okstra.contracts import documents
from okstra.contracts.base import Reason
from okstra.contracts.batch import PlannedJob
from okstra.contracts.records import StatusSidecar
from okstra.journal.project import find_project_root
from okstra.journal.retry import Failure
from okstra.process import wire
from okstra.process.table import process_table
from okstra.providers.base import AgentOptions, AnswerPart, Invocation
from okstra.providers.registry import BUILT_IN
from okstra.providers.settings import CannotStart
from okstra.supervisor.launching import with_private_file
from okstra.supervisor.machine.queue import MachineQueue
from okstra.supervisor.monitor import AttemptMonitor
from okstra.supervisor.output import OutputRecorder, Update
from okstra.supervisor.sandbox_check import check_sandbox
from okstra.supervisor.worker_env import inherited_environment
from okstra.supervisor.working_directory import WorkingDirectory
from okstra.util import clock, files, locks
from okstra.util.errors import BadInput, describe_os_error
from okstra.util.forge_tokens import without_forge_tokens
from okstra.util.scratch import temporary_folder

_INTERRUPTED = Failure(Reason.INTERRUPTED, "it was interrupted")
_CHUNK_BYTES = 2**16


class LoneWorker:
    """One attempt of an agent CLI, whose log and status sidecar are kept beside its prompt."""

    def __init__(
        self, cli: str, job: PlannedJob, cwd: Path, prompt: Path, warn: Callable[[str], None]
    ) -> None:
        self._cli, self._job, self._prompt = cli, job, cwd / prompt
        self._provider = BUILT_IN[cli]
        self._place = WorkingDirectory(cwd, self._provider)
        stem = str(self._prompt).removesuffix(".md")
        self.log, self._status = Path(f"{stem}.log"), Path(f"{stem}.status.json")
        self.failure: Failure | None = _INTERRUPTED
        self._queue = MachineQueue(None, find_project_root(), self.log, warn)

    async def run(self, output_fd: int) -> None:
        """Write the answer out, or leave `failure` set. Either way the tree is gone."""
        text = self._place.frame(self._read_prompt())
        self._claim_log()
        with tempfile.TemporaryFile() as answer, ExitStack() as until_started:
            stdin = until_started.enter_context(temporary_folder()) / "prompt"
            stdin.write_bytes(text.encode())

            def note(news: Update) -> None:
                if isinstance(news, wire.Started):
                    until_started.close()  # The worker has opened the copy.
                elif isinstance(news, AnswerPart):
                    answer.write(news.data)

            output = OutputRecorder()
            watch = AttemptMonitor(
                self._provider.decoder(self._job.model),
                timeout=self._job.timeout_seconds,
                idle_timeout=self._provider.idle_timeout_seconds,
                output=output.sender(note),
            )
            sidecar = self._mark_started()
            try:
                with closing(self._queue):
                    turn = await self._wait_for_turn()
                    self._place.set_up()
                    await self._follow(watch, output, str(stdin), turn)
                self.failure = self._judge(watch, answer) or _deliver(answer, output_fd)
            except CannotStart as cause:
                self.failure = cause.failure
            finally:
                self._place.clear_away()
                # Last, because a waiter takes `exited` with no result for a failure.
                self._mark_exited(sidecar, watch.exit_code)

    def _read_prompt(self) -> str:
        text = documents.read_file(self._prompt)
        if not text.strip():
            raise BadInput(f"{self._prompt} is empty")
        return text

    def _claim_log(self) -> None:
        if locks.is_held(self.log, shared=True):
            raise BadInput(f"a worker is still writing {self.log}; give each its own prompt file")
        files.write_atomically(self.log, b"")

    async def _wait_for_turn(self) -> dict[str, str]:
        """Wait as a run's job would, and return the variables that tell the worker of its claim."""
        folder = None if self._job.access == "read" else self._place.cwd
        claim = await self._queue.wait_for((self._cli, folder, ()))
        return self._queue.variables(claim) if claim else {}

    def _launch(self, invocation: Invocation, stdin_path: str, turn: dict[str, str]) -> wire.Launch:
        job, start = self._job, str(self._place.start)
        ours = {
            "PWD": start,
            "OKSTRA_WORKER_ID": job.worker_id,
            "OKSTRA_PROMPT_PATH": str(self._prompt),
        }
        inherited = without_forge_tokens(inherited_environment())
        return wire.Launch(
            argv=invocation.argv,
            cwd=start,
            env=invocation.with_json_env(inherited | invocation.env | ours | turn),
            stdin_path=stdin_path,
            log_path=str(self.log),
            max_log_bytes=job.max_log_bytes,
            split_streams=True,
            relay=True,
        )

    async def _follow(
        self, watch: AttemptMonitor, output: OutputRecorder, stdin_path: str, turn: dict[str, str]
    ) -> None:
        job, cwd, env = self._job, self._place.cwd, inherited_environment()
        settings = await self._place.settings(env, project_root=cwd)
        planned = self._provider.invocation(
            AgentOptions(model=job.model, access=job.access, cwd=str(cwd), settings=settings)
        )
        placement = Placement(job.worker_id, self._cli, job.role, RoundKey(1, 1))
        async with (
            with_private_file(planned) as invocation,
            aclosing(ChildBackend(workers_lock=self.log)) as backend,
        ):
            await check_sandbox(self._provider, env, backend)
            launch = self._launch(invocation, stdin_path, turn)
            async with (
                backend.start(launch, placement) as worker,
                output.running(),
                anyio.create_task_group() as tasks,
            ):
                tasks.start_soon(self._queue.keep_posted)
                await watch.follow(worker)
                tasks.cancel_scope.cancel()
        if watch.log_error:
            raise watch.log_error

    def _judge(self, watch: AttemptMonitor, answer: BinaryIO) -> Failure | None:
        if failure := watch.outcome(clock.now().astimezone(), if_stopped=_INTERRUPTED).failure:
            return failure
        if misplaced := self._place.clear_away():
            return misplaced
        answer.seek(0)
        if not any(line.strip() for line in answer):
            return Failure(Reason.RESULT_MISSING, "its answer was empty")
        return None

    def _mark_started(self) -> StatusSidecar:
        # Our pid and not the CLI's, which is gone a moment before the answer is printed.
        ourselves = process_table().find(os.getpid())
        sidecar = StatusSidecar(
            run_id="",
            worker_id=self._job.worker_id,
            stage="started",
            pid=os.getpid(),
            process_start=ourselves.start if ourselves else None,
            attempt=1,
            started_at=clock.now(),
        )
        self._write_status(sidecar)
        return sidecar

    def _mark_exited(self, sidecar: StatusSidecar, exit_code: int | None) -> None:
        sidecar.stage, sidecar.ended_at = "exited", clock.now()
        sidecar.exit_code = exit_code
        sidecar.reason = self.failure.reason if self.failure else None
        self._write_status(sidecar)

    def _write_status(self, sidecar: StatusSidecar) -> None:
        files.write_atomically(self._status, sidecar.model_dump_json().encode() + b"\n")


def _deliver(answer: BinaryIO, output_fd: int) -> Failure | None:
    """Print the answer unbuffered, or Python would retry a failed write at exit, and exit 120."""
    answer.seek(0)
    try:
        while chunk := answer.read(_CHUNK_BYTES):
            files.write_all(output_fd, chunk)
    except OSError as error:
        message = f"its answer could not be printed: {describe_os_error(error)}"
        return Failure(Reason.RESULT_MISSING, message)
    return None
