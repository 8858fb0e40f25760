"""What the supervisor is given, so that it can run any task type without knowing one.

Every import here is late, because a batch of plain commands needs none of them.
"""

from collections.abc import Sequence

from okstra.contracts import events as ev
from okstra.contracts.findings import Expectation
from okstra.contracts.isolation import OutOfPlanEdit
from okstra.journal.state import JobState
from okstra.supervisor.context import RunContext


class TaskHooks:
    """The supervisor's `Hooks`, as okstra's own task types implement them."""

    async def run_workflow(self, run: RunContext) -> None:
        from okstra.tasks.runner import run_and_publish

        await run_and_publish(run)

    def check_answer(self, expected: Expectation, answer: str, *, strict: bool) -> str:
        from okstra.tasks.answer_checkers import accept

        return accept(expected, answer, strict=strict)

    def declared_edits(self, answer: str) -> list[OutOfPlanEdit]:
        from okstra.implementation.answers import read_work

        return read_work(answer).out_of_plan_edits

    def round_checkpoints(self, jobs: Sequence[JobState], *, has_ended: bool) -> list[ev.Progress]:
        if not any(job.plan.duty_id for job in jobs):
            return []
        from okstra.review.checkpoints import round_checkpoints

        return round_checkpoints(jobs, has_ended=has_ended)
