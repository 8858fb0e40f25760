"""Following one worker: its time limits, its output, and what its end amounts to."""

import errno
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

import anyio

from okstra.backends.base import Report, Worker
from okstra.contracts.base import Reason
from okstra.journal.retry import Failure
from okstra.process import wire
from okstra.providers.base import (
    AnswerPart,
    DecodedOutcome,
    Decoder,
    DisplayText,
    FatalError,
    Finished,
    MaybeFinished,
    Notice,
    ProgressNotice,
    SessionGone,
    SessionStarted,
)
from okstra.providers.failures import exit_failure
from okstra.supervisor.output import OutputSender, Update
from okstra.util import log

EXIT_GRACE_SECONDS = 3
"""How long an agent that has answered may take to exit by itself."""
QUIET_GRACE_SECONDS = 15
"""The same for one that only seems to have answered, and may yet begin another step."""
SIGNAL_DOUBT_SECONDS = 0.1
"""A kill of our whole tree may reach a worker this long before it reaches us."""
_LAST_LOOK_SECONDS = 0.25
_PERMANENT_LAUNCH_ERRORS = {
    errno.ENOENT,
    errno.EACCES,
    errno.ENOEXEC,
    errno.ENOTDIR,
    errno.E2BIG,
    errno.EILSEQ,
}


class NotStarted:
    """The state of an attempt that has no worker yet, or never got one."""


@dataclass(slots=True)
class Running:
    """The state of an attempt whose worker runs. Its times are those of the event loop's clock."""

    deadline: float
    idle_at: float
    has_looked_again: bool = False
    """Whether `idle_at` has been put off once already, because we woke up late."""


class AwaitingResult:
    """The state of an attempt whose remote tree is gone. No limit applies as its result comes."""


class Stopping(NamedTuple):
    """The state of an attempt whose worker has been told to stop."""

    timeout: Failure | None
    """The limit that it has passed. None if it has answered, or was stopped from outside."""


class Ended(NamedTuple):
    """The state of an attempt whose whole tree is gone."""

    exited: wire.Exited
    seconds: float
    timeout: Failure | None


AttemptState = NotStarted | Running | AwaitingResult | Stopping | Ended
_NEVER_RAN = Ended(wire.Exited(None, "stopped"), 0, None)


class _Unanswered(NamedTuple):
    """The agent is still at work. A command stays in this state."""

    stop_at: float = math.inf


class _SeemsAnswered(NamedTuple):
    """A stream with no final event looks complete, but the agent may begin another step."""

    stop_at: float


class _Answered(NamedTuple):
    """The agent has given its answer or a fatal error, and has until `stop_at` to exit."""

    stop_at: float


class _PresumedAnswered(NamedTuple):
    """It seemed to have answered when we stopped it, so that counts as an exit with code 0."""

    stop_at: float = math.inf


_StreamState = _Unanswered | _SeemsAnswered | _Answered | _PresumedAnswered
"""What the output has said. It is apart from `AttemptState`, as an answer may follow a stop."""


class AttemptMonitor:
    """Follows one worker to its end, stops it at a time limit, and judges how it ended."""

    def __init__(
        self,
        decoder: Decoder | None,
        *,
        timeout: float,
        idle_timeout: float,
        output: OutputSender | None = None,
        on_notice: Callable[[Notice], None] | None = None,
    ) -> None:
        """An `idle_timeout` of 0 is none. `output` is sent the start, the answer and the steps."""
        self._decoder, self._output = decoder, output
        self._timeout, self._idle_timeout = timeout, idle_timeout or math.inf
        self._began = 0.0
        self._stream: _StreamState = _Unanswered()
        self._unsent: list[Update] = []
        self.state: AttemptState = NotStarted()
        self.started: wire.Started | None = None
        self._on_notice = on_notice

    @property
    def exited(self) -> wire.Exited | None:
        return self.state.exited if isinstance(self.state, Ended) else None

    @property
    def seconds(self) -> float:
        return self.state.seconds if isinstance(self.state, Ended) else 0

    @property
    def exit_code(self) -> int | None:
        """The exit code as a shell gives it: 128 + n after signal n."""
        code = exited.code if (exited := self.exited) else None
        return 128 - code if code and code < 0 else code

    @property
    def was_killed(self) -> bool:
        """Whether a signal that we did not send has ended the worker or its slot."""
        exited = self.exited
        return exited is not None and (
            exited.cause in ("signalled", "slot-lost")
            or (exited.cause == "exited" and (exited.code or 0) < 0)
        )

    @property
    def log_error(self) -> OSError | None:
        """Why the worker's log could not be written. That is the run's trouble, not the job's."""
        exited = self.exited
        if exited and exited.cause == "log-failed":
            return OSError(exited.errno, exited.detail)
        return None

    async def follow(self, worker: Worker) -> None:
        """Return when the worker's whole tree is gone. That holds if this is cancelled, too."""
        self._began = now = anyio.current_time()
        self.state = Running(deadline=now + self._timeout, idle_at=now + self._idle_timeout)
        try:
            while isinstance(self.state, Running | AwaitingResult):
                await self._follow_until_limit(worker)
        finally:
            if self._unsent or not isinstance(self.state, Ended):
                # Shielded, because what a cancelled worker says last may be its whole answer.
                with anyio.CancelScope(shield=True):
                    await self._stop_and_drain(worker)

    def outcome(self, now: datetime, *, if_stopped: Failure) -> DecodedOutcome:
        """Judge the attempt. `if_stopped` is the failure of one that was stopped from outside."""
        ended = self.state if isinstance(self.state, Ended) else _NEVER_RAN
        exited = ended.exited
        if exited.cause == "spawn-failed":
            permanent = exited.errno in _PERMANENT_LAUNCH_ERRORS
            refusal = Failure(Reason.DID_NOT_LAUNCH, f"cannot start {exited.detail}", permanent)
            return DecodedOutcome(replace(refusal, is_shortage=exited.is_shortage))
        code = 0 if isinstance(self._stream, _PresumedAnswered) else exited.code or 0
        decoded = (
            self._decoder.reading(code, now)
            if self._decoder
            else DecodedOutcome(exit_failure(code))
        )
        has_answered = isinstance(self._stream, _Answered | _PresumedAnswered)
        if exited.cause == "log-failed":
            failure = if_stopped
        elif has_answered and exited.cause == "result-late":
            failure = decoded.failure or Failure(Reason.RESULT_MISSING, exited.detail)
        elif has_answered or exited.cause == "exited":
            return decoded  # Its own answer decides, whatever ended the process afterwards.
        elif exited.cause in ("stopped", "result-late"):
            failure = ended.timeout or if_stopped
        elif exited.cause == "log-limit":
            failure = Failure(
                Reason.LOG_LIMIT, "its log grew past maxLogBytes; raise that, or print less"
            )
        else:
            failure = Failure(Reason.SIGNAL, f"ended by {exited.detail}")
        return replace(decoded, failure=failure)

    async def _follow_until_limit(self, worker: Worker) -> None:
        with anyio.CancelScope(deadline=self._next_limit()) as limit:
            while not isinstance(self.state, Ended):
                if self._unsent:
                    await self._send_updates(limit)
                if (next_limit := self._next_limit()) != limit.deadline:
                    limit.deadline = next_limit
                self._handle_report(worker, await worker.receive())
        if isinstance(self.state, Running):
            self._handle_limit(self.state)

    async def _stop_and_drain(self, worker: Worker) -> None:
        if isinstance(self.state, Running | AwaitingResult):
            self.state = Stopping(timeout=None)
        if isinstance(self.state, Stopping):
            log.debug("attempt.stop", reason=self.state.timeout and self.state.timeout.reason)
            await worker.stop()  # Before any wait for room, so a full channel cannot delay a kill.
        await self._send_updates()
        while not isinstance(self.state, Ended):
            self._handle_report(worker, await worker.receive())
            await self._send_updates()

    async def _send_updates(self, limit: anyio.CancelScope | None = None) -> None:
        if self._output and self._unsent:
            try:
                self._output.send_nowait(self._unsent)
            except anyio.WouldBlock:
                # While we do not read, a worker's silence proves nothing. Its deadline still holds.
                if limit and isinstance(self.state, Running):
                    limit.deadline = self.state.deadline
                await self._output.send(self._unsent)
        self._unsent = []

    def _next_limit(self) -> float:
        if isinstance(state := self.state, Running):
            return min(state.deadline, state.idle_at, self._stream.stop_at)
        return math.inf

    def _handle_limit(self, running: Running) -> None:
        now, limit = anyio.current_time(), self._next_limit()
        if now < limit:
            return  # A report came at the same moment as the limit, and has moved it.
        if self._unsent and now < running.deadline:
            return  # We have not been reading, so only the deadline counts.
        is_idle = limit == running.idle_at < running.deadline and not self._unsent
        if is_idle and now > limit and not running.has_looked_again:
            # We woke late, as after Ctrl-Z, so its output may still be waiting to be read.
            running.idle_at, running.has_looked_again = now + _LAST_LOOK_SECONDS, True
            return
        if isinstance(self._stream, _SeemsAnswered):
            self._stream = _PresumedAnswered()
        has_answered = not isinstance(self._stream, _Unanswered)
        self.state = Stopping(None if has_answered else self._timed_out(is_idle=is_idle))

    def _timed_out(self, *, is_idle: bool) -> Failure:
        if not is_idle:
            advice = "raise timeoutSeconds, or split the job"
            return Failure(Reason.DEADLINE, f"still running after {self._timeout:g} s; {advice}")
        advice = "raise idleTimeoutSeconds if that is normal for it"
        return Failure(Reason.IDLE_TIMEOUT, f"no progress for {self._idle_timeout:g} s; {advice}")

    def _handle_report(self, worker: Worker, report: Report) -> None:
        match report:
            case wire.Started():
                self.started = report
                # Writing down the start of a job that has ended would be a third of its cost.
                if not report.has_exited:
                    self._unsent.append(report)
            case wire.Output(data=data) if self._decoder is None:
                self._note_progress()
                worker.show(data)
            case wire.Output(stream, data) if self._decoder:
                decoder = self._decoder
                feed = decoder.feed_stdout if stream == wire.STDOUT else decoder.feed_stderr
                self._handle_notices(worker, feed(data))
            case wire.Collecting() if isinstance(self.state, Running):
                self.state = AwaitingResult()
            case wire.Exited():
                timeout = self.state.timeout if isinstance(self.state, Stopping) else None
                self.state = Ended(report, anyio.current_time() - self._began, timeout)
                if self._decoder:
                    self._handle_notices(worker, self._decoder.feed_stdout(b""))

    def _handle_notices(self, worker: Worker, notices: list[Notice]) -> None:
        for notice in notices:
            if self._on_notice:
                self._on_notice(notice)
            match notice:
                case ProgressNotice(step):
                    self._note_progress()
                    if step:
                        self._unsent.append(notice)
                case AnswerPart():
                    self._unsent.append(notice)
                case DisplayText(text):
                    worker.show(f"{text}\n".encode(errors="replace"))
                case SessionStarted() | SessionGone():
                    pass
                case _:
                    self._stream = _after(self._stream, notice, anyio.current_time())

    def _note_progress(self) -> None:
        if isinstance(running := self.state, Running):
            running.idle_at = anyio.current_time() + self._idle_timeout
            running.has_looked_again = False


def _after(
    stream: _StreamState, notice: Finished | MaybeFinished | FatalError, now: float
) -> _StreamState:
    """Return the state of a stream after a notice. An answer cannot be taken back."""
    match stream, notice:
        case _Unanswered() | _SeemsAnswered(), MaybeFinished(is_so):
            return _SeemsAnswered(now + QUIET_GRACE_SECONDS) if is_so else _Unanswered()
        case _Unanswered() | _SeemsAnswered(), Finished():
            return _Answered(now + EXIT_GRACE_SECONDS)
        case _Unanswered() | _SeemsAnswered() | _Answered(), FatalError():
            return _Answered(now)
    return stream
