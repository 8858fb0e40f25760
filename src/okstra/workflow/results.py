"""Reading what a job answered, as a step."""

from collections.abc import Callable, Collection

from okstra.journal.state import JobState
from okstra.supervisor.attempt_files import read_answer
from okstra.util.errors import InvalidAnswer
from okstra.util.text import digest_of
from okstra.workflow.answers import MAX_ANSWER_CHARACTERS
from okstra.workflow.steps import StepChanged, Steps, T
from okstra.workflow.vote_blocks import ParsedVotes


async def read_result(
    steps: Steps, job: JobState, kind: type[T], read: Callable[[str], T], step_id: str | None = None
) -> T:
    """It was valid when the job completed, so one that is not has been changed since."""
    path = steps.layout.root / steps.layout.worker(job.id).result
    answer = read_answer(path)

    def read_once() -> T:
        try:
            return read(answer)
        except InvalidAnswer as fault:
            raise StepChanged(f"{path} has been changed: {fault}") from None

    return await steps.fact(step_id or f"answer of {job.id}", digest_of(answer), kind, read_once)


async def latest_votes(
    steps: Steps,
    job: JobState,
    answers: Collection[str],
    kind: type[dict[str, T]],
    read: Callable[[str], ParsedVotes[T]],
) -> dict[str, T]:
    """The latest sound vote on each item, so that a worse retry loses none."""

    def read_all() -> dict[str, T]:
        readings = (read(answer[:MAX_ANSWER_CHARACTERS]) for answer in answers)
        return {item: vote for reading in readings for item, vote in reading.votes.items()}

    return await steps.fact(f"votes of {job.id}", list(map(digest_of, answers)), kind, read_all)
