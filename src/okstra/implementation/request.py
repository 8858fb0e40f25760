"""The request for an implementation, and the checks that make a frozen goal of it."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveInt

from okstra.contracts.batch import Route
from okstra.contracts.conventions import Conventions
from okstra.contracts.goal import Goal
from okstra.contracts.jobs import DEFAULT_TASK_KEY
from okstra.contracts.workflow_spec import (
    DEFAULT_MAX_PARTS,
    ImplementationSpec,
    PlanSource,
    ReviewMode,
    WorkflowSpec,
)
from okstra.git import registry
from okstra.git.repository import Repository
from okstra.implementation.access import decide_access, describe_access
from okstra.implementation.check_programs import missing_programs
from okstra.implementation.ledger import rows_of
from okstra.implementation.prompts.bodies import refuse_long_goal
from okstra.implementation.role_routing import assign_roles
from okstra.implementation.rules.goals import framing
from okstra.implementation.rules.goals.ordering import name_stages
from okstra.intake.config import load_settings
from okstra.intake.conventions import conventions_at
from okstra.journal.layout import stored_path
from okstra.planning import approval
from okstra.providers.base import Provider
from okstra.providers.registry import access_notes, provider_named
from okstra.supervisor.submit import Submission
from okstra.util.errors import BadInput, Fault
from okstra.util.files import real_path
from okstra.util.scopes import overlap
from okstra.util.text import join_limited, normalized, one_line, pluralize
from okstra.workflow.options import budget_notes, task_faults, task_key_faults
from okstra.workflow.task_type import (
    DryRun,
    TaskRequest,
    ValidatedRequest,
    ValidatedSpec,
    describe_agents,
)
from okstra.workflow.tools import ToolCheck

_UNCOMMITTED = "your uncommitted work is not in the commit that this started from"


@dataclass(frozen=True, slots=True, kw_only=True)
class ImplementationRequest(TaskRequest):
    """A change to make on a new branch: a `task` with its `checks`, or an `approved_plan`."""

    task_type: str = "implementation"
    task: str | None = None
    task_key: str | None = None
    checks: Sequence[str] = ()
    write: Sequence[str] = ()
    accept: Sequence[str] = ()
    gap: str | None = None
    approved_plan: Path | None = None
    approve: bool = False
    implementation_option: str | None = None
    stage: PositiveInt | None = None
    executor: str | None = None
    """`provider[:model]`, or several with commas between them, of whose work the best is kept."""
    workers: Sequence[str] = ()
    review: ReviewMode = "auto"
    max_fixes: Annotated[int, Field(ge=0, le=20)] = 2
    max_parts: PositiveInt = DEFAULT_MAX_PARTS
    canary: bool = True
    instructions: bool = True
    """Whether agents get the project's conventions: files such as AGENTS.md, and `reviewRules`."""

    def validate(self, root: Path, *, is_dry: bool) -> AbstractContextManager[ValidatedRequest]:
        return nullcontext(ValidatedImplementation(root, self, is_dry=is_dry))


class ValidatedImplementation(ValidatedRequest):
    """A checked request. Before `admit`, nothing is written but what `--approve` asks for."""

    needs_check = True

    def __init__(self, root: Path, given: ImplementationRequest, *, is_dry: bool) -> None:
        self._tools = ToolCheck(given)
        if faults := list(_faults(given, needs_check=self.needs_check)):
            raise BadInput.listing("the implementation", [*faults, *self._tools.faults])
        self._root, self._given = root, given
        self._repository, self._settings = Repository.of(root), load_settings(root)
        may_install = self._settings.worktree.setup_command
        if not may_install and (faults := list(missing_programs(given.checks, root))):
            raise BadInput.listing("the implementation", faults)
        self.assignments = assign_roles(self._settings, given.executor, given.workers)
        used = {route for role in self.assignments.roles.values() for route in role.routes}
        routes, own = list(map(Route.parse, sorted(used))), self.assignments.providers
        names = sorted({route.provider for route in routes})
        agents = {name: provider_named(name, own.get(name)) for name in names}
        self.access = decide_access(self._tools, self.assignments.roles, agents)
        if self._tools.faults:
            raise BadInput.listing("the implementation", self._tools.faults)
        self._plan: approval.ApprovedPlan | None = None
        if path := given.approved_plan:
            if given.approve and not is_dry:
                approval.approve(path, given.implementation_option, accept_unverified=False)
            self._plan = approval.approved_plan(path, given.implementation_option)
        self.goal = self._goal()
        refuse_long_goal(self.goal, self._task)
        if given.stage is not None:
            self._refuse_if_not_due(given.stage)
        self.conventions = self._read_conventions(list(agents.values()))
        self._lasting_notes = [
            *self.assignments.notes,
            *(self.conventions.notes if self.conventions else []),
        ]
        """The notes that the receipt repeats."""
        self.notes = [
            *self._settings.warnings,
            *self._lasting_notes,
            *access_notes(self.assignments.providers),
            *budget_notes(given, routes, self._settings),
        ]

    def admit(self) -> Submission:
        given, repository, plan = self._given, self._repository, self._plan
        if plan:
            approval.pin(plan)
        task_key = given.task_key or (
            plan.stored.report.meta.task_key if plan else DEFAULT_TASK_KEY
        )
        name = _slug(self.goal.objective) if task_key == DEFAULT_TASK_KEY else task_key
        anchor, notes = self._start()
        if unchecked := join_limited(self.goal.unchecked, separator="; "):
            notes.append(f"these validations of the plan have no command to run: {unchecked}")
        implementation = ImplementationSpec(
            goal=self.goal,
            place=registry.claim_task(repository, self._registry_key, f"okstra/{name}", anchor),
            plan=self._plan_source,
            only_stage=given.stage,
            cast=self.assignments.casts[0],
            rivals=self.assignments.casts[1:],
            voters=self.assignments.voters,
            review=given.review,
            max_fixes=given.max_fixes,
            canary=given.canary,
            access=self.access,
            setup=self._settings.worktree,
            notes=[*self._lasting_notes, *notes, *repository.commit_notes()],
        )
        spec = WorkflowSpec(
            task_type="implementation",
            task=self._task,
            roster=[self.assignments.executor],
            implementation=implementation,
            conventions=self.conventions,
            tools=self._tools.tools,
            max_parts=given.max_parts,
            providers=self.assignments.providers,
            prices=self._settings.prices,
            project_name=self._root.name,
            **given.as_spec_fields(),
        )
        self._complete(spec)
        said = [*self.notes, *notes, *map(describe_access, self.access)]
        return ValidatedSpec(self._root, task_key, spec, said, servers=self._tools.servers).admit()

    def describe(self) -> DryRun:
        goal, casts, voters = self.goal, self.assignments.casts, self.assignments.voters
        lines = [f"implementation in {pluralize(len(goal.units), 'stage')}; nothing was started"]
        for unit in goal.units:
            lines.append(f"  stage {unit.stage}: {one_line(unit.title)}")
            lines.append(f"    may write: {one_line(', '.join(unit.write_paths))}")
            lines += [f"    check: {one_line(command)}" for command in unit.checks]
        for number, cast in enumerate(casts, 1):
            roles = [f"  {role}: {', then '.join(taken.routes)}" for role, taken in cast.items()]
            lines += (
                [f"  candidate {number}", *(f"  {role}" for role in roles)] if voters else roles
            )
        lines += [f"  vote: {', '.join(voter.routes[0] for voter in voters)}"] if voters else []
        dumped = [{role: one.model_dump(mode="json") for role, one in c.items()} for c in casts]
        lines += [f"  {describe_access(one)}" for one in self.access]
        facts = {
            "access": [one.model_dump(mode="json") for one in self.access],
            "taskType": "implementation",
            "goal": goal.model_dump(mode="json"),
            "fingerprint": framing.fingerprint(goal),
            "cast": dumped[0],
        }
        if voters:
            facts |= {"rivals": dumped[1:], "voters": [voter.routes[0] for voter in voters]}
        shared = describe_agents(self.conventions, self._tools.tools)
        return DryRun(facts | shared.facts, [*lines, *shared.lines])

    def _start(self) -> tuple[str, list[str]]:
        """The commit that a new task starts from, and what the user must know about it."""
        is_dirty = self._repository.has_uncommitted_work()
        return self._repository.head(), [_UNCOMMITTED] if is_dirty else []

    def _commit_of_conventions(self) -> str:
        return self._repository.head()

    def _complete(self, spec: WorkflowSpec) -> None:
        """Add to the spec whatever a special kind of implementation needs."""

    def _read_conventions(self, agents: Sequence[Provider]) -> Conventions | None:
        """Read them where the task's branch starts, so that no stage changes them for the next."""
        if not self._given.instructions:
            return None
        place = registry.peek_task(self._repository, self._registry_key) if self._plan else None
        base = place.anchor if place else self._commit_of_conventions()
        scope = self.goal.write_scope
        read = conventions_at(self._settings, agents, base, lambda one: overlap(scope, [f"{one}/"]))
        return read.or_none()

    def _goal(self) -> Goal:
        given = self._given
        if self._plan is None:
            task = normalized(given.task or "")
            return framing.goal_of_task(task, given.checks, given.write, given.accept, given.gap)
        stored = self._plan.stored
        asked = stored.report.clarification_items
        return framing.goal_of_plan(stored.report.meta.task, stored.plan, self._plan.option, asked)

    @property
    def _task(self) -> str:
        return self._plan.stored.report.meta.task if self._plan else self.goal.objective

    @property
    def _plan_source(self) -> PlanSource | None:
        if self._plan is None:
            return None
        path = stored_path(self._root, real_path(self._plan.stored.data))
        return PlanSource(path=path, digest=self._plan.digest, option=self._plan.option.name)

    @property
    def _registry_key(self) -> str:
        """All runs of one plan share their branch. Each small task has its own."""
        plan = self._plan_source
        return f"{plan.path} {plan.digest} {plan.option}" if plan else uuid.uuid4().hex

    def _refuse_if_not_due(self, number: int) -> None:
        units = {unit.stage: unit for unit in self.goal.units}
        if number not in units:
            raise BadInput(
                f"--stage: the plan has no stage {number}; it has {name_stages(list(units))}"
            )
        place = registry.peek_task(self._repository, self._registry_key)
        rows = rows_of(self._plan.stored.data, place.branch) if place and self._plan else []
        done = {row.stage for row in rows if row.status == "done"}
        if missing := [needed for needed in units[number].depends_on if needed not in done]:
            raise BadInput(
                f"stage {number} needs {name_stages(missing)}, which is not done; "
                "run that first, or leave out --stage"
            )


def _faults(given: ImplementationRequest, *, needs_check: bool) -> Iterator[Fault]:
    if given.task_key is not None:
        yield from task_key_faults(given.task_key)
    of_a_task = {
        "TASK": given.task is not None,
        "--check": given.checks,
        "--write": given.write,
        "--accept": given.accept,
        "--gap": given.gap,
    }
    of_a_plan = {
        "--stage": given.stage,
        "--approve": given.approve,
        "--implementation-option": given.implementation_option,
    }
    if given.approved_plan:
        for flag in filter(of_a_task.get, of_a_task):
            yield Fault("the plan states the goal; `okstra goal revise` changes it", key=flag)
        return
    for flag in filter(of_a_plan.get, of_a_plan):
        yield Fault("this needs --approved-plan, or --plan for short", key=flag)
    if given.task is None:
        yield Fault("missing; give a task and --check, or --plan REPORT", key="TASK")
        return
    yield from task_faults(given.task)
    yield from framing.stated_faults(given.checks, given.write, given.accept)
    if needs_check and not given.checks:
        yield Fault("missing; give a command that exits 0 once the task is done", key="--check")


def _slug(objective: str) -> str:
    return "-".join(re.findall(r"\w+", framing.title_of(objective).lower())[:6])[:48] or "task"
