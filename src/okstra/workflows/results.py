"""A completed job's answer, as a step."""

from collections.abc import Callable

from okstra.prompts.answers import InvalidAnswer
from okstra.rules.state import JobState
from okstra.rules.text import digest_of
from okstra.supervisor.attempt_files import read_answer
from okstra.workflows.steps import StepChanged, Steps, T


async def read_result(steps: Steps, job: JobState, kind: type[T], read: Callable[[str], T]) -> T:
    """It was valid when the job completed, so one that is not has been changed since."""
    path = steps.layout.root / steps.layout.worker(job.id).result
    answer = read_answer(path)

    def read_once() -> T:
        try:
            return read(answer)
        except InvalidAnswer as fault:
            raise StepChanged(f"{path} has been changed: {fault}") from None

    return await steps.fact(f"answer of {job.id}", digest_of(answer), kind, read_once)
