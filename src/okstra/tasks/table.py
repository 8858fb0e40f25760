"""The table of task types. It is the only place outside a feature that has to name it."""

import pkgutil

from okstra.util.errors import BadInput
from okstra.util.text import quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from okstra.workflow.task_type import TaskType

# Each is imported only when it is used, so that a question does not load what edits code.
TASK_TYPES = {
    "error-analysis": "okstra.review.task:QUESTION",
    "improvement-discovery": "okstra.review.task:QUESTION",
    "ask": "okstra.ask.task:ASK",
    "implementation-planning": "okstra.planning.task:PLANNING",
    "implementation": "okstra.implementation.task:IMPLEMENTATION",
    "final-verification": "okstra.implementation.task:VERIFICATION",
    "release-handoff": "okstra.implementation.task:HANDOFF",
}
"""The values of `okstra run --type`, each with the place of its `TaskType`."""

_STARTED_OTHERWISE = {
    "post": "okstra.forge.task:POST",
    "workflow": "okstra.user_workflow.task:WORKFLOW",
}


def task_type_named(name: str) -> "TaskType":
    if (place := (TASK_TYPES | _STARTED_OTHERWISE).get(name)) is None:
        raise BadInput(
            f"this version of okstra has no task type {quoted(name)}; "
            f"it has {', '.join(TASK_TYPES)}"
        )
    task_type: TaskType = pkgutil.resolve_name(place)
    return task_type
