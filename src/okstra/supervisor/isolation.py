"""What an attempt in a worktree does before its worker starts, and after it has ended."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio

from okstra.backends.base import Placement, RoundKey
from okstra.contracts.base import Reason
from okstra.contracts.events import NextStep
from okstra.contracts.isolation import Isolation, OutOfPlanEdit, WriteAudit
from okstra.git import worktrees, write_audit
from okstra.git.canary import make_invalid, stage_invalid
from okstra.git.command import raise_if_disk_full, without_git_location
from okstra.git.redirect import Redirect
from okstra.git.repository import Repository
from okstra.journal.conversations import first_of_its_work
from okstra.journal.layout import attempt_name
from okstra.journal.retry import Failure
from okstra.journal.state import JobState
from okstra.process import wire
from okstra.supervisor import follow_up_branches
from okstra.supervisor.attempt_files import read_answer
from okstra.supervisor.context import RunContext
from okstra.supervisor.monitor import SIGNAL_DOUBT_SECONDS, AttemptMonitor
from okstra.supervisor.output import OutputSender
from okstra.util import clock, files, log
from okstra.util.errors import BadInput, describe_error
from okstra.util.text import join_limited
from okstra.util.threads import in_thread


class Audited(NamedTuple):
    """The write audit of an attempt, and the failure that it amounts to, if any."""

    audit: WriteAudit | None = None
    failure: Failure | None = None
    """It outranks the attempt's own ending, and nothing is tried again."""


class IsolatedAttempt:
    """The worktree of one attempt: it is prepared before the worker starts, and audited after."""

    def __init__(
        self, run: RunContext, job: JobState, isolation: Isolation, round_key: RoundKey
    ) -> None:
        """Make it before the attempt is journaled, while `job` still says how the last ended."""
        self._run, self._job, self._isolation, self._round = run, job, isolation, round_key
        paths, root = run.layout.worker(job.id), run.layout.root
        self._set_up_log = (root / paths.log).with_suffix(".setup.log")
        self._enter = partial(
            write_audit.enter,
            root,
            isolation,
            f"{run.layout.run_id}/{first_of_its_work(job).id}",
            (root / attempt_name(paths.result, job.attempt + 1)).with_suffix(""),
            was_interrupted=job.reason is Reason.INTERRUPTED,
        )
        self._is_agent = job.provider is not None
        self._task = follow_up_branches.merged_into(run.state, job)
        self._session: write_audit.AuditSession | None = None
        self._redirect: Redirect | None = None
        self._obstacle: Failure | None = None

    async def prepare(self, output: OutputSender) -> bool:
        """Prepare the worktree. If the worker cannot start, return False; `audit` says why."""
        try:
            session = await in_thread(self._enter)
            if session.needs_set_up and (command := self._isolation.setup.setup_command):
                self._obstacle = await self._set_up(command, str(session.project), output)
            if self._obstacle is None:
                await in_thread(self._begin, session)
                self._session = session
        except (BadInput, OSError) as error:
            await in_thread(self._halt_if_out_of_room, error)
            message = f"its worktree could not be made ready: {describe_error(error)}"
            self._obstacle = Failure(Reason.DID_NOT_LAUNCH, message)
        return self._obstacle is None

    def _begin(self, session: write_audit.AuditSession) -> None:
        session.begin(is_agent=self._is_agent)
        self._redirect = Redirect(session.repo, Path(self._isolation.folder))
        plan = self._job.plan
        if not self._is_agent:
            self._redirect.add_overlays(" ".join(plan.command or []), self._run.inherited_env)
        if plan.invalid_paths:
            make_invalid(session.project, plan.invalid_paths, keeps_syntax=plan.keeps_syntax)
            stage_invalid(session.project, plan.invalid_paths)

    def guarded(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the worker's environment, changed so as to keep its work inside the worktree."""
        ours = self._session.variables(env, is_agent=self._is_agent) if self._session else {}
        paths = self._redirect.variables(env, is_agent=self._is_agent) if self._redirect else {}
        return without_git_location(env) | paths | ours

    async def audit(self, answer: Path | None, step: NextStep | None) -> Audited:
        """`answer` is that of an attempt that succeeded. `step` is what would follow it."""
        if (session := self._session) is None:
            return Audited(failure=self._obstacle)
        try:
            audit = await in_thread(self._settle, session, answer, bool(step))
        except (BadInput, OSError) as error:
            if step == "resume":  # The same signal may have ended git. The baseline still stands.
                return Audited()
            await in_thread(self._halt_if_out_of_room, error)
            folder, cause = self._isolation.folder, describe_error(error)
            message = f"its work in {folder} could not be audited: {cause}"
            return Audited(failure=Failure(Reason.RESULT_INVALID, message))
        if not audit.violations:
            return Audited(audit)
        message = join_limited(audit.violations, 10, "; ")
        return Audited(audit, Failure(Reason.WRITE_VIOLATION, message))

    def _settle(
        self, session: write_audit.AuditSession, answer: Path | None, goes_on: bool
    ) -> WriteAudit:
        session.notes += self._redirect.notes() if self._redirect else []
        audit = session.audit(
            self._declared_in(answer),
            will_retry=goes_on,
            may_commit=self._job.plan.access == "shell",
        )
        if self._task and answer and audit.changed and not audit.violations:
            root = self._run.layout.root
            audit.notes += follow_up_branches.merge(root, self._task, self._isolation, audit.commit)
        return audit

    async def leave(self) -> None:
        """Remove the worktree if no later job needs it. Record the job's completion first."""
        if self._isolation.is_last:
            await release(self._run.layout.root, [self._isolation])

    def _halt_if_out_of_room(self, error: BadInput | OSError) -> None:
        folders = [Path(self._isolation.folder).parent]
        with log.suppress(BadInput, OSError):
            folders.append(Repository.of(self._run.layout.root).common_dir)
        raise_if_disk_full(error, *folders)

    def _declared_in(self, answer: Path | None) -> list[OutOfPlanEdit]:
        if answer is None or not self._isolation.may_declare:
            return []
        return self._run.hooks.declared_edits(read_answer(answer))

    async def _set_up(self, command: str, cwd: str, output: OutputSender) -> Failure | None:
        plan = self._job.plan
        launch = wire.Launch(
            argv=["/bin/sh", "-c", command],
            cwd=cwd,
            env=without_git_location(self._run.env_inherited_by(self._job)) | {"PWD": cwd},
            stdin_path=os.devnull,
            log_path=str(self._set_up_log),
            max_log_bytes=plan.max_log_bytes,
        )
        placement = Placement(plan.worker_id, cli="sh", role="set-up", round=self._round)
        monitor = AttemptMonitor(None, timeout=plan.timeout_seconds, idle_timeout=0, output=output)
        async with self._run.backends.default.start(launch, placement) as worker:
            await monitor.follow(worker)
        if monitor.log_error:
            raise monitor.log_error
        if monitor.was_killed:
            await anyio.sleep(SIGNAL_DOUBT_SECONDS)
        stopped = Failure(Reason.SIGNAL, "it was stopped")
        if (failure := monitor.outcome(clock.now(), if_stopped=stopped).failure) is None:
            return None
        last_line = files.read_tail(self._set_up_log, 300).rstrip().rpartition("\n")[2]
        cause = ": ".join(filter(None, (failure.message, last_line)))
        message = f"worktree.setupCommand failed: {cause} (log: {self._set_up_log})"
        is_late = failure.reason is Reason.DEADLINE
        return Failure(Reason.DEADLINE if is_late else Reason.DID_NOT_LAUNCH, message)


async def at_its_base(run: RunContext, job: JobState, isolation: Isolation) -> Isolation:
    """Give a follow-up or a job with `baseOn` the base that it has by now, unless in mid-work."""
    if job.attempt and job.reason:
        return isolation
    if job.plan.base_on:
        other = run.state.jobs[job.plan.base_on].last_successor
        base = await in_thread(follow_up_branches.work_of, run.layout.root, other)
        return isolation.model_copy(update={"base": base})
    if not job.plan.continues or job.plan.stands_alone:
        return isolation
    task = follow_up_branches.merged_into(run.state, job)
    base = await in_thread(follow_up_branches.base_of, run.layout.root, job, isolation, task)
    return isolation.model_copy(update={"base": base})


async def release(root: Path, places: Iterable[Isolation]) -> None:
    """Remove the worktrees of completed jobs. One that cannot be removed is left as it is."""
    with log.suppress(BadInput, OSError):
        repo = await in_thread(Repository.of, root)
        for place in places:
            with log.suppress(BadInput, OSError):
                await in_thread(worktrees.release, repo, Path(place.folder))
