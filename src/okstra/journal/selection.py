"""Picking workers of a run by the ids that a user typed."""

from collections.abc import Collection, Sequence

from okstra.journal.state import JobState, RunState
from okstra.util.errors import BadInput
from okstra.util.text import nearest, quoted


class UnknownWorker(BadInput):
    """The error for a worker id that the run does not have. It suggests the nearest one."""

    def __init__(self, worker_id: str, known: Collection[str]) -> None:
        guess = nearest(worker_id, known)
        names = ", ".join(map(quoted, list(known)[:10])) + (", …" if len(known) > 10 else "")
        hint = f"Did you mean {quoted(guess, 140)}?" if guess else f"The workers are: {names}"
        super().__init__(
            f"unknown worker: no row has the workerId {quoted(worker_id, 140)}. {hint}"
        )


def select_workers(state: RunState, worker_ids: Sequence[str]) -> list[JobState]:
    """Return the jobs with these ids, or every job if no id is given."""
    for worker_id in worker_ids:
        if worker_id not in state.jobs:
            raise UnknownWorker(worker_id, state.jobs)
    return [state.jobs[worker_id] for worker_id in dict.fromkeys(worker_ids or state.jobs)]
