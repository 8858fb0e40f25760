"""Reads a job's answer in a step, so that a stored run keeps the reading that it was made with."""

from collections.abc import Callable, Collection
from typing import TypeVar

from okstra.journal.state import JobState
from okstra.supervisor.attempt_files import read_answer
from okstra.util.errors import InvalidAnswer
from okstra.util.text import digest_of
from okstra.util.threads import in_thread
from okstra.workflow.answers import MAX_ANSWER_CHARACTERS
from okstra.workflow.context import Context
from okstra.workflow.engine import StepChanged
from okstra.workflow.vote_blocks import ParsedVotes

T = TypeVar("T")


async def read_result(
    ctx: Context, job: JobState, kind: type[T], read: Callable[[str], T], step_id: str | None = None
) -> T:
    """Read a completed job's answer. Raises `StepChanged` if the file was edited afterwards."""
    path = ctx.layout.root / ctx.layout.worker(job.id).result

    def load() -> tuple[str, str]:
        text = read_answer(path)
        return text, digest_of(text)

    def parse() -> T:
        try:
            return read(answer)
        except InvalidAnswer as fault:
            raise StepChanged(f"{path} has been changed: {fault}") from None

    answer, digest = await in_thread(load)
    return await ctx.step(step_id or f"answer of {job.id}", parse, returns=kind, inputs=digest)


async def latest_votes(
    ctx: Context,
    job: JobState,
    answers: Collection[str],
    kind: type[dict[str, T]],
    read: Callable[[str], ParsedVotes[T]],
) -> dict[str, T]:
    """The latest sound vote on each item, so that a worse retry loses none."""

    def read_all() -> dict[str, T]:
        readings = (read(answer[:MAX_ANSWER_CHARACTERS]) for answer in answers)
        return {item: vote for reading in readings for item, vote in reading.votes.items()}

    digests = await in_thread(lambda: list(map(digest_of, answers)))
    return await ctx.step(f"votes of {job.id}", read_all, returns=kind, inputs=digests)
