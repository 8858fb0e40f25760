"""The files of one attempt: its prompt, its answer and its result."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from okstra.contracts.base import Reason
from okstra.journal.layout import WorkerPaths, attempt_name
from okstra.journal.retry import Failure
from okstra.journal.state import JobState
from okstra.supervisor.context import AnswerChecker
from okstra.util import files
from okstra.util.document_size import MAX_SARIF_BYTES
from okstra.util.errors import InvalidAnswer
from okstra.util.threads import in_thread


def read_answer(path: Path | str) -> str:
    """Read what a worker wrote, cut just past the largest valid answer. "" if it is not there."""
    if files.modified_at(path) is None:
        return ""
    with open(path, "rb") as file:
        return file.read(MAX_SARIF_BYTES + 1).decode("utf-8-sig", errors="replace")


class AttemptFiles:
    """One attempt's prompt, answer and result: it writes, checks and syncs them."""

    def __init__(
        self, root: Path, job: JobState, paths: WorkerPaths, check: AnswerChecker | None
    ) -> None:
        """`paths` are absolute. Without `check`, any answer will do."""
        self._job, self._paths, self._check = job, paths, check
        self._number = job.attempt + 1
        self._has_answer = self._is_spooling = False
        self._result_before: object = None
        self.result = str(root / job.plan.result_path) if job.plan.result_path else paths.result

    def set_earlier_attempt_aside(self) -> None:
        """Rename the last attempt's files. A first attempt may find some, after a power cut."""
        paths, job, earlier = self._paths, self._job, self._number - 1
        if earlier == 0 and not os.path.lexists(paths.result):
            return
        for path in (paths.prompt, paths.log, paths.status, paths.result):
            with suppress(FileNotFoundError):
                os.replace(path, attempt_name(path, earlier))
        # A result at the user's own path is copied, not moved: it may be a file that the job edits.
        written_at = files.modified_at(self.result, non_empty=True)
        if written_at and job.started_at and (job.started_at - written_at).total_seconds() < 1:
            files.copy_atomically(self.result, attempt_name(paths.result, earlier))

    def prepare(self, prompt: str | None, framed: str | None) -> str:
        """Return the file for the worker's stdin. `framed` is the prompt as the CLI is sent it."""
        if self._job.plan.result_path:
            try:
                os.makedirs(self._result_folder, exist_ok=True)
            except OSError as error:
                error.strerror = f'{error.strerror}, so job "{self._job.id}" has no result folder'
                raise
        self._result_before = files.fingerprint(self.result)
        if prompt is None:
            return os.devnull
        files.write_atomically(self._paths.prompt, prompt.encode())
        if framed is None or framed == prompt:
            return self._paths.prompt
        # Kept apart, so that the prompts of different CLIs can still be compared.
        stdin = f"{self._paths.prompt.removesuffix('.md')}.stdin.md"
        files.write_atomically(stdin, framed.encode())
        return stdin

    def add_to_answer(self, data: bytes) -> None:
        """Add to the answer, which is spooled to a file so that its size costs no memory."""
        self._has_answer |= bool(data.strip())
        mode, self._is_spooling = "ab" if self._is_spooling else "wb", True
        with files.errors_naming_path(self._answer), self._answer.open(mode) as answer:
            answer.write(data)

    async def secure_result(self) -> Failure | None:
        """Put the result of a successful worker in place and on disk, or say what it lacks."""
        found = files.stat_or_none(self.result)
        if found and not stat.S_ISREG(found.st_mode):
            return Failure(Reason.RESULT_INVALID, f"{self.result} is not a regular file")
        if found and found.st_size and files.fingerprint(self.result) != self._result_before:
            return await in_thread(self._accept_its_own_result)
        if self._has_answer:
            await in_thread(self._move_answer_to_result)
        elif self._job.provider:
            return Failure(Reason.RESULT_MISSING, "its answer was empty")
        elif self._job.plan.result_path:
            how = "as it was before this attempt" if found and found.st_size else "empty or missing"
            return Failure(
                Reason.RESULT_MISSING, f"it exited 0, but left {self._job.plan.result_path} {how}"
            )
        elif not self._link_log_as_result(replace=found is not None):
            return None  # Nothing was printed, so there is nothing to lose.
        return await in_thread(self._accept_result)

    @property
    def _result_folder(self) -> str:
        return os.path.dirname(self.result)

    @property
    def _answer(self) -> Path:
        """The file that the answer is spooled to. It stays if the attempt fails."""
        return self._beside_result("answer")

    def _beside_result(self, kind: str) -> Path:
        return Path(attempt_name(self._paths.result, self._number)).with_suffix(f".{kind}.md")

    def _accept_its_own_result(self) -> Failure | None:
        """If that file is not a valid answer, it may be notes, and what it printed the answer."""
        failure = self._accept_result()
        if failure and self._has_answer:
            notes = self._beside_result("notes")
            files.copy_atomically(self.result, notes)
            self._move_answer_to_result()
            if self._accept_result() is None:
                return None
            files.copy_atomically(notes, self.result)
        self._answer.unlink(missing_ok=True)
        return failure

    def _move_answer_to_result(self) -> None:
        os.makedirs(self._result_folder, exist_ok=True)
        earlier = files.stat_or_none(self.result)
        mode = stat.S_IMODE(earlier.st_mode) if earlier else 0o666
        files.copy_atomically(self._answer, self.result, mode=mode)
        self._answer.unlink()

    def _link_log_as_result(self, *, replace: bool) -> int:
        """A command's output is its result, stored once. Return its size."""
        log = self._paths.log
        if replace:
            os.unlink(self.result)
        try:
            os.link(log, self.result)
        except OSError:  # A file system without hard links.
            os.symlink(os.path.relpath(log, self._result_folder), self.result)
        return os.stat(log).st_size

    def _accept_result(self) -> Failure | None:
        if self._check:
            try:
                answer = read_answer(self.result)
                if (accepted := self._check(answer)) != answer:
                    files.write_atomically(self.result, accepted.encode())
            except InvalidAnswer as fault:
                return Failure(Reason.RESULT_INVALID, str(fault))
        files.sync(self.result)
        files.sync(self._result_folder)
        return None
