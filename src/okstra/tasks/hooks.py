"""What the supervisor is given, so that it can run any task type without knowing one.

Every import here is late, because a batch of plain commands needs none of them.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from okstra.backends.registry import BackendFactory
from okstra.contracts import events as ev
from okstra.contracts.findings import Expectation
from okstra.contracts.isolation import OutOfPlanEdit
from okstra.journal.state import JobState
from okstra.supervisor.context import RunContext

if TYPE_CHECKING:
    from okstra.workflow.context import Context

Workflow = Callable[["Context"], Awaitable[object]]


class TaskHooks:
    """The supervisor's `Hooks`, as okstra's own task types implement them."""

    def __init__(self, workflow: Workflow | None = None) -> None:
        self.workflow = workflow
        """What to run in place of the task type's own, such as a function that is at hand."""
        self.backends: Mapping[str, BackendFactory] = {}
        """What to use in place of the backends of those names."""

    async def run_workflow(self, run: RunContext) -> None:
        from okstra.tasks.runner import run_and_publish

        await run_and_publish(self.context_of(run), self.workflow)

    def context_of(self, run: RunContext) -> "Context":
        from okstra.workflow.context import Context
        from okstra.workflow.engine import LiveEngine

        return Context(LiveEngine(run))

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
