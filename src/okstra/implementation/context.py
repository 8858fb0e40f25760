"""What the stages of one implementation share: the goal, the agents, and the record of choices."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from okstra.contracts import events as ev
from okstra.contracts.batch import PlannedJob, Route
from okstra.contracts.findings import Expectation
from okstra.contracts.goal import Goal
from okstra.contracts.isolation import Isolation, Merge, WorktreeSetup
from okstra.contracts.receipt import Choice
from okstra.contracts.workflow_spec import ImplementationSpec, Role
from okstra.git import merging, worktrees
from okstra.git.repository import Repository
from okstra.implementation.checking import Checker
from okstra.journal.state import JobState
from okstra.util import files
from okstra.util.errors import OkstraError
from okstra.workflow.steps import JobStep, Steps

_SCOUT_SECONDS = 600
_DUTIES: dict[Role, str] = {"escalation": "fix"}


class ImplementationContext:
    """What the stages of one implementation share."""

    def __init__(
        self, steps: Steps, terms: ImplementationSpec, goal: Goal, setup: WorktreeSetup
    ) -> None:
        self.steps, self.terms, self.goal, self.place = steps, terms, goal, terms.place
        self.setup, self.checker = setup, Checker(steps, goal, terms.place.prefix, setup)
        self.is_version_1 = steps.spec.workflow_version == 1
        """Such a run has no checks on the base and no canary, and its agents cannot be blocked."""
        self._choices: dict[str, Choice] = {}

    @cached_property
    def repository(self) -> Repository:
        """Only for finding out a fact, as a replay must do without it."""
        return Repository.of(self.steps.layout.root)

    @property
    def choices(self) -> list[Choice]:
        """By stage, since concurrent stages come to theirs in any order."""
        return sorted(self._choices.values(), key=lambda choice: choice.stage or 0)

    def is_revised(self, stage: int) -> bool:
        """Whether this run has changed what that stage's agents are to do."""
        first, now = (
            [goal.brief_of(unit) for unit in goal.units if unit.stage == stage]
            for goal in (self.terms.goal, self.goal)
        )
        return first != now

    def head(self) -> str:
        """Of the task branch. It blocks, so it is for finding out a fact."""
        if head := self.repository.tip(self.place.branch):
            return head
        branch, anchor = self.place.branch, self.place.anchor
        raise OkstraError(f"the task's branch is gone; `git branch {branch} {anchor}` restores it")

    def merge(self, commit: str, message: str) -> Merge:
        """Into the task branch. It blocks, so it is for finding out a fact."""
        # If a power cut took the record of merged work, it would be done again, and conflict.
        files.sync(self.steps.layout.journal)
        return merging.merge(self.repository, self.place, commit, message)

    async def release(self, folder: Path, commit: str) -> None:
        await self.steps.fact(
            f"release of {folder.name} at {commit}",
            self.steps.generation,
            bool,
            lambda: worktrees.release(self.repository, folder),
        )

    async def choose(self, name: str, choice: Choice) -> None:
        """Journal a choice with its reason. The words stay as they were when it was first made."""
        self._choices[name] = await self.steps.fact(
            f"choice of {name}",
            [choice.taken, self.steps.generation],
            Choice,
            lambda: choice,
            announce=lambda made: ev.ChoiceMade(**vars(made)),
        )

    async def ask(
        self, role: Role, job_id: str, where: Isolation, body: Callable[[], str], inputs: object
    ) -> JobState:
        casting, spec = self.terms.cast[role], self.steps.spec
        route, duty = Route.parse(casting.routes[0]), _DUTIES.get(role, role)
        limit = _SCOUT_SECONDS if role == "scout" else spec.timeout_seconds
        plan = PlannedJob(
            worker_id=job_id,
            role=role,
            provider=route.provider,
            model=route.model,
            fallback=casting.routes[1:],
            variants=casting.variants,
            duty_id=duty,
            dispatch_kind="initial" if role == "implement" else duty,
            cwd=str(Path(where.folder, self.place.prefix)),
            timeout_seconds=min(limit, spec.timeout_seconds),
            retries=1,
            backend=spec.backend,
            access="write" if where.changes == "commit" else "read",
            expects=Expectation(kind="analysis" if role == "review" else "work"),
            in_own_checkout=True,
            isolation=where,
        )
        [job] = await self.steps.jobs([JobStep(plan, [where.base, inputs], body)])
        return job
