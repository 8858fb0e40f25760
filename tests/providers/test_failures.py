from datetime import datetime, timedelta, timezone

import pytest

from okstra.contracts.base import Reason
from okstra.journal.retry import FIRST_BACKOFF_SECONDS
from okstra.providers.failures import (
    failure_from_output,
    failure_from_stderr,
    provider_failure,
    reset_time,
)
from tests.support import agent

NOW = datetime(2026, 12, 25, 11, 0, 30, tzinfo=timezone(timedelta(hours=9)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("or try again at 1:47 PM.", "2026-12-25T13:47+09:00"),
        ("try again at 9:05 AM", "2026-12-26T09:05+09:00"),
        ("try again at 11:00 AM", "2026-12-25T11:00+09:00"),
        ("try again at Dec 27th, 2026 9:21 PM.", "2026-12-27T21:21+09:00"),
        ("You've hit your limit · resets 2pm (Asia/Shanghai)", "2026-12-25T14:00+08:00"),
        ("resets Jan 2, 12am (UTC)", "2027-01-02T00:00+00:00"),
        ("Try again in 2 hours 5 minutes.", "2026-12-25T13:05:30+09:00"),
        ("Please try again in 20ms", "2026-12-25T11:00:31+09:00"),
        ("Please try again in 500 milliseconds", "2026-12-25T11:00:31+09:00"),
        ("Your quota resets in 1 week, 2 days", "2027-01-03T11:00:30+09:00"),
        ("Your quota resets in 1 month", "2027-01-24T11:00:30+09:00"),
        ("Claude AI usage limit reached|1798206462", "2026-12-25T13:47:42+00:00"),
        ("resets Jan 3 at 4am (Europe/Lisbon)", "2027-01-03T04:00+00:00"),
        ("Your limit will reset at 3pm (America/New_York).", "2026-12-25T15:00-05:00"),
        ("resets 16:30 (Europe/Berlin)", "2026-12-25T16:30+01:00"),
        ("resets 3 Jan at 4am (Europe/Lisbon)", "2027-01-03T04:00+00:00"),
        ("resets Sunday, January 3rd at 4 am (UTC)", "2027-01-03T04:00+00:00"),
        ("resets Mon 4am (Europe/Lisbon)", "2026-12-28T04:00+00:00"),
        ("resets Friday at 9am", "2027-01-01T09:00+09:00"),
        ("resets tomorrow at 4pm", "2026-12-26T16:00+09:00"),
        ("Limit resets at 2027-01-03T04:00:00Z.", "2027-01-03T04:00+00:00"),
        ("resets 16:30 PST", None),
        ("resets 2pm (Nowhere/Land)", None),
        ("Too many requests", None),
    ],
)
def test_reset_times(text, expected):
    assert reset_time(text, NOW) == (expected and datetime.fromisoformat(expected))


@pytest.mark.parametrize(
    ("code", "stderr", "reason"),
    [
        (0, "rate limit exceeded", None),
        (1, "HTTP 429", "rate-limited"),
        (1, "Error: not logged in", "auth"),
        (1, "unknown model: x", "model-rejected"),
        (1, 'File "ratelimit.py", line 429, in run\nKeyError: 4010', "exit-nonzero"),
        (-9, "rate limit exceeded", "signal"),
    ],
)
def test_only_a_failed_attempts_own_words_are_classified(code, stderr, reason):
    failure = failure_from_stderr(code, stderr, NOW)

    assert (failure and failure.reason) == reason


WEEKLY = "You've hit your weekly limit · resets Jan 3 at 4am (Europe/Lisbon)"
GOOGLE_QUOTA = "You exceeded your current quota, please check your plan and billing details."
REFUSALS = {
    "Quota exceeded. Check your plan and billing details.": "quota-exhausted",
    GOOGLE_QUOTA: "quota-exhausted",
    "You have exhausted your daily quota on this model.": "quota-exhausted",
    "Your workspace is out of credits. Add credits to continue.": "quota-exhausted",
    "You hit your spend cap set in your workspace.": "quota-exhausted",
    "You've hit your monthly spend limit": "quota-exhausted",
    "Credit balance is too low": "quota-exhausted",
    "API Error: 400 You have reached your specified API usage limits.": "quota-exhausted",
    "Credit balance too low": "quota-exhausted",
    "Error: This request requires more credits, or fewer max_tokens": "quota-exhausted",
    "Error: No credits remaining": "quota-exhausted",
    "You have exceeded your monthly quota": "quota-exhausted",
    "Error: Input exceeds the maximum length of 1048576 characters": "prompt-too-long",
    "Prompt is too long": "prompt-too-long",
    "Error: Your input exceeds the context window of this model.": "prompt-too-long",
    WEEKLY: "rate-limited",
    "You've hit your Opus limit": "rate-limited",
    "5-hour limit reached · resets 3pm": "rate-limited",
    "You've hit your usage limit. Visit the site to purchase more credits": "rate-limited",
    "Selected model is at capacity. Please try a different model.": "rate-limited",
    f"{GOOGLE_QUOTA} Please retry in 12.3s.": "rate-limited",
    "Error 429: Request too large for gpt-5 on tokens per min": "rate-limited",
}


@pytest.mark.parametrize(("text", "reason"), REFUSALS.items())
def test_a_refusal_has_one_cause_on_either_stream_and_with_any_status(text, reason):
    failures = [
        failure_from_output(1, b"", text, NOW),
        failure_from_output(1, text.encode(), "a warning", NOW),
        provider_failure(Reason.RATE_LIMITED, text, NOW),
    ]

    assert [failure.reason for failure in failures] == [reason] * 3
    assert all(text.rstrip(".") in failure.message for failure in failures)


@pytest.mark.parametrize("printed", [f"\x1b[31m{WEEKLY}\x1b[0m\r\n", f"Loading...\n{WEEKLY}\n"])
def test_a_refusal_may_be_coloured_or_follow_a_banner(printed):
    failure = failure_from_output(1, printed.encode(), "", NOW)

    assert failure.message == f"{WEEKLY}; the limit lifts at 2027-01-03T04:00:00.000Z"


def test_busy_servers_behind_a_users_own_provider_are_waited_for(project):
    project.define_providers(mine="echo 'API Error: 529 Overloaded'; exit 1")

    done = project.dispatch([agent("w", "mine")])

    assert "Overloaded" in done.rows["w"]["message"]
    ended, started = project.events("attempt.ended")[0], project.events("attempt.started")[1]
    waited = datetime.fromisoformat(started["ts"]) - datetime.fromisoformat(ended["ts"])
    assert waited.total_seconds() > FIRST_BACKOFF_SECONDS


def test_a_limit_says_when_it_lifts():
    failure = failure_from_stderr(1, WEEKLY, NOW)

    assert failure.message == f"{WEEKLY}; the limit lifts at 2027-01-03T04:00:00.000Z"


@pytest.mark.parametrize(
    ("code", "stdout", "stderr", "reason"),
    [
        (0, WEEKLY, "", None),
        (1, "The bug: a user who is out of credits can still pay.", "", "exit-nonzero"),
        (1, "Error 429 is mishandled. " * 100, "", "exit-nonzero"),
        (1, "", "cp: cannot write: Disk quota exceeded", "exit-nonzero"),
    ],
)
def test_neither_an_answer_nor_a_full_disk_is_a_refusal(code, stdout, stderr, reason):
    failure = failure_from_output(code, stdout.encode(), stderr, NOW)

    assert (failure and failure.reason) == reason
