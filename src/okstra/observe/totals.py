"""Summing up a run in a few totals, at a cost that does not grow with its jobs."""

from dataclasses import dataclass
from itertools import islice

from okstra.contracts.base import Reason, Status
from okstra.contracts.rows import Snapshot
from okstra.contracts.summary import FailureGroup
from okstra.journal import projection
from okstra.journal.layout import RunLayout
from okstra.journal.state import RunState
from okstra.journal.tally import FIRST_OF_A_GROUP, JobGroup


@dataclass(frozen=True, slots=True)
class Totals:
    """All that a summary needs of a run's state. A big run's index stores it."""

    snapshot: Snapshot
    """It has no rows, and each of its pauses names only the first few jobs that it has held."""
    failures: list[FailureGroup]
    prepared_jobs: str | None = None
    """The absolute path of the jobs file that waits to be dispatched."""
    awaits_report: bool = False
    merging_job: str | None = None
    """The run's last job, if it has completed and depends on others."""
    has_lead_workers: bool = False
    """Whether a worker inside the lead is running, which only its own files can show alive."""
    warnings: tuple[str, ...] = ()
    """The first few about the jobs of a user's workflow."""


def totals_of(layout: RunLayout, state: RunState, *, owned: bool) -> Totals:
    snapshot = projection.snapshot(layout, state, owned=owned, only=())
    for pause in snapshot.pauses or ():
        del pause.held[FIRST_OF_A_GROUP:]
    failures = _failures(state)
    if cut_off := JobGroup(set(projection.cut_off_jobs(state, owned=owned))):
        named = [job.id for job in cut_off.first]
        failures.append(FailureGroup(reason=Reason.INTERRUPTED, count=len(cut_off), workers=named))
    last = next(reversed(state.jobs.values()), None)
    return Totals(
        snapshot,
        failures,
        str(layout.root / state.prepared_jobs) if state.prepared_jobs else None,
        state.awaits_report,
        last.id if last and last.plan.depends_on and last.status is Status.COMPLETED else None,
        any(job.batch is None for job in state.tally.unsettled),
        tuple(islice(state.warnings, FIRST_OF_A_GROUP)),
    )


def _failures(state: RunState) -> list[FailureGroup]:
    """Jobs that failed by themselves come before those held back, and then big groups first."""

    def rank(group: JobGroup) -> tuple[bool, int, int]:
        return not group.first[0].attempt, -len(group), group.first[0].position

    return [
        FailureGroup(
            reason=reason,
            count=len(group),
            workers=[job.id for job in group.first],
            message=group.first[0].message,
        )
        for reason, group in sorted(state.tally.failed.items(), key=lambda pair: rank(pair[1]))
    ]
