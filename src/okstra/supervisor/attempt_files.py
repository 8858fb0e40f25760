"""The files of one attempt: prompt, sidecars, answer and result."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

import anyio
from pydantic import ValidationError

from okstra.contracts.base import Reason
from okstra.contracts.records import ErrorRecord, ErrorsSidecar, StatusSidecar
from okstra.process import wire
from okstra.providers.custom import MAX_SARIF_BYTES
from okstra.rules.liveness import heartbeat_line
from okstra.rules.retry import Failure
from okstra.rules.state import JobState
from okstra.store import files
from okstra.store.layout import RunLayout, attempt_name


def read_answer(path: Path) -> str:
    """What a worker wrote, or "" if it is not there. Cut past the size of any valid answer."""
    if files.modified_at(path) is None:
        return ""
    with path.open("rb") as file:
        return file.read(MAX_SARIF_BYTES + 1).decode("utf-8-sig", errors="replace")


class AttemptFiles:
    def __init__(self, layout: RunLayout, job: JobState) -> None:
        self._layout, self._job = layout, job
        self._paths = layout.worker(job.id)
        self._number = job.attempt + 1
        self._is_agent = job.provider is not None
        self._started: wire.Started | None = None
        self._has_answer = False
        self._result_before: object = None
        self.prompt = layout.root / self._paths.prompt
        self.log = layout.root / self._paths.log
        self.result = layout.root / (job.plan.result_path or self._paths.result)

    @property
    def earlier_result(self) -> Path:
        return self._layout.root / attempt_name(self._paths.result, self._number - 1)

    def set_earlier_attempt_aside(self) -> None:
        if (earlier := self._number - 1) == 0:
            return
        root, paths, job = self._layout.root, self._paths, self._job
        for path in (paths.prompt, paths.log, paths.status, paths.result):
            with suppress(FileNotFoundError):
                os.replace(root / path, root / attempt_name(path, earlier))
        # A result at the user's own path is copied, not moved: it may be a file that the job edits.
        written_at = files.modified_at(self.result, non_empty=True)
        if written_at and job.started_at and (job.started_at - written_at).total_seconds() < 1:
            files.copy_atomically(self.result, self.earlier_result)

    def prepare(self, prompt: str | None, frame: Callable[[str], str]) -> Path | None:
        """Return the file for the worker's stdin."""
        if self._job.plan.result_path:
            try:
                self.result.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                error.strerror = f'{error.strerror}, so job "{self._job.id}" has no result folder'
                raise
        self._result_before = files.fingerprint(self.result)
        self.audit(f"attempt {self._number} started")
        if prompt is None:
            return None
        files.write_atomically(self.prompt, prompt.encode())
        if (framed := frame(prompt)) == prompt:
            return self.prompt
        # Kept apart, so that the prompts of different CLIs can still be compared.
        files.write_atomically(stdin := self.prompt.with_suffix(".stdin.md"), framed.encode())
        return stdin

    def mark_started(self, started: wire.Started) -> None:
        self._started = started
        if not started.is_old_news:  # For a short job, that would be a third of our work.
            self._write_status("started")

    def mark_exited(
        self, exit_code: int | None, error: ErrorRecord | None, reason: Reason | None
    ) -> None:
        self._write_status("exited", ended_at=files.now(), exit_code=exit_code, reason=reason)
        self.audit(f"attempt {self._number} ended: {reason or 'completed'}")
        if error:
            files.append_line(self._layout.errors_log, error.model_dump_json().encode())
        if self._is_agent:
            self._add_to_errors_sidecar(error)

    def audit(self, step: str) -> None:
        if self._is_agent:
            line = heartbeat_line(step, files.now())
            files.append_line(self._layout.root / self._paths.audit, line.encode())

    def add_to_answer(self, data: bytes) -> None:
        """Spooled to a file, so that an answer of any size costs no memory."""
        self._has_answer |= bool(data.strip())
        with files.naming(self._answer), self._answer.open("ab") as answer:
            answer.write(data)

    async def secure_result(self) -> Failure | None:
        """Put the result of a successful worker in place and on disk, or say what it lacks."""
        found = files.stat_or_none(self.result)
        if found and not stat.S_ISREG(found.st_mode):
            return Failure(Reason.RESULT_INVALID, f"{self.result} is not a regular file")
        if found and found.st_size and files.fingerprint(self.result) != self._result_before:
            return await anyio.to_thread.run_sync(self._accept_its_own_result)
        if self._has_answer:
            await anyio.to_thread.run_sync(self._move_answer_to_result)
        elif self._is_agent:
            return Failure(Reason.RESULT_MISSING, "its answer was empty")
        elif self._job.plan.result_path:
            how = "as it was before this attempt" if found and found.st_size else "empty or missing"
            return Failure(
                Reason.RESULT_MISSING, f"it exited 0, but left {self._job.plan.result_path} {how}"
            )
        elif not self._link_log_as_result(replace=found is not None):
            return None  # Nothing was printed, so there is nothing to lose.
        return await anyio.to_thread.run_sync(self._accept_result)

    @property
    def _answer(self) -> Path:
        """Stays there if the attempt fails."""
        kept = attempt_name(self._paths.result, self._number)
        return self._layout.root / f"{kept.removesuffix('.md')}.answer.md"

    def _accept_its_own_result(self) -> Failure | None:
        """If that file is not a valid answer, it may be notes, and what it printed the answer."""
        failure = self._accept_result()
        if failure and self._has_answer:
            notes = self._answer.with_name(self._answer.name.replace(".answer.", ".notes."))
            files.copy_atomically(self.result, notes)
            self._move_answer_to_result()
            if self._accept_result() is None:
                return None
            files.copy_atomically(notes, self.result)
        self._answer.unlink(missing_ok=True)
        return failure

    def _move_answer_to_result(self) -> None:
        self.result.parent.mkdir(parents=True, exist_ok=True)
        earlier = files.stat_or_none(self.result)
        mode = stat.S_IMODE(earlier.st_mode) if earlier else 0o666
        files.copy_atomically(self._answer, self.result, mode=mode)
        self._answer.unlink()

    def _link_log_as_result(self, *, replace: bool) -> int:
        """A command's output is its result, stored once. Return its size."""
        if replace:
            self.result.unlink()
        try:
            os.link(self.log, self.result)
        except OSError:  # A file system without hard links.
            self.result.symlink_to(os.path.relpath(self.log, self.result.parent))
        return os.stat(self.log).st_size

    def _accept_result(self) -> Failure | None:
        if (expectation := self._job.plan.expects) and expectation.kind != "any-exit":
            from okstra.prompts.acceptance import accept  # A plain batch needs no answer readers.
            from okstra.prompts.analysis_answers import InvalidAnswer

            try:
                answer = read_answer(self.result)
                if (accepted := accept(expectation, answer)) != answer:
                    files.write_atomically(self.result, accepted.encode())
            except InvalidAnswer as fault:
                return Failure(Reason.RESULT_INVALID, str(fault))
        files.sync(self.result)
        files.sync(self.result.parent)
        return None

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
            started_at=self._job.started_at or files.now(),
            ended_at=ended_at,
            exit_code=exit_code,
            reason=reason,
        )
        path = os.path.join(self._layout.root, self._paths.status)
        files.write_atomically(path, sidecar.model_dump_json().encode() + b"\n")

    def _add_to_errors_sidecar(self, error: ErrorRecord | None) -> None:
        path, sidecar = self._layout.root / self._paths.errors, ErrorsSidecar(errors=[])
        with suppress(ValidationError):  # None yet, or the worker wrote over it.
            sidecar = ErrorsSidecar.model_validate_json(files.read_tail(path, 2**24))
        sidecar.errors += [error] if error else []
        files.write_atomically(path, sidecar.model_dump_json(indent=1).encode() + b"\n")
