"""An async task-queue orchestrator for coding agents.

The names in `__all__` are the public Python API. Every other module is internal.
"""

from okstra.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from okstra.api import (
        BadInput,
        Batch,
        Budget,
        Event,
        Job,
        JobDefaults,
        OkstraError,
        Run,
        RunHalted,
        Snapshot,
        Usage,
        WorkerRow,
        dispatch,
        open_run,
        resume,
        submit,
    )

__version__ = VERSION
__all__ = [
    "BadInput",
    "Batch",
    "Budget",
    "Event",
    "Job",
    "JobDefaults",
    "OkstraError",
    "Run",
    "RunHalted",
    "Snapshot",
    "Usage",
    "WorkerRow",
    "dispatch",
    "open_run",
    "resume",
    "submit",
]


def __getattr__(name: str) -> object:
    # Lazy, because the guardian and every short command import this package too.
    if name not in __all__:
        raise AttributeError(f"module 'okstra' has no attribute {name!r}")
    from okstra import api

    return getattr(api, name)
