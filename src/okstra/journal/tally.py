"""Running totals of a run's jobs, which the fold keeps so that no summary has to scan them."""

import heapq
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING

from okstra.contracts.base import OPEN_STATUSES, Reason, Status
from okstra.contracts.rows import Usage

if TYPE_CHECKING:
    from okstra.journal.state import JobState

FIRST_OF_A_GROUP = 3
_FAILED = frozenset(Status) - OPEN_STATUSES - {Status.COMPLETED}
_POSITION = attrgetter("position")


@dataclass(slots=True)
class JobGroup:
    """A set of jobs that can name its first few, in the run's order, without sorting them all."""

    jobs: set["JobState"] = field(default_factory=set)
    _first: list["JobState"] | None = None
    """None until somebody asks, and again once one of them has left."""

    def __len__(self) -> int:
        return len(self.jobs)

    @property
    def first(self) -> list["JobState"]:
        if self._first is None:
            self._first = heapq.nsmallest(FIRST_OF_A_GROUP, self.jobs, key=_POSITION)
        return self._first

    def add(self, job: "JobState") -> None:
        self.jobs.add(job)
        if self._first is not None:
            self._first = sorted([*self._first, job], key=_POSITION)[:FIRST_OF_A_GROUP]

    def remove(self, job: "JobState") -> None:
        self.jobs.remove(job)
        if self._first and job in self._first:
            self._first = None


@dataclass(slots=True)
class JobTally:
    """The jobs of a run that have failed or are under way, and what all of its jobs have used."""

    failed: dict[Reason | Status, JobGroup] = field(default_factory=dict)
    """The jobs that have ended without completing, by their reason. No group is empty."""
    unsettled: set["JobState"] = field(default_factory=set)
    """The jobs that are running, or that an interrupt has cut off."""
    amounts: dict[str, float] = field(default_factory=dict)
    """The sums behind `usage`, before they are rounded."""
    has_unattributed: bool = False
    """Whether any change was ever blamed on nobody. If not, no reader needs to look for one."""
    changed: list["JobState"] | None = None
    """The jobs that are new or have a new status, if somebody has put a list here to learn that."""

    @property
    def usage(self) -> Usage:
        return Usage.model_validate({name: round(n, 10) for name, n in self.amounts.items()})

    def add_usage(self, usage: Usage) -> None:
        for name, amount in vars(usage).items():
            if amount is not None:
                self.amounts[name] = self.amounts.get(name, 0) + amount

    def enter(self, job: "JobState") -> None:
        """Count a job that is new, or whose status has just been set."""
        if self.changed is not None:
            self.changed.append(job)
        if job.status is Status.IN_PROGRESS or job.reason is Reason.INTERRUPTED:
            self.unsettled.add(job)
        if job.status in _FAILED:
            self.failed.setdefault(job.reason or job.status, JobGroup()).add(job)

    def leave(self, job: "JobState") -> None:
        """Stop counting a job whose status is about to be set."""
        self.unsettled.discard(job)
        if job.status in _FAILED:
            group = self.failed[cause := job.reason or job.status]
            group.remove(job)
            if not group:
                del self.failed[cause]
