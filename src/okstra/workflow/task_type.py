"""What a task type consists of: a request that users fill in, and a workflow that serves it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from okstra.contracts.batch import Route
from okstra.contracts.conventions import Conventions
from okstra.contracts.jobs import DEFAULT_TASK_KEY
from okstra.contracts.mcp_servers import McpServer
from okstra.contracts.report import Report
from okstra.contracts.workflow_spec import AgentTools, RosterMember, WorkflowSpec
from okstra.intake.config import load_settings
from okstra.journal.environments import Environments
from okstra.journal.layout import RunLayout
from okstra.providers.registry import access_notes
from okstra.supervisor.submit import Submission, admit_workflow
from okstra.util.errors import BadInput, Fault, OkstraError
from okstra.util.text import join_limited, normalized, quoted
from okstra.workflow.context import Context
from okstra.workflow.default_roster import DefaultRoster, default_roster
from okstra.workflow.options import (
    RunOptions,
    budget_notes,
    language_faults,
    task_faults,
    task_key_faults,
)
from okstra.workflow.roster import RosterBuilder
from okstra.workflow.tools import ToolCheck, describe_shell
from okstra.workflow.values import adapter_of

T = TypeVar("T")


class DryRun(NamedTuple):
    """What `--dry-run` shows of a request."""

    facts: dict[str, Any]
    """For `--json`."""
    lines: list[str]


class ValidatedRequest(ABC):
    """A request that has passed its checks, and that can now become a run."""

    notes: list[str]
    """What to tell the user about it."""

    @abstractmethod
    def admit(self) -> Submission:
        """Create the run, and journal its start."""

    @abstractmethod
    def describe(self) -> DryRun: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskRequest(RunOptions, ABC):
    """What a user asks of a task type. The fields say which flags of `okstra run` apply to it."""

    task_type: str

    @contextmanager
    def validated(self, root: Path, *, is_dry: bool = False) -> Iterator[ValidatedRequest]:
        """Check the request, or raise `BadInput`. It can be admitted until the block ends."""
        if faults := list(self._type_faults()) or list(language_faults(self.language)):
            raise BadInput.listing("the request", faults)
        with self.validate(root, is_dry=is_dry) as request:
            if self.translate_to and isinstance(request, ValidatedSpec) and not request.spec.agents:
                message = (
                    f"{self.translate_to} takes a translator, and this run has no agent to be one; "
                    "name one with --workers, or use en or ko"
                )
                raise BadInput.listing("the request", [Fault(message, key="--lang")])
            if self.translate_to:
                request.notes.append(f"an agent translates the report into {self.translate_to}")
            yield request

    @abstractmethod
    def validate(self, root: Path, *, is_dry: bool) -> AbstractContextManager[ValidatedRequest]:
        """The checks of this task type. The fields are known to have the right types."""

    def _type_faults(self) -> Iterator[Fault]:
        for own in fields(self):
            try:
                adapter_of(own.type).validate_python(getattr(self, own.name), strict=True)
            except ValidationError as error:
                yield Fault(error.errors()[0]["msg"], key=own.name)


@dataclass(slots=True)
class ValidatedSpec(ValidatedRequest):
    """A checked request whose `WorkflowSpec` is complete."""

    root: Path
    task_key: str
    spec: WorkflowSpec
    notes: list[str] = field(default_factory=list)
    servers: dict[str, McpServer] = field(default_factory=dict, kw_only=True, repr=False)
    """The MCP servers that `spec.tools` names."""

    def admit(self) -> Submission:
        def prepare(layout: RunLayout) -> None:
            if self.servers:
                Environments(layout).add_run_servers(self.servers)
            self.prepare_run_dir(layout)

        submission = admit_workflow(self.root, self.task_key, self.spec, prepare)
        submission.notes = self.notes
        return submission

    def prepare_run_dir(self, layout: RunLayout) -> None:
        """Put into the new run's folder what its workflow will need."""

    def describe(self) -> DryRun:
        hidden = {"change", "baseline", "providers", "prices", "conventions"}
        spec = self.spec
        lines = [f"{spec.task_type}; nothing was started", *member_lines(spec.roster)]
        if called := spec.function:
            lines.append(f"  function: {called.import_path}")
            lines += [f"  {name}: {quoted(value)}" for name, value in called.arguments.items()]
        shared = describe_agents(spec.conventions, spec.tools)
        facts = spec.model_dump(mode="json", exclude=hidden) | shared.facts
        return DryRun(facts, [*lines, *shared.lines])


@dataclass(frozen=True, slots=True, kw_only=True)
class SimpleRequest(TaskRequest):
    """A task and a roster, which the workflow finds in `ctx.spec`."""

    task: str
    task_key: str = DEFAULT_TASK_KEY
    workers: Sequence[str] = ()

    @contextmanager
    def validate(self, root: Path, *, is_dry: bool) -> Iterator[ValidatedSpec]:
        settings = load_settings(root)
        builder = RosterBuilder(settings)
        chosen = (
            DefaultRoster(self.workers, "--workers") if self.workers else default_roster(settings)
        )
        roster = builder.roster(chosen.names, chosen.source)
        faults = [*task_faults(self.task), *task_key_faults(self.task_key), *builder.faults]
        if not builder.faults and all(member.is_analyser for member in roster):
            faults.append(Fault("name an agent, or log in to an agent CLI", key="--workers"))
        used = {member.provider: settings.providers.get(member.provider) for member in roster}
        check = ToolCheck(self)
        check.refuse_shell_flags_without_shell()
        if faults := faults + check.faults:
            raise BadInput.listing("the request", faults)
        spec = WorkflowSpec(
            task_type=self.task_type,
            task=normalized(self.task),
            roster=roster,
            tools=check.tools,
            providers={name: own for name, own in used.items() if own},
            prices=settings.prices,
            project_name=root.name,
            **self.as_spec_fields(),
        )
        routes = [Route(member.provider, member.model) for member in roster]
        notes = [
            *settings.warnings,
            *chosen.left_out,
            *access_notes(used),
            *budget_notes(self, routes, settings),
        ]
        yield ValidatedSpec(root, self.task_key, spec, notes, servers=check.servers)


@dataclass(frozen=True, slots=True)
class TaskType:
    """One entry of the table of task types."""

    workflow: Callable[[Context], Awaitable[object]]
    """A `Report` that it returns is published. Any other JSON value is the run's `result`."""
    request: type[TaskRequest] = SimpleRequest
    failure: Callable[[Report, Context], str | None] = lambda _report, _ctx: None
    """Why the run counts as failed although it has a report, if it does."""


class WorkflowFailed(OkstraError):
    """Raised by a workflow to end its run as `failed`. A resume takes it up where it stopped."""

    def __init__(self, message: str, traceback: str | None = None) -> None:
        super().__init__(message)
        self.traceback = traceback


def required(part: T | None) -> T:
    """A part of the run's spec or report that its task type always fills in."""
    if part is None:
        raise OkstraError("the run's records lack a part that its task type needs")
    return part


def describe_agents(conventions: Conventions | None, tools: AgentTools | None) -> DryRun:
    """What all the agents of a run would be given, for a dry run."""
    shown = DryRun({"tools": tools.model_dump(mode="json")} if tools else {}, [])
    if conventions and (paths := list(dict.fromkeys(file.path for file in conventions.files))):
        shown.facts["conventions"] = paths
        shown.lines.append(f"  conventions: {join_limited(paths, 20)}")
    if tools and tools.access:
        how = f", {describe_shell(tools)}" if tools.access == "shell" else ""
        shown.lines.append(f"  access: {tools.access}{how}")
    if tools and tools.mcp_servers:
        shown.lines.append(f"  MCP servers: {', '.join(tools.mcp_servers)}")
    return shown


def member_lines(members: Sequence[RosterMember | None]) -> list[str]:
    """Who would take part, for a dry run."""
    return [
        f"  {member.worker_id}: {Route(member.provider, member.model)} (family {member.family})"
        for member in members
        if member
    ]
