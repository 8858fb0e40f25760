"""Replay. Each step has a stable id and a digest of its input, and the journal keeps its outcome.

Running the same function over the same journal skips what is done, and refuses a step whose input
has changed. That is all that `resume` needs, and `validate-run` is the same replay with no effects.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json

from okstra.contracts import events as ev
from okstra.contracts.base import Model
from okstra.contracts.batch import PlannedJob, StepKey
from okstra.contracts.goal import Goal
from okstra.implementation.rules.goals.framing import fingerprint
from okstra.journal.layout import RunLayout
from okstra.journal.state import JobState, RunState, WorkflowState
from okstra.util import clock
from okstra.util.errors import OkstraError
from okstra.util.text import digest_of

T = TypeVar("T")
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)


class StepChanged(OkstraError):
    """A step's input is not what the journal says it was."""


@dataclass(frozen=True, slots=True)
class JobStep:
    plan: PlannedJob
    """Its worker id is the step's id."""
    inputs: object
    """What the prompt is made from, and not the prompt, whose wording may improve."""
    body: Callable[[], str] | None = None


class Steps(ABC):
    def __init__(self, layout: RunLayout, state: RunState, workflow: WorkflowState) -> None:
        self.layout, self.state, self.spec = layout, state, workflow.spec
        self._workflow = workflow
        self.current_jobs: dict[str, JobState] = {}
        """Those that this pass has come to, by step. One that it superseded is not among them."""

    @property
    def generation(self) -> int:
        """As an input, it makes a fact one to find out anew whenever the workflow is reopened."""
        return self._workflow.generation

    @property
    def retries(self) -> int:
        return self._workflow.retries

    @property
    def began_at(self) -> datetime:
        return self.state.created_at or clock.now()

    @property
    def refused_goal_editors(self) -> list[str]:
        return list(dict.fromkeys(self._workflow.refused_goal_editors))

    async def frozen_goal(self, first: Goal) -> Goal:
        """As it was accepted, or as the user has revised it since."""
        workflow = self._workflow
        if workflow.goal is None:
            await self.record(ev.GoalAccepted(goal=first, fingerprint=fingerprint(first)))
        if workflow.goal is None or fingerprint(workflow.goal) != workflow.goal_fingerprint:
            raise StepChanged("the goal in the journal does not match its fingerprint")
        return workflow.goal

    async def fact(
        self,
        step_id: str,
        inputs: object,
        kind: type[T],
        find_out: Callable[[], T],
        announce: Callable[[T], ev.Event] | None = None,
    ) -> T:
        """Find something out once. `find_out` may block."""
        key, adapter = _key(step_id, inputs), TypeAdapter(kind)
        recorded = self._workflow.facts.get(step_id)
        if recorded and self._matches_record(key, recorded.step.digest, recorded.generation):
            known: T = adapter.validate_python(recorded.value)
            return known
        value = await self._find_out(key, find_out)
        step = ev.StepRecorded(step=key, value=adapter.dump_python(value, mode="json"))
        await self.record(*([announce(value)] if announce else []), step)
        return value

    async def jobs(
        self, steps: Sequence[JobStep], prepare: Callable[[], object] = lambda: None
    ) -> list[JobState]:
        """Run the jobs as one round, and return them once it has crossed its boundary."""
        new: list[tuple[JobStep, StepKey]] = []
        for step in steps:
            key = _key(step.plan.worker_id, step.inputs)
            job = self._workflow.jobs.get(key.id)
            recorded = job.plan.step if job else None
            if not (
                job and recorded and self._matches_record(key, recorded.digest, job.generation)
            ):
                new.append((step, key))
        await self._run_jobs(new, [step.plan.worker_id for step in steps], prepare)
        jobs = {step.plan.worker_id: self._workflow.jobs[step.plan.worker_id] for step in steps}
        self.current_jobs |= jobs
        return list(jobs.values())

    @property
    def answers_to_replan_with(self) -> list[dict[str, str]]:
        """The user's answers by question, for each time that the run was resumed with some."""
        answers, generation = self._workflow.answers, self._workflow.generation
        return [given for given_in, given in answers.items() if given_in < generation]

    @property
    def answers_since_report(self) -> dict[str, str]:
        return self._workflow.new_answers

    def keep_document(self, name: str, document: Model) -> None:
        self.keep(self.layout.state_file(name), document.model_dump_json(indent=1) + "\n")

    @abstractmethod
    async def checkpoint(self, phase: str, **facts: int) -> None: ...

    @abstractmethod
    async def clear_panes_for_a_question(self) -> None: ...

    @abstractmethod
    def keep(self, path: Path, text: str) -> None:
        """A file that follows from the steps so far."""

    @abstractmethod
    async def wait_until(self, is_so: Callable[[], bool]) -> None:
        """For something outside the run. `is_so` may block."""

    @abstractmethod
    async def record(self, *events: ev.Event) -> None: ...

    @abstractmethod
    async def _find_out(self, key: StepKey, find_out: Callable[[], T]) -> T: ...

    @abstractmethod
    async def _run_jobs(
        self, new: list[tuple[JobStep, StepKey]], step_ids: list[str], prepare: Callable[[], object]
    ) -> None: ...

    def _matches_record(self, key: StepKey, digest: str, generation: int) -> bool:
        if key.digest != digest and generation == self._workflow.generation:
            raise StepChanged(
                f'the input of step "{key.id}" differs from its record, '
                "so a worker's result or another record of this run has been changed"
            )
        return key.digest == digest


def _key(step_id: str, inputs: object) -> StepKey:
    return StepKey(id=step_id, digest=digest_of(to_json(_canonical(inputs)).decode()))


def _canonical(inputs: object) -> Any:
    """Without defaults, so that a field which a later release adds does not change a digest."""
    return _ANYTHING.dump_python(inputs, mode="json", exclude_defaults=True)
