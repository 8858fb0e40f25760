"""A user's workflow as a task type: the request that starts it, and the call of its function."""

import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import IOBase
from itertools import tee
from pathlib import Path
from typing import Any

import anyio

from okstra.contracts.jobs import DEFAULT_TASK_KEY
from okstra.contracts.workflow_spec import WorkflowFunction, WorkflowSpec
from okstra.intake.config import load_settings
from okstra.journal.layout import stored_path
from okstra.providers.registry import BUILT_IN
from okstra.user_workflow import importing
from okstra.user_workflow.arguments import Signature
from okstra.user_workflow.importing import Workflow
from okstra.user_workflow.tracebacks import describe_exception, format_traceback
from okstra.util.errors import BadInput
from okstra.util.files import real_path
from okstra.util.threads import in_thread
from okstra.workflow.context import Context
from okstra.workflow.options import task_key_faults
from okstra.workflow.task_type import TaskRequest, TaskType, ValidatedSpec, WorkflowFailed
from okstra.workflow.tools import ToolCheck
from okstra.workflow.values import StoredValue, UnusableValue


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkflowRequest(TaskRequest):
    """A call of a user's workflow, as `okstra workflow` and `okstra.run_workflow` make it."""

    task_type: str = "workflow"
    task_key: str = DEFAULT_TASK_KEY
    function: Any
    import_path: str | None = None
    """As the user typed it. Without it, the function says where it is from."""
    arguments: Mapping[str, object] = field(default_factory=dict)

    @contextmanager
    def validate(self, root: Path, *, is_dry: bool) -> Iterator[ValidatedSpec]:
        if source := importing.being_imported.get():
            raise BadInput(
                f"{source} starts a workflow when it is imported; "
                'put that under `if __name__ == "__main__":`'
            )
        check = ToolCheck(self)
        check.refuse_shell_flags_without_shell()
        if faults := [*task_key_faults(self.task_key), *check.faults]:
            raise BadInput.listing("the workflow", faults)
        if not callable(self.function):
            raise BadInput(f"found {self.function!r:.100}, expected the workflow's async function")
        label = self.import_path or importing.import_path_of(self.function)
        importing.check_workflow(self.function, label)
        settings = load_settings(root)
        called = WorkflowFunction(
            import_path=label,
            is_importable=bool(self.import_path) or importing.is_importable(self.function),
            folder=stored_path(root, real_path(Path.cwd())),
            version=importing.version_of(self.function),
            arguments=Signature(self.function, label).store(self.arguments),
        )
        spec = WorkflowSpec(
            task_type=self.task_type,
            task=label,
            roster=[],
            function=called,
            tools=check.tools,
            # Only these are pinned, so that a user can still correct a definition and resume.
            providers={name: own for name, own in settings.providers.items() if name in BUILT_IN},
            prices=settings.prices,
            project_name=root.name,
            **self.as_spec_fields(),
        )
        yield ValidatedSpec(
            root, self.task_key, spec, list(settings.warnings), servers=check.servers
        )


@dataclass(slots=True)
class WorkflowCall:
    """Runs a user's function as a run's workflow, and keeps what it returned or raised."""

    function: Workflow | None = None
    """If it is None, the one that the journal names is imported."""
    value: Any = None
    error: BaseException | None = None

    def prepare(self, root: Path, called: WorkflowFunction) -> list[str]:
        """Get the function and check that it can go on with a run. Return notes for the user."""
        function = self._function(root, called)
        importing.check_workflow(function, called.import_path)
        Signature(function, called.import_path).load(called.arguments)
        if importing.version_of(function) == called.version:
            return []
        return [
            f"the file of {called.import_path} has changed since this run began; "
            "finished steps are kept, and one whose input differs is refused"
        ]

    async def __call__(self, ctx: Context) -> StoredValue:
        called = ctx.spec.function
        if called is None:
            raise WorkflowFailed("the journal does not say which function this run calls")
        try:
            function = await in_thread(self._function, ctx.layout.root, called)
            arguments = Signature(function, called.import_path).load(called.arguments)
            with ctx:
                self.value = value = await function(ctx, **arguments)
            if isinstance(value, Iterator) and not isinstance(value, IOBase):
                self.value, value = tee(value)  # Storing it would leave the caller an empty one.
            return await in_thread(_stored, value, called)
        except BaseException as error:
            if not _is_a_failure(error):
                raise
            self.error = error
            raise WorkflowFailed(describe_exception(error), format_traceback(error)) from error

    def _function(self, root: Path, called: WorkflowFunction) -> Workflow:
        if self.function is None and not called.is_importable:
            raise BadInput(
                f"{called.import_path} is not at the top level of a file, so only its own program "
                "can go on with this run, with `okstra.resume(run, workflow=function)`"
            )
        if self.function is None:
            self.function = importing.import_workflow(called.import_path, root / called.folder)
        return self.function


def enter_folder(root: Path, called: WorkflowFunction) -> None:
    """Go to where the workflow was started, so that its relative paths mean what they meant."""
    try:
        os.chdir(root / called.folder)
    except OSError as error:
        raise BadInput(
            f"the workflow was started in {root / called.folder}: {error.strerror}"
        ) from None


def _is_a_failure(error: BaseException) -> bool:
    """Whether the workflow has failed, as opposed to being stopped from outside."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_a_failure, error.exceptions))
    if not isinstance(error, anyio.get_cancelled_exc_class()):
        return not isinstance(error, KeyboardInterrupt | GeneratorExit)
    asyncio = sys.modules.get("asyncio")  # It is not imported for a run on trio.
    if not (asyncio and isinstance(error, asyncio.CancelledError)):
        return False
    # Awaiting another task that was cancelled raises this too. A task group would take it for our
    # own cancellation, and the run would wait for ever for a workflow that is gone.
    is_cancelled = anyio.current_effective_deadline() == -math.inf
    return not (is_cancelled or asyncio.current_task().cancelling())


def _stored(value: object, called: WorkflowFunction) -> StoredValue:
    try:
        return StoredValue.of(value)
    except UnusableValue as fault:
        raise BadInput(f"what {called.import_path} returned cannot be stored: {fault}") from None


WORKFLOW = TaskType(lambda ctx: WorkflowCall()(ctx), WorkflowRequest)
