"""The Python API for whole tasks: a user's workflow, a review, a plan or an implementation."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, fields
from typing import TypeVar

from okstra.api import Run, StrPath, admit_in_thread
from okstra.applying.recovery import undo_cut_short_apply
from okstra.contracts.base import RunStatus
from okstra.contracts.jobs import DEFAULT_TASK_KEY
from okstra.contracts.report import Report
from okstra.contracts.rows import Snapshot
from okstra.contracts.step_files import read_model
from okstra.journal.project import find_project_root
from okstra.tasks.hooks import TaskHooks
from okstra.tasks.table import task_type_named
from okstra.user_workflow.task import WorkflowCall, WorkflowRequest
from okstra.util.errors import BadInput, OkstraError
from okstra.util.threads import in_thread
from okstra.workflow.options import RunOptions
from okstra.workflow.task_type import TaskRequest

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkflowOptions(RunOptions):
    """The options of `run_workflow`. They are those of `okstra workflow`."""

    task_key: str = DEFAULT_TASK_KEY


class RunFailed(OkstraError):
    """A run has ended, but not as `completed`. Its command would have exited with 1."""

    def __init__(self, snapshot: Snapshot, report: Report | None = None) -> None:
        cause = f": {snapshot.message}" if snapshot.message else ""
        super().__init__(f"{snapshot.run_id} has ended as {snapshot.status}{cause}")
        self.snapshot = snapshot
        self.report = report
        """Its report, if it has one, as when a review meets its `fail_on`."""


async def run_workflow(
    workflow: Callable[..., Awaitable[T]],
    options: WorkflowOptions | None = None,
    /,
    *,
    project_root: StrPath | None = None,
    **arguments: object,
) -> T:
    """Run `workflow(ctx, **arguments)` as a new run, and return what it returns.

    An exception of the workflow is raised as it is, and leaves the run resumable. Wrong arguments
    raise `BadInput` before anything starts. A spent budget or a cancelled run raises `RunFailed`.
    """
    return await complete_workflow(workflow, options, arguments, project_root, TaskHooks())


async def run_task(request: TaskRequest, *, project_root: StrPath | None = None) -> Report:
    """Run a question, a review, a plan or an implementation to its end, and return its report.

    Raises `BadInput` before anything starts, or `RunFailed` where the command would exit with 1.
    """
    return await complete_task(request, project_root, TaskHooks())


async def complete_workflow(
    workflow: Callable[..., Awaitable[T]],
    options: WorkflowOptions | None,
    arguments: Mapping[str, object],
    project_root: StrPath | None,
    hooks: TaskHooks,
) -> T:
    """`run_workflow`, with the hooks through which `okstra.testing` replaces the workers."""
    if not isinstance(options, WorkflowOptions | None):
        raise BadInput("give the workflow's arguments by name, as in run_workflow(triage, issue=…)")
    chosen = {own.name: getattr(options, own.name) for own in fields(options)} if options else {}
    request = WorkflowRequest(function=workflow, arguments=arguments, **chosen)
    hooks.workflow = call = WorkflowCall(workflow)
    with await _start(request, project_root, hooks) as run:
        snapshot = await run.complete()
    if call.error:
        call.error.add_note(f"okstra: {snapshot.run_id} has failed, and can be resumed")
        raise call.error
    if snapshot.status is not RunStatus.COMPLETED:
        raise RunFailed(snapshot)
    value: T = call.value
    return value


async def complete_task(
    request: TaskRequest, project_root: StrPath | None, hooks: TaskHooks
) -> Report:
    """`run_task`, with the hooks through which `okstra.testing` replaces the workers."""
    if not isinstance(request, TaskRequest):
        raise BadInput(
            f"found a {type(request).__name__}, expected a request such as ReviewRequest"
        )
    expected = task_type_named(request.task_type).request
    has_own_type = any(own.name == "task_type" and not own.init for own in fields(request))
    if not (has_own_type or isinstance(request, expected)):
        raise BadInput(f"the task type {request.task_type} takes a {expected.__name__}")
    with await _start(request, project_root, hooks) as run:
        snapshot, report = await run.complete(), None
        if snapshot.report_data_path:
            report = await in_thread(read_model, run.layout.report_data, Report)
    if snapshot.status is not RunStatus.COMPLETED:
        raise RunFailed(snapshot, report)
    if report is None:
        raise OkstraError(f"{snapshot.run_id} wrote no report; its snapshot has its `result`")
    return report


async def _start(request: TaskRequest, project_root: StrPath | None, hooks: TaskHooks) -> Run:
    """Check a request and journal it. That reads files and runs git, so it is done in a thread."""

    def admit() -> Run:
        notes = undo_cut_short_apply(root := find_project_root(project_root))
        with request.validated(root) as validated:
            validated.notes += notes
            return Run(validated.admit(), hooks)

    return await admit_in_thread(admit)
