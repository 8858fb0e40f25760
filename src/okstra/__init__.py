"""An async task-queue orchestrator for coding agents.

The names in `__all__` and `okstra.testing` are the public Python API. All else is internal.
"""

from okstra.util.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from okstra.api import Run, dispatch, open_run, resume, send, submit
    from okstra.applying.apply import apply_change
    from okstra.applying.changes import RunChange, find_change
    from okstra.ask.request import AskRequest
    from okstra.contracts.applying import ApplyResult
    from okstra.contracts.events import Event
    from okstra.contracts.jobs import Batch, Budget, ForEach, Job, JobDefaults
    from okstra.contracts.report import Report
    from okstra.contracts.rows import Snapshot, Usage, WorkerRow
    from okstra.implementation.release_request import HandoffRequest, VerificationRequest
    from okstra.implementation.request import ImplementationRequest
    from okstra.planning.request import PlanningRequest
    from okstra.review.changes import Scope
    from okstra.review.request import QuestionRequest, ReviewRequest
    from okstra.task_api import RunFailed, WorkflowOptions, run_task, run_workflow
    from okstra.tasks.fix_request import FixRequest
    from okstra.util.errors import BadInput, OkstraError, RunHalted
    from okstra.util.log import enable_logging
    from okstra.workflow.context import Context
    from okstra.workflow.engine import StepChanged
    from okstra.workflow.jobs import JobResult, JobSetup

__version__ = VERSION
__all__ = [
    "ApplyResult",
    "AskRequest",
    "BadInput",
    "Batch",
    "Budget",
    "Context",
    "Event",
    "FixRequest",
    "ForEach",
    "HandoffRequest",
    "ImplementationRequest",
    "Job",
    "JobDefaults",
    "JobResult",
    "JobSetup",
    "OkstraError",
    "PlanningRequest",
    "QuestionRequest",
    "Report",
    "ReviewRequest",
    "Run",
    "RunChange",
    "RunFailed",
    "RunHalted",
    "Scope",
    "Snapshot",
    "StepChanged",
    "Usage",
    "VerificationRequest",
    "WorkerRow",
    "WorkflowOptions",
    "apply_change",
    "dispatch",
    "enable_logging",
    "find_change",
    "open_run",
    "resume",
    "run_task",
    "run_workflow",
    "send",
    "submit",
]
_HOMES = (
    *("util.errors", "util.log", "contracts.jobs", "contracts.rows", "contracts.events", "api"),
    *("workflow.context", "task_api", "review.request", "planning.request"),
    *(
        "implementation.request",
        "implementation.release_request",
        "tasks.fix_request",
        "ask.request",
    ),
    *("applying.changes", "applying.apply"),
)
"""Modules that have those names, the cheapest to import first."""


def __getattr__(name: str) -> object:
    # Lazy, because the guardian and every short command import this package too.
    from importlib import import_module

    if name == "testing":
        return import_module("okstra.testing")
    if name not in __all__:
        raise AttributeError(f"module 'okstra' has no attribute {name!r}")
    homes = (import_module(f"okstra.{home}") for home in _HOMES)
    return next(getattr(home, name) for home in homes if hasattr(home, name))
