from datetime import datetime, timedelta, timezone

import pytest

from okstra.providers.failures import failure_from_stderr, reset_time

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
