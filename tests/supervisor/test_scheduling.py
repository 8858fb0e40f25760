from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from okstra.contracts import events as ev
from okstra.contracts.base import Reason, Status
from okstra.contracts.jobs import Budget
from okstra.contracts.rows import Usage
from okstra.journal.retry import Failure
from okstra.supervisor.scheduling import RoundScheduler
from tests.journal.runs import FoldedRun, planned

FAILED = Failure(Reason.EXIT_NONZERO, "")
LIMITED = Failure(Reason.RATE_LIMITED, "")


class Round(FoldedRun):
    def __init__(self, jobs, **batch):
        super().__init__(jobs, **batch)
        [batch] = self.state.batches
        self.scheduler = RoundScheduler(self.state, batch, 1, Counter())

    def advance(self):
        started = []
        while True:
            self.steps = self.scheduler.next_steps(self.now)
            self.record(*self.steps.record)
            for job in self.steps.start:
                self.start(job.id)
                started.append(job.id)
            if not self.steps.record:
                return started

    def finish(self, worker_id, failure=None, **facts):
        self.end(worker_id, failure, **facts)
        self.scheduler.give_back(self.state.jobs[worker_id])
        return self.advance()

    def reasons(self):
        return {job.id: job.reason for job in self.state.jobs.values() if job.reason}


def test_higher_priority_first_and_then_file_order():
    run = Round(
        [planned("a"), planned("b", priority=5), planned("c", priority=-1), planned("d")],
        concurrency=3,
    )

    assert run.advance() == ["b", "a", "d"]
    assert run.finish("a") == ["c"]


@pytest.mark.parametrize(
    ("others", "meanwhile", "expected"),
    [
        pytest.param([planned("b"), planned("c", priority=1)], [], "c", id="by-priority"),
        pytest.param([], [], None, id="nothing-left"),
        pytest.param([planned("b", provider="p"), planned("c")], [], None, id="an-agent-is-ready"),
        pytest.param([planned("b", depends_on=["a"]), planned("c")], [], None, id="one-is-freed"),
        pytest.param([planned("b")], [ev.CancelRequested(worker_ids=["b"])], None, id="cancelled"),
        pytest.param([planned("b")], [ev.RunPaused()], None, id="paused"),
        pytest.param(
            [planned("b")], [ev.ConcurrencyLowered(concurrency=1, message="")], None, id="few-seats"
        ),
    ],
)
def test_a_seat_passes_straight_on_only_if_there_is_nothing_to_weigh(others, meanwhile, expected):
    run = Round([planned("a", priority=9), *others], concurrency=1)
    run.advance()
    run.record(*meanwhile)
    run.end("a", None)
    run.scheduler.give_back(run.state.jobs["a"])

    following = run.scheduler.next_command()

    assert (following and following.id) == expected
    assert run.scheduler.next_command() is None


def test_no_seat_passes_on_after_a_failure_under_fail_fast():
    run = Round([planned("a"), planned("b"), planned("c")], concurrency=2, fail_fast=True)
    run.advance()
    run.end("a", FAILED)
    run.end("b", None)
    run.scheduler.give_back(run.state.jobs["b"])

    assert run.scheduler.next_command() is None


def test_a_full_provider_does_not_block_the_jobs_behind_it():
    jobs = [planned("a", provider="p"), planned("b", provider="p"), planned("c")]
    run = Round(jobs, concurrency=2, limits={"p": 1})

    assert run.advance() == ["a", "c"]
    assert run.finish("c") == []
    assert run.finish("a") == ["b"]


def test_a_failure_closes_the_whole_chain_of_dependents():
    run = Round([planned("a"), planned("b", depends_on=["a"]), planned("c", depends_on=["b"])])
    run.advance()

    assert run.finish("a", FAILED) == []
    assert run.scheduler.is_done
    assert run.reasons() == {
        "a": "exit-nonzero",
        "b": "dependency-failed",
        "c": "dependency-failed",
    }


def test_fail_fast_stops_the_running_and_closes_the_waiting():
    run = Round(
        [planned("a", retries=1), planned("b"), planned("c")], concurrency=2, fail_fast=True
    )
    run.advance()
    assert run.finish("a", FAILED) == ["a"]

    assert run.finish("a", FAILED) == []
    assert [job.id for job in run.steps.stop] == ["b"]
    assert run.reasons()["c"] == "cancelled"


def test_a_spent_token_budget_also_stops_retries():
    run = Round([planned("a", retries=3), planned("b")], concurrency=1, budget=Budget(tokens=10))
    run.advance()

    assert run.finish("a", FAILED, usage=Usage(total_tokens=10)) == []
    assert run.reasons() == {"a": "budget", "b": "budget"}


def test_a_pause_holds_one_provider_and_sends_on_those_with_a_fallback():
    jobs = [
        planned("a", provider="p"),
        planned("b", provider="p"),
        planned("c", provider="p", fallback=["q"]),
    ]
    run = Round(jobs, concurrency=1)
    run.advance()

    assert run.finish("a", LIMITED) == ["c"]
    assert run.state.jobs["c"].provider == "q"
    assert run.finish("c") == []
    run.now = run.steps.wake_at
    assert run.advance() == ["a"]


def test_a_limit_on_one_model_holds_no_other_model_of_its_provider():
    jobs = [
        planned("a", provider="p", model="big"),
        planned("b", provider="p", model="big"),
        planned("c", provider="p", model="small"),
        planned("d", provider="p", model="big", fallback=["p:small"]),
    ]
    run = Round(jobs, concurrency=1)
    run.advance()

    assert run.finish("a", LIMITED) == ["c"]
    assert run.finish("c") == ["d"]
    assert str(run.state.jobs["d"].route) == "p:small"
    assert run.finish("d") == []
    run.now = run.steps.wake_at
    assert run.advance() == ["a"]


@given(st.data())
def test_any_order_of_endings_keeps_every_limit_and_closes_every_job(data):
    jobs = []
    for number in range(data.draw(st.integers(1, 12))):
        earlier = st.sets(st.sampled_from([job.worker_id for job in jobs]), max_size=2)
        provider = data.draw(st.sampled_from([None, "p", "q"]))
        keys = {
            "provider": provider,
            "fallback": data.draw(st.sampled_from([[], ["q"]])) if provider else [],
            "depends_on": sorted(data.draw(earlier)) if jobs else [],
            "priority": data.draw(st.integers(0, 2)),
            "retries": data.draw(st.integers(0, 1)),
        }
        jobs.append(planned(f"j{number}", **keys))
    run = Round(jobs, concurrency=3, limits={"p": 1}, max_pause_seconds=20)
    state = run.state

    running = run.advance()
    while not run.scheduler.is_done:
        assert len(running) <= 3
        assert [state.jobs[name].provider for name in running].count("p") <= 1
        needed = (dependency for name in running for dependency in state.jobs[name].plan.depends_on)
        assert all(state.jobs[name].status is Status.COMPLETED for name in needed)
        if running:
            name = running.pop(data.draw(st.integers(0, len(running) - 1)))
            failures = [None, FAILED, LIMITED, Failure(Reason.AUTH, "")]
            running += run.finish(name, data.draw(st.sampled_from(failures)))
        else:
            run.now = run.steps.wake_at
            running = run.advance()

    assert not state.needs_supervisor
    assert +state.counts == Counter(job.status for job in state.jobs.values())
