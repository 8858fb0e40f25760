import pytest

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.contracts.batch import PlannedBatch
from okstra.journal import transitions
from okstra.journal.retry import Failure, jobs_to_requeue
from tests.journal.runs import FoldedRun, planned


@pytest.fixture
def run():
    run = FoldedRun([planned("done"), planned("running", retries=1), planned("queued")])
    run.start("done")
    run.end("done")
    run.start("running")
    return run


@pytest.mark.parametrize(
    "event",
    [
        ev.RunCreated(run_id="again"),
        ev.AttemptStarted(worker_id="done", attempt=2),
        ev.AttemptStarted(worker_id="running", attempt=2),
        ev.AttemptStarted(worker_id="stranger", attempt=1),
        ev.AttemptEnded(worker_id="queued", attempt=1, status=Status.COMPLETED),
        ev.JobClosed(worker_id="done", status=Status.CANCELLED),
        ev.BatchSubmitted(batch=PlannedBatch(jobs=[planned("done")])),
        ev.WorkerRegistered(worker_id="queued", job=planned("queued")),
        ev.RunResumed(requeued=["done"]),
    ],
    ids=lambda event: f"{event.event}-{event.worker_id}",
)
def test_events_that_cannot_follow(run, event):
    assert not transitions.is_allowed(run.state, event)


def test_a_running_job_is_cancelled_only_once_it_has_ended_and_is_not_retried(run):
    run.record(ev.CancelRequested())
    assert [job.status for job in run.state.jobs.values()] == [
        "completed",
        "in-progress",
        "cancelled",
    ]

    run.end("running", Failure(Reason.EXIT_NONZERO, ""))

    assert run.state.jobs["running"].status is Status.CANCELLED
    assert run.state.status(owned=False) == "cancelled"
    assert jobs_to_requeue(run.state, retry_failed=False) == []
    assert [job.id for job in jobs_to_requeue(run.state, retry_failed=True)] == [
        "running",
        "queued",
    ]


def test_a_new_supervisor_queues_again_what_was_cut_short_at_no_cost_in_retries(run):
    assert run.state.status(owned=False) == "interrupted"

    run.record(ev.SupervisorStarted(pid=2))

    job = run.state.jobs["running"]
    assert (job.status, job.reason, job.retries_spent) == ("queued", "interrupted", 0)


def test_a_job_behind_a_group_waits_for_the_machine_only_once_that_has_ended():
    members = [planned(f"map-{number}", group="map") for number in (1, 2)]
    run = FoldedRun([*members, planned("merge", provider="x", depends_on=["map"])])
    run.record(
        ev.RoundStarted(batch=1, round=members[0].round),
        ev.JobsWaiting(provider="x", folder=None, message="waits for a place"),
    )
    merge, waits = run.state.jobs["merge"], []

    for name in ("map-2", "map-1"):
        run.start(name)
        run.end(name, Failure(Reason.DEADLINE, "late"))
        waits.append(run.state.wait_of(merge))
    run.record(ev.RunResumed(requeued=["map-1"]))

    assert [*waits, run.state.wait_of(merge)] == [None, "waits for a place", None]
