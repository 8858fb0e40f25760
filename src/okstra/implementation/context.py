"""What the stages of one implementation share: the goal, the agents, and the record of choices."""

from collections.abc import Callable
from copy import copy as shallow_copy
from functools import cached_property
from pathlib import Path

from okstra.contracts import events as ev
from okstra.contracts.batch import Route, ThrowawayCopy
from okstra.contracts.findings import Expectation
from okstra.contracts.goal import Choice, Goal
from okstra.contracts.isolation import FrozenTree, Isolation, Merge, WorktreeSetup
from okstra.contracts.workflow_spec import ImplementationSpec, Role, RoleRoutes
from okstra.git import copies, merging, worktrees
from okstra.git.repository import Repository
from okstra.implementation.access import WRITING_ROLES
from okstra.implementation.checking import Checker
from okstra.implementation.shared_steps import SharedSteps
from okstra.journal.state import JobState
from okstra.providers import conventions
from okstra.providers.conventions import FolderTest
from okstra.providers.frame import with_headers
from okstra.providers.registry import provider_named
from okstra.review.prompts.bodies import ShellAccess
from okstra.util.errors import OkstraError
from okstra.workflow.context import Context
from okstra.workflow.jobs import JobSetup

_SCOUT_SECONDS = 600
_DUTIES: dict[Role, str] = {"escalation": "fix"}


class ImplementationContext:
    """The goal, the checker and the choices that all the stages of one implementation share.

    `kernel` is the workflow's `Context`, through which every step and job is journaled.
    """

    def __init__(
        self, kernel: Context, spec: ImplementationSpec, goal: Goal, setup: WorktreeSetup
    ) -> None:
        self.kernel, self.spec, self.goal, self.place = kernel, spec, goal, spec.place
        sandbox = spec.fix.sandbox if spec.fix else None
        self.setup, self.checker = setup, Checker(kernel, goal, spec.place.prefix, setup, sandbox)
        self.shared = SharedSteps(kernel)
        self.is_version_1 = kernel.spec.workflow_version == 1
        """Such a run has no checks on the base and no canary, and its agents cannot be blocked."""
        self.reserved = conventions.room_for(kernel.spec.conventions)
        """How many characters of each prompt are kept free for the project's conventions."""
        self._choices: dict[str, Choice] = {}

    @cached_property
    def repository(self) -> Repository:
        """The project's repository. A replay has no git, so use it only in a step or an effect."""
        return Repository.of(self.kernel.layout.root)

    @property
    def choices(self) -> list[Choice]:
        """The choices so far, sorted by stage since concurrent stages make them in any order."""
        return sorted(self._choices.values(), key=lambda choice: choice.stage or 0)

    def with_cast(self, cast: dict[Role, RoleRoutes]) -> "ImplementationContext":
        """A view in which other models take the roles. Steps, checks and choices stay shared."""
        view = shallow_copy(self)
        view.spec = self.spec.model_copy(update={"cast": cast})
        return view

    def shell_of(self, role: Role) -> ShellAccess | None:
        """The shell of the first choice for a role, if it has one."""
        first = Route.parse(self.spec.cast[role].routes[0]).provider
        return ShellAccess.of(self.kernel.spec.tools) if first in self._with_a_shell(role) else None

    def _with_a_shell(self, role: Role) -> list[str]:
        kind = "executor" if role in WRITING_ROLES else "reviewer" if role == "review" else None
        return [a.provider for a in self.spec.access if a.role == kind and a.access == "shell"]

    def is_revised(self, stage: int) -> bool:
        """Whether this run has changed what that stage's agents are to do."""
        first, now = (
            [goal.brief_of(unit) for unit in goal.units if unit.stage == stage]
            for goal in (self.spec.goal, self.goal)
        )
        return first != now

    def head(self) -> str:
        """The commit of the task branch. It blocks, so it is for a step."""
        if head := self.repository.tip(self.place.branch):
            return head
        branch, anchor = self.place.branch, self.place.anchor
        raise OkstraError(f"the task's branch is gone; `git branch {branch} {anchor}` restores it")

    async def merge(self, stage: int, commit: str, message: str) -> Merge:
        """Merge a stage's commit into the task branch."""
        # An effect syncs the journal first. If a power cut took the record of merged work, that
        # work would be done again, and conflict.
        return await self.shared.effect(
            f"merge of {commit} from s{stage}",
            lambda _: merging.merge(self.repository, self.place, commit, message),
            returns=Merge,
            inputs=self.kernel.generation,
        )

    async def release(self, folder: Path, commit: str) -> None:
        """Remove a worktree that is no longer needed."""
        await self.shared.effect(
            f"release of {folder.name} at {commit}",
            lambda _: worktrees.release(self.repository, folder),
            returns=bool,
            inputs=self.kernel.generation,
        )

    async def choose(self, name: str, choice: Choice) -> None:
        """Journal a choice with its reason. The words stay as they were when it was first made."""
        self._choices[name] = await self.kernel.step(
            f"choice of {name}",
            lambda: choice,
            returns=Choice,
            inputs=[choice.taken, self.kernel.generation],
            announce=lambda made: ev.ChoiceMade(**vars(made)),
        )

    async def ask(
        self,
        role: Role,
        job_id: str,
        where: Isolation,
        body: Callable[[], str],
        inputs: object,
        at_hand: FolderTest,
        session_of: str | None = None,
    ) -> JobState:
        """Run this role's agent in a worktree. `body` is called only if the job is new.

        `at_hand` accepts the folders whose conventions the agent needs.
        """
        assigned = self.spec.cast[role]
        route, duty = Route.parse(assigned.routes[0]), _DUTIES.get(role, role)
        copy = self._copy_without_instructions(job_id, where) if role == "review" else None
        cwd = str(Path((copy or where).folder, self.place.prefix))

        def prompt() -> str:
            files = known.files if (known := self.kernel.spec.conventions) else []
            text = conventions.section(files, at_hand, judges=role == "review")
            return with_headers(text + body(), str(self.kernel.layout.folder(cwd)), route.model)

        is_hurried = role == "scout" and self.kernel.spec.timeout_seconds > _SCOUT_SECONDS
        result = await self.kernel.ask(
            job_id,
            prompt,
            provider=route.provider,
            model=route.model,
            fallback=assigned.routes[1:],
            role=role,
            duty_id=duty,
            dispatch_kind="initial" if role == "implement" else duty,
            timeout_seconds=_SCOUT_SECONDS if is_hurried else None,
            retries=1,
            access="write" if where.changes == "commit" else "read",
            inputs=[where.base, inputs],
            setup=JobSetup(
                cwd=cwd,
                isolation=None if copy else where,
                throwaway=copy,
                has_shell=bool(self._with_a_shell(role)),
                shell_providers=self._with_a_shell(role),
                in_own_checkout=True,
                variants=assigned.variants,
                expects=Expectation(kind="analysis" if role == "review" else "work"),
                session_of=None if self.is_version_1 else session_of,
            ),
        )
        return result.job

    def _copy_without_instructions(self, job_id: str, where: Isolation) -> ThrowawayCopy | None:
        """A reviewer whose CLI loads instruction files must not find those that the stage wrote."""
        names = (Route.parse(route).provider for route in self.spec.cast["review"].routes)
        providers = (provider_named(name, self.kernel.spec.providers.get(name)) for name in names)
        if self.is_version_1 or not any(provider.loads_instructions for provider in providers):
            return None
        tree = FrozenTree(base=where.base, tree=where.base, prefix=self.place.prefix)
        return copies.own_copy(self.kernel.layout, job_id, tree, without_instructions=True)
