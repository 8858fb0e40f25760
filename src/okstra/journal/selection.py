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
        listing = f"The workers are: {names}" if known else "The run has no workers"
        hint = f"Did you mean {quoted(guess, 140)}?" if guess else listing
        super().__init__(
            f"unknown worker: no row has the workerId {quoted(worker_id, 140)}. {hint}"
        )


def select_workers(state: RunState, worker_ids: Sequence[str]) -> list[JobState]:
    """Return the jobs with these ids or in these groups, or every job if no id is given."""
    if not worker_ids:
        return list(state.jobs.values())
    for worker_id in worker_ids:
        if worker_id not in state.jobs and worker_id not in state.groups:
            raise UnknownWorker(worker_id, [*state.groups, *state.jobs])
    return list(dict.fromkeys(job for name in worker_ids for job in state.named(name)))


def select_worker(state: RunState, worker_id: str) -> JobState:
    """Return the job with this id, for a command that cannot act on a whole group."""
    if members := state.groups.get(worker_id):
        raise BadInput(name_one_job(worker_id, members[0].id))
    return select_workers(state, [worker_id])[0]


def name_one_job(group: str, member: str) -> str:
    """The message for a group's name in a place that takes a single job."""
    return f"{quoted(group, 140)} is a group of jobs; name one, such as {member}"
