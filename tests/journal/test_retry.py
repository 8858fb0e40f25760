from datetime import timedelta

import pytest

from okstra.contracts.base import Reason
from okstra.contracts.batch import Route
from okstra.journal.retry import MAX_BACKOFF_SECONDS, Failure, retry_delay
from tests.journal.runs import START, FoldedRun, planned


def steps_after(failure, **keys):
    run, steps = FoldedRun([planned("w", provider="p", **keys)], max_pause_seconds=30), []
    while run.state.jobs["w"].is_open:
        run.start("w")
        action = run.end("w", failure)
        steps.append(action.step)
        if action.step == "pause":
            steps[-1] = (action.event.until - run.now).total_seconds()
            run.now = action.event.until
    return steps


@pytest.mark.parametrize(
    ("reason", "alone", "with_fallback"),
    [
        ("exit-nonzero", ["retry", None], ["retry", None]),
        ("signal", ["retry", None], ["retry", None]),
        ("result-missing", ["retry", None], ["retry", None]),
        ("result-invalid", ["retry", None], ["retry", None]),
        ("idle-timeout", ["retry", None], ["retry", None]),
        ("provider-error", ["retry", None], ["retry", "fallback", None]),
        ("did-not-launch", ["retry", None], ["retry", "fallback", None]),
        ("rate-limited", [5, 10, 15, None], ["fallback", 5, 10, 15, None]),
        ("quota-exhausted", [None], ["fallback", None]),
        ("prompt-too-long", [None], ["fallback", None]),
        ("auth", [None], ["fallback", None]),
        ("model-rejected", [None], ["fallback", None]),
        ("deadline", [None], [None]),
        ("log-limit", [None], [None]),
        ("write-violation", [None], [None]),
        ("cancelled", [None], [None]),
    ],
)
def test_what_follows_each_reason(reason, alone, with_fallback):
    failure = Failure(Reason(reason), "")

    assert steps_after(failure, retries=1) == alone
    assert steps_after(failure, retries=1, fallback=["q"]) == with_fallback


def test_a_missing_executable_is_never_retried():
    assert steps_after(Failure(Reason.DID_NOT_LAUNCH, "", permanent=True), retries=5) == [None]


@pytest.mark.parametrize(("resets_in", "steps"), [(25, [25, 5, None]), (31, [None])])
def test_a_named_reset_time_is_awaited_within_the_bound(resets_in, steps):
    failure = Failure(Reason.RATE_LIMITED, "", resets_at=START + timedelta(seconds=resets_in))

    assert steps_after(failure) == steps


def test_jobs_that_hit_one_limit_together_share_one_pause():
    run = FoldedRun([planned(name, provider="p") for name in "abc"], max_pause_seconds=5)
    for name in "abc":
        run.start(name)

    assert [run.end(name, Failure(Reason.RATE_LIMITED, "")).step for name in "abc"] == ["pause"] * 3
    assert run.state.pauses[Route("p")].total_seconds == 5


def test_back_off_grows_to_a_cap_and_is_jittered():
    assert [retry_delay(spent, 0) for spent in (1, 2, 3, 10**6)] == [
        0.25,
        0.5,
        1,
        MAX_BACKOFF_SECONDS,
    ]
    assert retry_delay(3, 0.5) == 0.75
    assert retry_delay(1, 0.5, overloaded=True) == 7.5
