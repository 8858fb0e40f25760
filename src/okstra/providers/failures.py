"""Reading a cause from an exit code, or from a CLI's own error text.

Only ever applied to a failed attempt, and never to an answer or to a tool's output.
"""

import re
import signal
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from okstra.contracts.base import Reason
from okstra.rules.retry import Failure

_STATUS = r"\b(?:status|error|http|code)\b\W{0,3}"
_SIGNS = {
    Reason.AUTH: re.compile(
        _STATUS + r"401\b|\b401 unauthorized|^unauthorized|not logged in|invalid.api.key"
        r"|api key (?:is )?not valid|please sign in"
        r"|authentication.(?:failed|error|required)|(?:log|sign) in again",
        re.IGNORECASE | re.MULTILINE,
    ),
    Reason.RATE_LIMITED: re.compile(
        _STATUS + r"429\b|too many requests|\brate.?limit(?:ed|_error|_exceeded)?\b(?!\.py)"
        r"|usage limit|hit your limit|quota (?:exceeded|reached)|exceeded your current quota",
        re.IGNORECASE,
    ),
    Reason.MODEL_REJECTED: re.compile(
        r"model.?not.?found|(?:unknown|invalid|unsupported) model|^model: \S+$"
        r"|\bmodel\b.{0,100}(?:does not exist|is not supported|was not found)",
        re.IGNORECASE,
    ),
}
CAUSE_BY_STATUS = {401: Reason.AUTH, 404: Reason.MODEL_REJECTED, 429: Reason.RATE_LIMITED}
_ADVICE = {
    Reason.AUTH: "; log in, then run `okstra resume --retry-failed`",
    Reason.MODEL_REJECTED: "; name a model that this account can use, or give the job a fallback",
}

_EPOCH = re.compile(r"limit reached\|(\d{10})\b")
_DURATION = re.compile(r"(?:again|resets?|retry) (?:in|after) ((?:[\d.]+ ?[a-z]+,? ?(?:and )?)+)")
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|mo|[wdhms])")
_UNIT_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_UNIT_SECONDS |= {"d": 86400, "w": 7 * 86400, "mo": 30 * 86400}
_CLOCK = re.compile(
    r"(?:again at|resets(?: at)?) (?:(?P<month>[a-z]{3})[a-z]* (?P<day>\d{1,2})[a-z]*,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?(?P<hour>\d{1,2})(?::(?P<minute>\d\d))? ?(?P<half>[ap])m"
    r"(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def cause_named_in(error_text: str) -> Reason | None:
    return next((reason for reason, sign in _SIGNS.items() if sign.search(error_text)), None)


def provider_failure(
    reason: Reason, text: str, now: datetime, resets_at: datetime | None = None
) -> Failure:
    if reason is Reason.RATE_LIMITED:
        resets_at = resets_at or reset_time(text, now)
    return Failure(reason, text.strip().rstrip(".") + _ADVICE.get(reason, ""), resets_at=resets_at)


def exit_failure(code: int) -> Failure | None:
    if code >= 0:
        return Failure(Reason.EXIT_NONZERO, f"exited with code {code}") if code else None
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    return Failure(Reason.SIGNAL, f"ended by {name}")


def failure_from_stderr(code: int, stderr: str, now: datetime) -> Failure | None:
    """For a CLI that failed without an error event."""
    failure = exit_failure(code)
    lines = [line.strip() for line in stderr.split("\n") if line.strip()]
    if failure is None or failure.reason is Reason.SIGNAL or not lines:
        return failure
    for line in reversed(lines[-5:]):  # Earlier lines may be about trouble that it got over.
        if reason := cause_named_in(line):
            return provider_failure(reason, line, now, reset_time("\n".join(lines[-5:]), now))
    return Failure(failure.reason, f"{failure.message}: {lines[-1]}")


def reset_time(text: str, now: datetime) -> datetime | None:
    """When a limit lifts, if the text says so."""
    if match := _EPOCH.search(text):
        return datetime.fromtimestamp(int(match[1]), UTC)
    with suppress(ValueError, OverflowError, KeyError, OSError):
        if match := _DURATION.search(text.lower()):
            parts = _DURATION_PART.findall(match[1])
            seconds = sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in parts)
            # At least a second, or a limit that keeps saying "20ms" would be hammered.
            return now + timedelta(seconds=max(1, seconds)) if parts else None
        if match := _CLOCK.search(text):
            return _next_time_on_clock(match, now).astimezone(UTC)  # Or journaling could overflow.
    return None


def _next_time_on_clock(match: re.Match[str], now: datetime) -> datetime:
    zone: tzinfo | None = ZoneInfo(match["zone"]) if match["zone"] else now.tzinfo
    hour = int(match["hour"]) % 12 + 12 * (match["half"].lower() == "p")
    today = now.astimezone(zone)
    moment = today.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if match["month"]:
        month = _MONTHS.index(match["month"].lower()) + 1
        year = int(match["year"] or today.year + (month < today.month))
        return moment.replace(year=year, month=month, day=int(match["day"]))
    # The CLI drops the seconds, so a time that has only just passed is not tomorrow's.
    return moment + timedelta(days=1) if today - moment > timedelta(minutes=10) else moment
