"""A run folded in memory, with a clock that the test moves."""

from datetime import UTC, datetime, timedelta

from okstra.contracts import events as ev
from okstra.contracts.base import Status
from okstra.contracts.batch import PlannedBatch, PlannedJob
from okstra.journal import fold, transitions
from okstra.journal.retry import NextAction, after_failure
from okstra.journal.state import RunState

START = datetime(2026, 1, 1, tzinfo=UTC)


def planned(worker_id, **keys):
    return PlannedJob(worker_id=worker_id, role=worker_id, **keys)


class FoldedRun:
    def __init__(self, jobs, **batch):
        self.state, self.now = RunState(), START
        self.record(
            ev.RunCreated(run_id="r"), ev.BatchSubmitted(batch=PlannedBatch(jobs=jobs, **batch))
        )

    def record(self, *events):
        for event in events:
            assert transitions.is_allowed(self.state, event), event
            event.seq, event.ts = self.state.seq + 1, self.now
            fold.apply(self.state, event)

    def pass_time(self, seconds):
        self.now += timedelta(seconds=seconds)

    def start(self, worker_id):
        attempt = self.state.jobs[worker_id].attempt + 1
        self.record(ev.AttemptStarted(worker_id=worker_id, attempt=attempt))

    def end(self, worker_id, failure=None, **facts):
        job = self.state.jobs[worker_id]
        action = after_failure(self.state, job, failure, self.now) if failure else NextAction()
        status, reason = (failure.status, failure.reason) if failure else (Status.COMPLETED, None)
        ended = ev.AttemptEnded(
            worker_id=worker_id,
            attempt=job.attempt,
            status=status,
            reason=reason,
            next=action.step,
            **facts,
        )
        if action.hold and transitions.is_allowed(self.state, action.hold):
            self.record(action.hold)
        self.record(*filter(None, (ended, action.event)))
        return action
