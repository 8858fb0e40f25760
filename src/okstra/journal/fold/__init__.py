"""The fold: how each event changes the state of a run, of its jobs and of its workflow."""

from okstra.contracts import events as ev
from okstra.journal.fold import jobs, run, workflow
from okstra.journal.state import RunState

_RUN_HANDLERS = run.HANDLERS | jobs.HANDLERS
_WORKFLOW_HANDLERS = workflow.HANDLERS


def apply(state: RunState, event: ev.Event) -> None:
    """Apply an event that `transitions.is_allowed` accepts.

    The state is changed in place, because a copy for each event would take quadratic time.
    """
    state.seq = event.seq
    if job := state.jobs.get(event.worker_id or ""):
        job.cached_page = None
    if handler := _RUN_HANDLERS.get(type(event)):
        handler(state, event)
    if state.workflow and (on_workflow := _WORKFLOW_HANDLERS.get(type(event))):
        on_workflow(state.workflow, event)
