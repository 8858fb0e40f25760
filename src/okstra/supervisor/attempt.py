"""The innermost scope: one attempt of one job, from its first event to its last."""

from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import anyio

from okstra.backends.base import RoundKey
from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.contracts.batch import ThrowawayCopy
from okstra.contracts.records import ErrorRecord
from okstra.git.command import GitInterrupted
from okstra.journal.retry import Failure, NextAction, after_failure
from okstra.journal.state import JobState
from okstra.process import wire
from okstra.providers.base import (
    AnswerPart,
    DecodedOutcome,
    ProgressNotice,
)
from okstra.providers.registry import provider_of
from okstra.providers.settings import CannotStart
from okstra.supervisor.attempt_files import AttemptFiles
from okstra.supervisor.context import RunContext
from okstra.supervisor.launching import Launcher
from okstra.supervisor.monitor import SIGNAL_DOUBT_SECONDS, AttemptMonitor
from okstra.supervisor.output import Update
from okstra.supervisor.sidecars import Sidecars
from okstra.supervisor.working_directory import WorkingDirectory
from okstra.util import clock, files, log, threads
from okstra.util.text import one_line, redact

if TYPE_CHECKING:
    from okstra.supervisor.inputs import AttemptInputs
    from okstra.supervisor.isolation import IsolatedAttempt
    from okstra.supervisor.metering import Meter
    from okstra.supervisor.sessions import SessionTurn
    from okstra.supervisor.tools import AttemptTools

T = TypeVar("T")

INTERRUPTED = Failure(Reason.INTERRUPTED, "the run was interrupted")
_LOG_TAIL_CHARACTERS = 4000
_FAULTS_CHARACTERS = 30_000


async def _call(function: Callable[[], T], *, in_thread: bool) -> T:
    """Call file work that is big for some jobs. For a short command, a thread would cost more."""
    return await threads.in_thread(function) if in_thread else function()


def _write_update(own_files: AttemptFiles, sidecars: Sidecars, update: Update) -> None:
    match update:
        case wire.Started():
            sidecars.mark_started(update)
        case AnswerPart(data):
            own_files.add_to_answer(data)
        case ProgressNotice(step) if step:
            sidecars.audit(step)


def _if_any_exit_will_do(failure: Failure, exited: wire.Exited | None) -> Failure | None:
    """Forgive a non-zero exit. A crash stands and is not retried, since a retry could hide it."""
    if failure.reason is Reason.EXIT_NONZERO:
        return None
    return replace(failure, permanent=True) if exited and exited.cause == "exited" else failure


class Attempt:
    """One try at a job: it starts the worker, follows it, and records how it ended."""

    def __init__(
        self,
        run: RunContext,
        job: JobState,
        round_key: RoundKey,
        why_stopped: Callable[[], Failure],
    ) -> None:
        """`why_stopped` says what it means if the attempt's scope is cancelled."""
        self._run, self._job, self._round, self._why_stopped = run, job, round_key, why_stopped
        self._number = job.attempt + 1
        self._provider_name = job.provider
        self._provider = provider_of(job)
        self._model = job.route.model if job.route else None
        if self._provider:
            self._model = self._model or self._provider.default_model
        self._place = WorkingDirectory(run.layout.folder(job.plan.cwd), self._provider)
        self._turn: SessionTurn | None = None
        if self._provider:
            from okstra.supervisor import sessions  # Plain commands never need it.

            self._turn = sessions.SessionTurn(run, job, self._provider)
            self._place.name_outside = self._turn.folder_name
        self._inputs: AttemptInputs | None = None
        if job.plan.depends_on or job.conversation:
            from okstra.supervisor import inputs  # Independent jobs never need it.

            self._inputs = inputs.AttemptInputs(run, job, self._provider)
        self._isolated: IsolatedAttempt | None = None
        self._refusal: Failure | None = None
        """Why the worker was not started, if it was not."""
        self._paths = run.layout.worker(job.id, absolute=True)
        self._files = AttemptFiles(run.layout.root, job, self._paths, run.answer_checker(job))
        self._sidecars = Sidecars(run.layout, job, self._paths)
        # It is given no method of ours: a cycle would leave each attempt to the garbage collector.
        self._output = run.recorder.output.sender(
            partial(_write_update, self._files, self._sidecars)
        )
        self._run_error: Exception | None = None
        """Trouble that stops the whole run. It is raised once the attempt's end is recorded."""
        self._own_env = run.environments.of(job.plan)
        if job.provider and (definition := job.definition):
            self._own_env = run.environments.of_provider(job.provider, definition) | self._own_env
        self._tools = self._own_tools()
        may_be_brief = not (self._provider or job.plan.isolation or job.plan.throwaway)
        self._record = run.recorder.record_at_once if may_be_brief else run.recorder.record
        idle = job.plan.idle_timeout_seconds
        if idle is None:
            idle = self._provider.idle_timeout_seconds if self._provider else 0
        self._needs_output = bool(self._provider or idle)
        decoder = self._provider.decoder(self._model) if self._provider else None
        self._meter: Meter | None = None
        if self._provider and decoder:
            from okstra.supervisor import metering  # A batch of plain commands never needs it.

            env = run.inherited_env | self._own_env
            self._meter = metering.Meter(run, job, self._provider, decoder, env)
        self._monitor = AttemptMonitor(
            decoder,
            timeout=job.plan.timeout_seconds,
            idle_timeout=idle,
            output=self._output,
            on_notice=self._turn.on_notice if self._turn else None,
        )

    def _own_tools(self) -> "AttemptTools | None":
        run, plan = self._run, self._job.plan.as_run_by(self._provider_name)
        if not (self._provider and (plan.access == "shell" or plan.mcp_server_names)):
            return None
        from okstra.supervisor.tools import AttemptTools  # Imported late: few jobs have any.

        servers, env = run.environments.servers_of(plan), run.inherited_env | self._own_env
        tools = AttemptTools(self._provider, plan, servers, self._place.cwd, env)
        self._place.needs_own_folder = tools.needs_own_folder
        return tools

    @property
    def _secrets(self) -> list[str]:
        return [*self._own_env.values(), *(self._tools.secrets if self._tools else ())]

    async def run(self) -> ev.NextStep | None:
        """Run the attempt. A worker's failure is recorded; only the run's trouble is raised."""
        with log.bound(worker_id=self._job.id, attempt=self._number):
            return await self._run_in_its_folder()

    async def _run_in_its_folder(self) -> ev.NextStep | None:
        if copy := self._job.plan.throwaway:
            return await self._run_in_copy(copy)
        if (isolation := self._job.plan.isolation) is None:
            return await self._run_in_place()
        # Imported late: a batch of plain commands never needs it.
        from okstra.supervisor.isolation import IsolatedAttempt, at_its_base

        async with self._run.worktrees[isolation.folder]:
            planned, isolation = isolation, await at_its_base(self._run, self._job, isolation)
            self._isolated = IsolatedAttempt(self._run, self._job, isolation, self._round)
            return await self._run_in_place(None if isolation == planned else isolation.base)

    async def _run_in_copy(self, copy: ThrowawayCopy) -> ev.NextStep | None:
        from okstra.git import copies

        try:
            if copy.lasts_one_attempt or self._number > 1:
                await threads.in_thread(copies.make_copies, self._run.layout, copy)
            return await self._run_in_place()
        finally:
            if copy.lasts_one_attempt:
                with anyio.CancelScope(shield=True):  # An interrupted run leaves no copy either.
                    await threads.in_thread(copies.remove_copy, self._run.layout, copy)

    async def _run_in_place(self, new_base: str | None = None) -> ev.NextStep | None:
        job = self._job
        await _call(self._files.set_earlier_attempt_aside, in_thread=self._number > 1)
        started = ev.AttemptStarted(
            worker_id=job.id,
            attempt=self._number,
            provider=self._provider_name,
            model=self._model,
            base=new_base,
        )
        if not await self._record(started):
            return None  # It was cancelled, moved or held while it waited for its turn.
        in_doubt = False
        try:
            await anyio.lowlevel.checkpoint_if_cancelled()  # The record may have waited long.
            if self._isolated is None or await self._isolated.prepare(self._output):
                await self._follow_worker()
            if self._monitor.was_killed:
                # If the same signal is on its way to us, this is an interrupt and no failure.
                await anyio.sleep(SIGNAL_DOUBT_SECONDS)
        except anyio.get_cancelled_exc_class():
            in_doubt = self._monitor.was_killed  # Whatever stops us may have reached it first.
            raise
        finally:
            # Shielded, because every `attempt.started` is owed its `attempt.ended`.
            with anyio.CancelScope(shield=True):
                action = await self._conclude(in_doubt=in_doubt)
        if self._run_error:
            raise self._run_error
        return action.step

    async def _follow_worker(self) -> None:
        if self._turn:
            backend = self._run.backends.get(self._job.plan.backend)
            # A remote node makes a new folder outside the project for each attempt.
            is_new = self._place.is_outside and backend.is_remote
            self._turn.begin(None if is_new else self._place.start)
        has_prompt = self._job.plan.prompt_digest is not None
        is_slow = has_prompt or (self._inputs is not None and self._inputs.is_slow)
        try:
            stdin = await _call(self._prepare_files, in_thread=is_slow)
        except CannotStart as cause:
            self._refusal = cause.failure
            return
        self._sidecars.audit(f"attempt {self._number} started")
        self._place.set_up()
        async with AsyncExitStack() as while_running:
            try:
                worker = await self._launcher().start(stdin, while_running)
            except CannotStart as cause:
                self._refusal = cause.failure
            else:
                async with self._meter.enforcing() if self._meter else nullcontext():
                    await self._monitor.follow(worker)

    def _prepare_files(self) -> str:
        """Write the prompt, and return the file for the worker's stdin."""
        digest, inputs = self._job.plan.prompt_digest, self._inputs
        if inputs:
            inputs.prepare()
        if digest is None and not self._job.plan.inputs:
            return self._files.prepare(None, None)
        task = self._run.layout.prompt_source(digest).read_bytes().decode() if digest else ""
        task = inputs.added_to(task, self._job) if inputs else task
        whole, sent = self._turn.prompts(task, inputs) if self._turn else (task, task)
        return self._files.prepare(whole, self._place.frame(sent))

    def _launcher(self) -> Launcher:
        return Launcher(
            run=self._run,
            job=self._job,
            round=self._round,
            number=self._number,
            paths=self._paths,
            result=self._files.result,
            place=self._place,
            own_env=self._own_env,
            secrets=self._secrets,
            needs_output=self._needs_output,
            provider_name=self._provider_name,
            provider=self._provider,
            model=self._model,
            session_id=self._turn.session_id if self._turn else None,
            tools=self._tools,
            meter=self._meter,
            isolated=self._isolated,
            inputs=self._inputs,
        )

    async def _conclude(self, *, in_doubt: bool) -> NextAction:
        """Judge the attempt, put its result on disk, and only then record its end."""
        await self._output.flush()  # The answer must be whole before it is judged.
        self._run_error = self._monitor.log_error or self._output.error
        now = clock.now()
        if_stopped = self._refusal or (self._meter and self._meter.stop) or self._why_stopped()
        outcome = self._monitor.outcome(now.astimezone(), if_stopped=if_stopped)
        failure = await self._failure(outcome, in_doubt=in_doubt)
        action, session_usage = NextAction(), None
        if self._turn:
            usage, session_usage = self._turn.usage(outcome)
            outcome = replace(outcome, usage=usage)
            await self._turn.conclude(failure)
        is_unreported = not outcome.usage.total_tokens
        if self._meter:
            is_in_doubt = self._turn is not None and self._turn.follows_unreported_usage
            usage = await self._meter.complete(outcome.usage, is_in_doubt=is_in_doubt)
            outcome = replace(outcome, usage=usage)
        if failure and self._meter and self._meter.may_go_on(failure, outcome.usage):
            action = NextAction("budget")
        elif failure and self._turn and (lost := self._turn.lost_session(failure)):
            failure, action = lost, NextAction("restart")
        elif failure:
            action = after_failure(self._run.state, self._job, failure, now)
        audit = None
        if self._isolated:
            answer = None if failure else Path(self._files.result)
            try:
                audit, overruling = await self._isolated.audit(answer, action.step)
                if overruling:
                    failure, action = overruling, NextAction()
            except (OSError, GitInterrupted) as error:
                self._run_error, failure, action = error, INTERRUPTED, NextAction("resume")
        ended = self._ended(DecodedOutcome(failure, outcome.usage, outcome.session_id), action)
        ended.audit, ended.session_usage = audit, session_usage
        ended.usage_is_unreported = is_unreported and bool(ended.usage.total_tokens)
        log.debug(
            "attempt.end",
            status=ended.status,
            reason=ended.reason,
            exit_code=ended.exit_code,
            duration_ms=outcome.usage.duration_ms,
            next=action.step,
        )
        if self._meter:
            ended.model = self._meter.model
        try:
            # An agent can write to its errors sidecar, so that may be large.
            await _call(partial(self._mark_exited, ended), in_thread=self._provider is not None)
        except OSError as error:  # The event is still owed: it may spare a completed job a rerun.
            self._run_error = self._run_error or error
        record = self._run.recorder.record if failure else self._record
        await record(*filter(None, (action.hold, ended, action.event)))
        if self._isolated and failure is None:
            await self._isolated.leave()
        return action

    async def _failure(self, outcome: DecodedOutcome, *, in_doubt: bool) -> Failure | None:
        """Return why the attempt has failed. If it has not, its result is now on disk."""
        failure, expects = outcome.failure, self._job.plan.expects
        if self._output.error or (in_doubt and failure):
            failure = self._why_stopped()
        elif failure and expects and expects.kind == "any-exit":
            failure = _if_any_exit_will_do(failure, self._monitor.exited)
        if self._inputs and self._inputs.folder:
            await threads.in_thread(self._inputs.clear_away)
        misplaced = await _call(self._place.clear_away, in_thread=self._place.is_outside)
        try:
            return failure or misplaced or await self._files.secure_result()
        except OSError as error:
            self._run_error = error
            return INTERRUPTED

    def _mark_exited(self, ended: ev.AttemptEnded) -> None:
        error = self._error_record(ended)
        self._sidecars.mark_exited(self._monitor.started, ended.exit_code, error, ended.reason)

    def _ended(self, outcome: DecodedOutcome, action: NextAction) -> ev.AttemptEnded:
        outcome.usage.duration_ms = round(self._monitor.seconds * 1000)
        ended = ev.AttemptEnded(
            worker_id=self._job.id,
            attempt=self._number,
            status=Status.COMPLETED,
            exit_code=self._monitor.exit_code,
            usage=outcome.usage,
            session_id=outcome.session_id,
            next=action.step,
        )
        if failure := outcome.failure:
            message = failure.message
            if failure.reason is Reason.EXIT_NONZERO and not self._provider:
                last_line = self._log_tail().rstrip().rpartition("\n")[2]
                # Too short to redact is still too private for the journal.
                is_private = any(value and value in last_line for value in self._own_env.values())
                message += f": {last_line}" if last_line and not is_private else ""
            ended.status, ended.reason = failure.status, failure.reason
            ended.ends_session = failure.ends_session or failure.reason is Reason.PROMPT_TOO_LONG
            # The faults of an answer go back to its writer, who needs every one.
            limit = _FAULTS_CHARACTERS if failure.reason is Reason.RESULT_INVALID else 1000
            ended.message = one_line(redact(message, self._secrets), limit)
            ended.level = "warning" if action.step or ended.status is Status.CANCELLED else "error"
        return ended

    def _error_record(self, ended: ev.AttemptEnded) -> ErrorRecord | None:
        if ended.reason is None or ended.status is Status.CANCELLED:
            return None
        return ErrorRecord(
            ts=clock.now(),
            run_id=self._run.layout.run_id,
            source="supervisor",
            worker_id=ended.worker_id,
            error_type="attempt-failed",
            reason=ended.reason,
            message=ended.message or "",
            attempt=ended.attempt,
            exit_code=ended.exit_code,
            log_tail=self._log_tail(),
        )

    def _log_tail(self) -> str:
        # More is read than kept, so that the cut cannot leave half a secret unrecognised.
        tail = files.read_tail(self._paths.log, 16 * _LOG_TAIL_CHARACTERS)
        return redact(tail, self._secrets)[-_LOG_TAIL_CHARACTERS:]
