"""An attempt's turn in a session of its CLI: which one it continues, with what, at what cost."""

from dataclasses import replace
from pathlib import Path

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.contracts.rows import Usage
from okstra.journal import conversations
from okstra.journal.layout import attempt_name
from okstra.journal.retry import RETRIED, Failure
from okstra.journal.state import JobState, Session
from okstra.observe.results import result_of
from okstra.providers import frame
from okstra.providers.base import (
    DecodedOutcome,
    Notice,
    ProgressNotice,
    Provider,
    SessionGone,
    SessionStarted,
)
from okstra.supervisor.attempt_files import read_answer
from okstra.supervisor.context import RunContext
from okstra.supervisor.inputs import AttemptInputs
from okstra.util.text import digest_of

_UNEXPLAINED = (Reason.EXIT_NONZERO, Reason.PROVIDER_ERROR, Reason.RESULT_MISSING)
_CUT_SHORT = (Reason.INTERRUPTED, Reason.CANCELLED, Reason.SIGNAL, Reason.DID_NOT_LAUNCH)
_TOKENS = (
    "total_tokens",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
)


class SessionTurn:
    """One attempt of an agent, as a turn in a new session or in one that it continues."""

    def __init__(self, run: RunContext, job: JobState, provider: Provider) -> None:
        """Make it before the attempt is journaled, while `job` still says how the last ended."""
        self._run, self._job, self._provider = run, job, provider
        self._failed, setback = _last_failure(job), job.setback
        has_ended_before = setback and setback.attempt == job.attempt and setback.next is None
        self._is_undone = bool(job.plan.throwaway or (job.plan.isolation and has_ended_before))
        self._continued: Session | None = None
        self._missed = conversations.earlier_turns(job)
        self._has_prompt = self._has_shown_session = self._is_gone = False
        self._event: ev.AttemptSession | None = None
        self._recorded: tuple[str, bool] | None = None
        self._folder = ""

    @property
    def session_id(self) -> str | None:
        """The session that it continues."""
        return self._continued.id if self._continued else None

    @property
    def follows_unreported_usage(self) -> bool:
        return self._continued is not None and self._continued.has_unreported_usage

    @property
    def folder_name(self) -> str:
        """A name that all the turns of this conversation share, and no others."""
        job, run = self._job, self._run
        first = job.conversation.members[0] if job.conversation else job
        return digest_of(f"{run.layout.journal} {run.state.created_at} {first.id}")[-32:]

    def begin(self, folder: Path | None) -> None:
        """Choose the session, given where the CLI will start. None is a folder that is new."""
        job, self._folder = self._job, str(folder or "")
        found = conversations.resumption(job) if self._provider.has_sessions else None
        if found is None or (session := found.holder.session) is None:
            return
        if self._provider.sessions_need_same_folder and not (
            folder and session.folder == str(folder)
        ):
            return
        self._continued, self._missed = session, found.missed
        self._has_prompt = found.holder is job and job.is_in_session
        self._record_session(session.id, has_prompt=self._has_prompt, session_of=found.holder.id)

    def prompts(self, task: str, inputs: AttemptInputs | None) -> tuple[str, str]:
        """Return the attempt's whole prompt, and what of it the CLI must be sent. It blocks."""
        attempt, reason, message = self._failed
        reason = reason if reason in RETRIED else None
        note = frame.retry_note(reason, message) if reason else ""
        if reason is Reason.RESULT_INVALID:
            result = self._run.layout.worker(self._job.id, absolute=True).result
            note += f"That answer is kept in {attempt_name(result, attempt)}\n"
        if self._has_prompt:
            return task + note, frame.continuation_note(reason, message, is_undone=self._is_undone)
        missed = [] if self._job.plan.stands_alone else self._missed
        history = [self._as_history(turn, inputs) for turn in missed]
        whole = frame.with_history(task, history) + note
        return whole, whole

    def _as_history(self, turn: JobState, inputs: AttemptInputs | None) -> frame.EarlierTurn:
        layout, plan = self._run.layout, turn.plan
        prompt = read_answer(layout.prompt_source(plan.prompt_digest or ""))
        prompt = inputs.added_to(prompt, turn) if inputs else prompt
        answer = f"[There was no answer: {turn.reason}.]"
        if turn.status is Status.COMPLETED:
            answer = read_answer(result_of(layout, plan))
        return frame.EarlierTurn(
            prompt or "[The prompt has been deleted.]", answer or "[The answer has been deleted.]"
        )

    def on_notice(self, notice: Notice) -> None:
        """Handle a notice from the decoder. What it says of the session is journaled at once."""
        match notice:
            case SessionStarted(session_id):
                self._has_shown_session = True
                self._record_session(
                    session_id, has_prompt=bool(self._event and self._event.has_prompt)
                )
            case ProgressNotice() if self._has_shown_session and self._event:
                # A CLI names its session before it has stored the prompt there.
                self._record_session(self._event.session_id, has_prompt=True)
            case SessionGone():
                self._is_gone = True

    def _record_session(
        self, session_id: str, *, has_prompt: bool, session_of: str | None = None
    ) -> None:
        if self._recorded == (session_id, has_prompt):
            return
        if self._recorded:
            session_of = self._job.id
        elif self._event:  # The channel was full, so the journal has yet to learn whose it is.
            session_of = self._event.session_of
        self._event = ev.AttemptSession(
            worker_id=self._job.id,
            session_id=session_id,
            folder=self._folder,
            session_of=session_of,
            has_prompt=has_prompt,
        )
        if self._run.recorder.record_soon(self._event):
            self._recorded = session_id, has_prompt

    def lost_session(self, failure: Failure) -> Failure | None:
        """Return what to record if the attempt has failed only because it continued a session."""
        if self._continued is None or failure.reason in _CUT_SHORT:
            return None
        # Most CLIs just exit with an error. Whatever that says, a new session may do better.
        if self._is_gone or (not self._has_shown_session and failure.reason in _UNEXPLAINED):
            message = f"its session {self._continued.id} cannot be continued: {failure.message}"
            return Failure(Reason.PROVIDER_ERROR, message, ends_session=True)
        is_full = failure.reason is Reason.PROMPT_TOO_LONG
        return replace(failure, ends_session=True) if is_full else None

    async def conclude(self, failure: Failure | None) -> None:
        """Journal what is still to be said of the session, ahead of the attempt's end."""
        if (event := self._event) is None:
            return
        is_stored = failure is None or (
            self._provider.keeps_unanswered_prompts and failure.reason not in _CUT_SHORT
        )
        has_prompt = event.has_prompt or (self._has_shown_session and is_stored)
        self._record_session(event.session_id, has_prompt=has_prompt)
        if self._event and self._recorded != (event.session_id, has_prompt):
            await self._run.recorder.record(self._event)

    def usage(self, outcome: DecodedOutcome) -> tuple[Usage, Usage | None]:
        """Return the attempt's own usage, and the session's running totals if the CLI has any."""
        if not (self._event and self._provider.cumulative_usage):
            return outcome.usage, None
        return own_share(
            outcome, self._continued.usage if self._continued else Usage(), self._provider
        )


def _last_failure(job: JobState) -> tuple[int, Reason | None, str | None]:
    """Return the number, the reason and the message of the attempt that the agent is told of.

    One that only found its session gone is passed over, as that says nothing of the work.
    """
    setback = job.setback
    if setback and setback.attempt < job.attempt and job.reason is not Reason.INTERRUPTED:
        return setback.attempt, setback.reason, setback.message
    if setback is None and job.session and job.session.has_ended:
        return job.attempt, None, None
    return job.attempt, job.reason, job.message


def own_share(outcome: DecodedOutcome, before: Usage, provider: Provider) -> tuple[Usage, Usage]:
    """Split what a CLI has reported into this turn's usage and the session's new totals.

    A total that has shrunk was started again by the CLI, so all of it is this turn's. So was one
    that has stood still in spite of an answer, since only a refused request is free.
    """
    reported, own, totals = outcome.usage, outcome.usage.model_copy(), before.model_copy()
    if "tokens" in provider.cumulative_usage and reported.total_tokens:
        growth = reported.total_tokens - (before.total_tokens or 0)
        runs_on = growth > 0 or (growth == 0 and outcome.failure is not None)
        for name in _TOKENS:
            now, earlier = getattr(reported, name) or 0, getattr(before, name) or 0
            setattr(totals, name, now + earlier if outcome.has_own_tokens else now)
            if runs_on and earlier and not outcome.has_own_tokens:
                setattr(own, name, max(0, now - earlier))
    if "cost" in provider.cumulative_usage and (cost := reported.cost_usd):
        totals.cost_usd, paid = cost, before.cost_usd or 0
        if cost > paid or (cost == paid and not own.total_tokens):
            own.cost_usd = round(cost - paid, 10)
    return own, totals
