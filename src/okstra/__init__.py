"""An async task-queue orchestrator for coding agents.

The names in `__all__` are the public Python API. Every other module is internal.
"""

from okstra.util.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from okstra.api import Run, dispatch, open_run, resume, submit
    from okstra.contracts.events import Event
    from okstra.contracts.jobs import Batch, Budget, Job, JobDefaults
    from okstra.contracts.rows import Snapshot, Usage, WorkerRow
    from okstra.util.errors import BadInput, OkstraError, RunHalted
    from okstra.util.log import enable_logging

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
    "enable_logging",
    "open_run",
    "resume",
    "submit",
]
_HOMES = ("util.errors", "util.log", "contracts.jobs", "contracts.rows", "contracts.events", "api")
"""The modules that define those names, the cheapest to import first."""


def __getattr__(name: str) -> object:
    # Lazy, because the guardian and every short command import this package too.
    if name not in __all__:
        raise AttributeError(f"module 'okstra' has no attribute {name!r}")
    from importlib import import_module

    homes = (import_module(f"okstra.{home}") for home in _HOMES)
    return next(getattr(home, name) for home in homes if hasattr(home, name))
