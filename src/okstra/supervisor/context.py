"""The context that the scopes of one run share, and the hooks through which task types come in."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import anyio

from okstra.backends.registry import Backends
from okstra.contracts import events as ev
from okstra.contracts.findings import Expectation
from okstra.contracts.isolation import OutOfPlanEdit
from okstra.journal.budgets import InFlight
from okstra.journal.environments import Environments
from okstra.journal.layout import RunLayout
from okstra.journal.state import BatchState, JobState, RunState
from okstra.supervisor.capacity import Capacity
from okstra.supervisor.claims import RunClaims
from okstra.supervisor.recorder import Recorder
from okstra.util.forge_tokens import without_forge_tokens

AnswerChecker = Callable[[str], str]
"""Raises `InvalidAnswer`, or returns the answer as it is to be kept. It may block."""


class Hooks(Protocol):
    """What the supervisor needs from the task types, of which it knows none."""

    async def run_workflow(self, run: "RunContext") -> None:
        """Take the run's steps inside its scope, and end by recording `workflow.ended`."""

    def check_answer(self, expected: Expectation, answer: str, *, strict: bool) -> str:
        """The `AnswerChecker` for a job that expects one of the kinds of answer that are stored."""

    def declared_edits(self, answer: str) -> list[OutOfPlanEdit]:
        """The edits outside its write scope that an agent admits to in its answer."""

    def round_checkpoints(self, jobs: Sequence[JobState], *, has_ended: bool) -> list[ev.Progress]:
        """What to journal with the start of a round of these jobs, or with its end."""


@dataclass(frozen=True, slots=True)
class RunContext:
    """What the batch, round and attempt scopes of one run share."""

    layout: RunLayout
    state: RunState
    recorder: Recorder
    backends: Backends
    inherited_env: dict[str, str]
    environments: Environments
    hooks: Hooks
    claims: RunClaims
    capacity: Capacity
    running_by_provider: Counter[str | None]
    """Running jobs, by provider."""
    in_flight: InFlight = field(default_factory=InFlight)
    active: set[BatchState] = field(default_factory=set)
    """Batches whose scope is open."""
    worktrees: defaultdict[str, anyio.Lock] = field(default_factory=lambda: defaultdict(anyio.Lock))
    """A lock for each worktree. With two jobs in one, its audit could blame the wrong one."""
    value_checkers: dict[BatchState, Mapping[str, AnswerChecker]] = field(default_factory=dict)
    """By worker id, for the jobs that a workflow has asked with `returns`."""
    input_lists: set[str] = field(default_factory=set)
    """The long files for $OKSTRA_INPUTS that this supervisor has written."""

    def is_users_command(self, job: JobState) -> bool:
        """Whether it is a command of a jobs file or of a user's workflow, and not of a task."""
        workflow = self.state.workflow
        is_of_a_task = job.plan.step and workflow and not workflow.spec.function
        return not (job.provider or is_of_a_task)

    def env_inherited_by(self, job: JobState) -> dict[str, str]:
        """Agents and checks run code that nobody has vouched for, so they get no forge's token."""
        env = self.inherited_env
        return env if self.is_users_command(job) else without_forge_tokens(env)

    def answer_checker(self, job: JobState) -> AnswerChecker | None:
        """Return the check for the job's answer, or None if any answer will do."""
        expected, workflow = job.plan.expects, self.state.workflow
        if expected is None or expected.kind == "any-exit":
            return None
        if expected.kind == "value":
            return self.value_checkers.get(job.batch, {}).get(job.id) if job.batch else None
        # A run of workflow version 1 keeps its laxer reading of answers.
        strict = workflow is None or workflow.spec.workflow_version > 1
        return partial(self.hooks.check_answer, expected, strict=strict)

    def awaits_checkers(self, batch: BatchState) -> bool:
        """Whether the batch must wait until the workflow's replay has come to it.

        A `returns` type is code, which no journal holds, and without it a bad answer would pass.
        """
        if batch in self.value_checkers or not self.state.has_open_workflow:
            return False
        return any(job.plan.expects and job.plan.expects.kind == "value" for job in batch.jobs)
