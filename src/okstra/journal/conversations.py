"""The order of turns among a job and its follow-ups, and the session that each one continues."""

from typing import NamedTuple

from okstra.contracts.base import Status
from okstra.journal.state import BatchState, Conversation, JobState, RunState


def join(state: RunState, job: JobState) -> Conversation:
    """Add a follow-up to the conversation of the job that it continues, and return that."""
    unjoined = []
    # A batch may list a follow-up ahead of the job that it continues.
    while job.conversation is None and job.plan.continues:
        unjoined.append(job)
        job = state.jobs[job.plan.continues]
    if job.conversation is None:
        job.conversation = Conversation([job])
        if job.attempt:
            take_turn(job)
    for member in reversed(unjoined):
        member.conversation = job.conversation
        job.conversation.members.append(member)
    return job.conversation


def take_turn(job: JobState) -> None:
    if conversation := job.conversation:
        conversation.turns = [*(turn for turn in conversation.turns if turn is not job), job]
        conversation.speaker = job


def turn_ahead_of(state: RunState, job: JobState) -> JobState | None:
    """Return an open job of the same conversation that must end before this one starts."""
    if (conversation := job.conversation) is None:
        return None
    if (speaker := conversation.speaker) and speaker.is_open:
        return None if speaker is job else speaker
    waiting = [member for member in conversation.members if member.is_open]
    successors = {member.successor for member in conversation.members}
    if urgent := next((member for member in waiting if member in successors), None):
        return None if urgent is job else urgent
    if job.plan.continues and (continued := state.jobs[job.plan.continues]).is_open:
        return continued
    if job.plan.step:  # A message that waits for the workflow's end must not hold the workflow up.
        return None
    return next((other for other in waiting if _batch_number(other) < _batch_number(job)), None)


def _batch_number(job: JobState) -> int:
    return job.batch.number if job.batch else 0


def is_anothers_turn(job: JobState) -> bool:
    speaker = job.conversation.speaker if job.conversation else None
    return speaker is not None and speaker is not job and speaker.is_open


def awaits_workflow(state: RunState, batch: BatchState) -> bool:
    """Whether a batch has a follow-up in a worktree that the run's workflow is still using."""
    return state.has_open_workflow and any(
        job.conversation.members[0].plan.step
        for job in batch.jobs
        if job.conversation and job.plan.isolation and not job.plan.step
    )


def first_of_its_work(job: JobState) -> JobState:
    """Return the job whose unfinished work this one has taken over by interrupting, or itself."""
    members = job.conversation.members if job.conversation else []
    while interrupted := next((member for member in members if member.successor is job), None):
        job = interrupted
    return job


def earlier_turns(job: JobState) -> list[JobState]:
    """Return the turns that a follow-up comes after, oldest first.

    A job that it continues counts even if it never started, since that has the task.
    """
    if not (job.conversation and job.plan.continues):
        return []
    turns = [turn for turn in job.conversation.turns if turn is not job]
    members = job.conversation.members
    places = {member.id: place for place, member in enumerate(members)}
    while job.plan.continues:
        job = members[places[job.plan.continues]]
        if not job.attempt:
            later = (n for n, turn in enumerate(turns) if places[turn.id] > places[job.id])
            turns.insert(next(later, len(turns)), job)
    return turns


class Resumption(NamedTuple):
    """A session that an attempt can continue."""

    holder: JobState
    """The job that has the session, which may be the attempt's own."""
    missed: list[JobState]
    """The earlier turns that the session may not hold, oldest first."""


def resumption(job: JobState) -> Resumption | None:
    """Return the newest session of the job's current provider in its conversation, if any."""
    turns = earlier_turns(job)
    for holder in [job, *reversed(turns)]:
        session = holder.session
        if session and session.provider == job.provider and not session.has_ended:
            return Resumption(
                holder, [] if holder is job and job.is_in_session else _missed(turns, holder)
            )
    return None


def _missed(turns: list[JobState], holder: JobState) -> list[JobState]:
    missed = []
    for turn in reversed(turns):
        if turn.session is holder.session and (
            turn.is_in_session or turn.status is Status.COMPLETED
        ):
            break
        missed.append(turn)
    return missed[::-1]
