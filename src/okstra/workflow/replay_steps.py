"""Taking a workflow's steps for `validate-run`: what the journal lacks is an error."""

from collections.abc import Callable
from pathlib import Path

from okstra.contracts import events as ev
from okstra.contracts.batch import StepKey
from okstra.journal.layout import RunLayout
from okstra.journal.state import RunState, WorkflowState
from okstra.workflow.steps import JobStep, StepChanged, Steps, T


class ReplaySteps(Steps):
    """Runs nothing and writes nothing."""

    def __init__(self, layout: RunLayout, state: RunState, workflow: WorkflowState) -> None:
        super().__init__(layout, state, workflow)
        self.kept: dict[Path, str] = {}

    async def checkpoint(self, phase: str, **facts: int) -> None:
        pass

    async def wait_until(self, is_so: Callable[[], bool]) -> None:
        pass

    async def clear_panes_for_a_question(self) -> None:
        pass

    def keep(self, path: Path, text: str) -> None:
        self.kept[path] = text

    async def record(self, *events: ev.Event) -> None:
        raise StepChanged(f"the journal has no {events[0].event}")

    async def _find_out(self, key: StepKey, find_out: Callable[[], T]) -> T:
        raise _not_recorded(key)

    async def _run_jobs(
        self, new: list[tuple[JobStep, StepKey]], step_ids: list[str], prepare: Callable[[], object]
    ) -> None:
        if new:
            raise _not_recorded(new[0][1])


def _not_recorded(key: StepKey) -> StepChanged:
    return StepChanged(f'the journal has no record of step "{key.id}" with this input')
