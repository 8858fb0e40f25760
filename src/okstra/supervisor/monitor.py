"""Watching one worker: its deadline, its silences, and what its end amounts to."""

import errno
import math
from collections.abc import Callable
from datetime import datetime

import anyio

from okstra.backends.base import Report, Worker
from okstra.contracts.base import Reason
from okstra.journal.retry import Failure
from okstra.process import wire
from okstra.providers.base import (
    DecodedOutcome,
    Decoder,
    DisplayText,
    FatalError,
    Finished,
    MaybeFinished,
    Notice,
    ProgressNotice,
)
from okstra.providers.failures import exit_failure

EXIT_GRACE_SECONDS = 3
"""How long an agent that has answered may take to exit by itself."""
QUIET_GRACE_SECONDS = 15
"""The same for one that only seems to have answered, and may yet begin another step."""
SIGNAL_DOUBT_SECONDS = 0.1
"""A kill of our whole tree may reach a worker this long before it reaches us."""
_LAST_LOOK_SECONDS = 0.25
_HOPELESS_TO_LAUNCH = {
    errno.ENOENT,
    errno.EACCES,
    errno.ENOEXEC,
    errno.ENOTDIR,
    errno.E2BIG,
    errno.EILSEQ,
}


class AttemptMonitor:
    def __init__(
        self,
        decoder: Decoder | None,
        *,
        timeout: float,
        idle_timeout: float,
        on_event: Callable[[wire.Started | Notice], None],
    ) -> None:
        """`idle_timeout` 0 is none. `tell` hears of the start, and of all that is decoded."""
        self._decoder, self._on_event = decoder, on_event
        self._timeout, self._idle_timeout = timeout, idle_timeout or math.inf
        self._progress_at = self._looking_until = 0.0
        self._verdict_by = self._presumed_done_at = math.inf
        self._is_presumed_done = self._is_tree_gone = False
        self._expired: Failure | None = None
        self.seconds = 0.0
        self.error: Exception | None = None
        self.ending: wire.Exited | None = None

    @property
    def exit_code(self) -> int | None:
        """As a shell gives it: 128 + n after signal n."""
        code = self.ending.code if self.ending else None
        return 128 - code if code and code < 0 else code

    @property
    def was_killed(self) -> bool:
        ending = self.ending
        return ending is not None and (
            ending.cause in ("signalled", "slot-lost")
            or (ending.cause == "exited" and (ending.code or 0) < 0)
        )

    async def follow(self, worker: Worker) -> None:
        """Return when the worker's whole tree is gone. That holds if cancelled, too."""
        began = self._progress_at = anyio.current_time()
        deadline = began + self._timeout
        try:
            while self.ending is None and self.error is None and self._expired is None:
                await self._follow_until_limit(worker, deadline)
        finally:
            await worker.stop(lambda report: self._handle_report(worker, report))
            self.seconds = anyio.current_time() - began

    async def _follow_until_limit(self, worker: Worker, deadline: float) -> None:
        with anyio.CancelScope() as patience:
            while self.ending is None and self.error is None:
                if (limit := self._next_limit(deadline)) != patience.deadline:
                    patience.deadline = limit
                self._handle_report(worker, await worker.receive())
            return
        now, limit = anyio.current_time(), self._next_limit(deadline)
        if now < limit:
            return  # A report came at the same moment as the limit, and has moved it.
        is_idle = limit == self._idle_at < deadline
        if is_idle and now > limit > self._looking_until:
            # We woke late, as after Ctrl-Z, so its output may still be waiting to be read.
            self._looking_until = now + _LAST_LOOK_SECONDS
        else:
            self._expired = self._expiry(past_deadline=not is_idle)
            self._is_presumed_done = self._presumed_done_at < math.inf

    @property
    def _idle_at(self) -> float:
        return max(self._progress_at + self._idle_timeout, self._looking_until)

    def _next_limit(self, deadline: float) -> float:
        if self._is_tree_gone:
            return math.inf
        return min(deadline, self._idle_at, self._verdict_by, self._presumed_done_at)

    def reading(self, now: datetime, *, if_stopped: Failure) -> DecodedOutcome:
        """`if_stopped` is the failure of an attempt that was ended from outside this watch."""
        ending = self.ending or wire.Exited(None, "stopped")
        if ending.cause == "spawn-failed":
            permanent = ending.errno in _HOPELESS_TO_LAUNCH
            return DecodedOutcome(
                Failure(Reason.DID_NOT_LAUNCH, f"cannot start {ending.detail}", permanent)
            )
        code = 0 if self._is_presumed_done else ending.code or 0
        reading = (
            self._decoder.reading(code, now)
            if self._decoder
            else DecodedOutcome(exit_failure(code))
        )
        had_last_word = self._verdict_by < math.inf or self._is_presumed_done
        if self.error:
            failure = if_stopped
        elif had_last_word and ending.cause == "result-late":
            failure = reading.failure or Failure(Reason.RESULT_MISSING, ending.detail)
        elif had_last_word or ending.cause == "exited":
            return reading  # Its own last word decides, whatever ended the process afterwards.
        elif ending.cause in ("stopped", "result-late"):
            failure = self._expired or if_stopped
        elif ending.cause == "log-limit":
            failure = Failure(
                Reason.LOG_LIMIT, "its log grew past maxLogBytes; raise that, or print less"
            )
        else:
            failure = Failure(Reason.SIGNAL, f"ended by {ending.detail}")
        return DecodedOutcome(failure, reading.usage, reading.session_id)

    def _expiry(self, *, past_deadline: bool) -> Failure:
        if past_deadline:
            advice = "raise timeoutSeconds, or split the job"
            return Failure(Reason.DEADLINE, f"still running after {self._timeout:g} s; {advice}")
        advice = "raise idleTimeoutSeconds if that is normal for it"
        return Failure(Reason.IDLE_TIMEOUT, f"no progress for {self._idle_timeout:g} s; {advice}")

    def _handle_report(self, worker: Worker, report: Report) -> None:
        match report:
            case wire.Started():
                self._pass_on(report)
            case wire.Output(data=data) if self._decoder is None:
                self._progress_at = anyio.current_time()
                worker.show(data)
            case wire.Output(stream, data) if self._decoder:
                feed = (
                    self._decoder.feed_stdout
                    if stream == wire.STDOUT
                    else self._decoder.feed_stderr
                )
                self._handle_notices(worker, feed(data))
            case wire.Collecting():
                self._is_tree_gone = True
            case wire.Exited():
                self.ending = report
                self._handle_notices(
                    worker, self._decoder.feed_stdout(b"") if self._decoder else []
                )
                if report.cause == "log-failed":
                    self.error = OSError(report.errno, report.detail)

    def _handle_notices(self, worker: Worker, notices: list[Notice]) -> None:
        now = anyio.current_time()
        for notice in notices:
            match notice:
                case ProgressNotice():
                    self._progress_at = now
                case DisplayText(text):
                    worker.show(f"{text}\n".encode(errors="replace"))
                case Finished():
                    self._verdict_by = min(self._verdict_by, now + EXIT_GRACE_SECONDS)
                case MaybeFinished(is_so):
                    self._presumed_done_at = now + QUIET_GRACE_SECONDS if is_so else math.inf
                case FatalError():
                    self._verdict_by = now
            self._pass_on(notice)

    def _pass_on(self, news: wire.Started | Notice) -> None:
        try:
            self._on_event(news)
        except OSError as error:  # Kept for later, because the tree must still be seen out.
            self.error = self.error or error
