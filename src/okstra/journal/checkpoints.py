"""The `PROGRESS:` checkpoints of a run: lines in its journal that say how far it has come."""

from okstra.contracts import events as ev

CLEANUP, GATE_CLEANUP = "phase-batch-cleanup", "phase-gate-cleanup"


def checkpoint(phase: str, *, worker: str | None = None, **facts: object) -> ev.Progress:
    """Make the event for a `PROGRESS: <phase> key=value ...` line."""
    named = {"worker": worker, **facts} if worker else facts
    message = " ".join([f"PROGRESS: {phase}", *(f"{key}={value}" for key, value in named.items())])
    return ev.Progress(phase=phase, message=message, worker_id=worker)


def cleanup(phase: str, panes: int) -> ev.Progress:
    """Make the checkpoint that records how many panes were closed."""
    event = checkpoint(phase, panes=panes)
    event.panes = panes
    return event
