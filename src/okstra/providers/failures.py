"""Classification of a failed attempt, from its exit code or the CLI's own error text.

It is only ever applied to a failed attempt, and never to an answer or to a tool's output.
"""

import re
import signal
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from string import ascii_lowercase
from zoneinfo import ZoneInfo

from okstra.contracts.base import Reason, format_time
from okstra.journal.retry import Failure
from okstra.util.text import printable

_STATUS = r"\b(?:status|error|http|code)\b\W{0,3}"
_SIGNS = {
    # The first two come with any status, 429 and 401 included, so their words outrank it.
    Reason.QUOTA_EXHAUSTED: re.compile(
        r"\b402 payment required|out of (?:usage |api )?credits|credit balance (?:is )?too low"
        r"|requires more credits|no credits? (?:remaining|left)|credits (?:are )?exhausted"
        r"|insufficient.(?:quota|credits?|balance|funds)|billing.(?:error|hard.limit)"
        r"|spend(?:ing)? (?:cap|limit)|credit limit|specified (?:api|workspace api) usage limits"
        r"|(?:exhausted|exceeded) your (?:daily|weekly|monthly) quota|your quota is exhausted"
        r"|(?:daily|monthly) (?:quota|budget) (?:\w+ ){0,2}ex"
        r"|(?:quota exceeded|exceeded your current quota).{0,200}billing",
        re.IGNORECASE | re.DOTALL,
    ),
    Reason.PROMPT_TOO_LONG: re.compile(
        r"(?:prompt|input) (?:is )?too long|context.length.exceeded|maximum context length"
        r"|(?:exceeds?|exceeded|ran out of room in) the (?:model.s )?context (?:window|limit)"
        r"|input token count .{0,30}exceeds the maximum|request.too.large\b(?! for)"
        r"|input exceeds the maximum length",
        re.IGNORECASE,
    ),
    Reason.AUTH: re.compile(
        _STATUS + r"401\b|\b401 unauthorized|^unauthorized|not logged in|invalid.api.key"
        r"|api key (?:is )?not valid|please sign in"
        r"|authentication.(?:failed|error|required)|(?:log|sign) in again",
        re.IGNORECASE | re.MULTILINE,
    ),
    Reason.RATE_LIMITED: re.compile(
        _STATUS + r"429\b|too many requests|\brate.?limit(?:ed|_error|_exceeded)?\b(?!\.py)"
        r"|usage limit|(?:hit|reached) your (?:[\w.-]+ ){0,3}limit\b|out of (?:extra )?usage"
        r"|\b(?:session|\d+-hour|daily|weekly|opus|sonnet) limit reached"
        r"|(?<!disk )quota (?:exceeded|reached)|exceeded your current quota"
        r"|model is (?:currently )?at capacity|exhausted your capacity|no capacity available",
        re.IGNORECASE,
    ),
    Reason.MODEL_REJECTED: re.compile(
        r"model.?not.?found|(?:unknown|invalid|unsupported) model|^model: \S+$"
        r"|\bmodel\b.{0,100}(?:does not exist|is not supported|was not found)",
        re.IGNORECASE,
    ),
}
_PASSING_QUOTA = re.compile(r"per.?(?:minute|second)|retry (?:in|after) \d", re.IGNORECASE)
"""Signs of a short-lived limit, which Google words like a spent quota, billing advice and all."""
_LASTING_QUOTA = re.compile(r"daily|per.?day|monthly|credit|spend|balance", re.IGNORECASE)
_OVERLOAD = re.compile(r"overloaded|high demand|at capacity|" + _STATUS + r"(?:503|529)\b", re.I)
_REFUSAL = re.compile(
    r"\W*(?:(?:api )?error\b|you(?:.ve| have)? (?:hit|reached|exhausted|exceeded) your "
    r"|you.re out of|your workspace is out of|(?:your )?credit balance |prompt is too long"
    r"|quota exceeded|selected model is|(?:[\w-]+ ){1,3}limit reached|not logged in"
    r"|invalid api key)",
    re.IGNORECASE,
)
"""The ways in which a CLI begins when it prints a refusal instead of an answer."""
REFUSAL_BYTES = 1000
"""The longest refusal. Longer output is an answer, whatever it says."""

CAUSE_BY_STATUS = {
    401: Reason.AUTH,
    402: Reason.QUOTA_EXHAUSTED,
    404: Reason.MODEL_REJECTED,
    429: Reason.RATE_LIMITED,
}
_ADVICE = {
    Reason.QUOTA_EXHAUSTED: (
        "; add credit or quota, then run `okstra resume`, or give the job a fallback"
    ),
    Reason.PROMPT_TOO_LONG: "; send less, or name a model with a larger context window",
    Reason.AUTH: "; log in, then run `okstra resume --retry-failed`",
    Reason.MODEL_REJECTED: "; name a model that this account can use, or give the job a fallback",
}

_EPOCH = re.compile(r"limit reached\|(\d{10})\b")
_DURATION = re.compile(r"(?:again|resets?|retry) (?:in|after) ((?:[\d.]+ ?[a-z]+,? ?(?:and )?)+)")
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|milli|mo|[wdhms])")
_UNIT_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}
_UNIT_SECONDS |= {"d": 86400, "w": 7 * 86400, "mo": 30 * 86400}
_TIMESTAMP = re.compile(
    r"(?:again|resets?)(?: at| on)? (\d{4}-\d\d-\d\d[T ][\d:.]{5,15}(?:Z|[+-]\d\d:\d\d))"
)
_WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_CLOCK = re.compile(
    r"(?:again|resets?)(?: at| on)? (?P<tomorrow>tomorrow,? )?"
    rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)})[a-z]*,? )?"
    r"(?:(?P<date>[a-z]{3,9} \d{1,2}[a-z]{0,2}|\d{1,2}(?:st|nd|rd|th)? (?![ap]m)[a-z]{3,9}),? "
    r"(?:(?P<year>\d{4}),? )?)?(?:at )?(?P<hour>\d{1,2})(?::(?P<minute>\d\d))?"
    r"(?: ?(?P<half>[ap])m|(?<=:\d\d)(?= \(|\.?$))"
    r"(?: \((?P<zone>[\w/+-]+)\))?",
    re.IGNORECASE,
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def cause_named_in(error_text: str) -> Reason | None:
    cause = next((reason for reason, sign in _SIGNS.items() if sign.search(error_text)), None)
    if cause is Reason.QUOTA_EXHAUSTED and _PASSING_QUOTA.search(error_text):
        return cause if _LASTING_QUOTA.search(error_text) else Reason.RATE_LIMITED
    return cause


def is_overload(error_text: str) -> bool:
    """Return whether an error says that the servers are busy, which takes seconds to pass."""
    return _OVERLOAD.search(error_text) is not None


def provider_failure(
    reason: Reason, text: str, now: datetime, resets_at: datetime | None = None
) -> Failure:
    """Build a failure with advice.

    `reason` comes from a status code, and `text` may overrule it.
    """
    named = cause_named_in(text)
    if named in (Reason.QUOTA_EXHAUSTED, Reason.PROMPT_TOO_LONG):
        reason = named
    advice = _ADVICE.get(reason, "")
    if reason is Reason.RATE_LIMITED and (resets_at := resets_at or reset_time(text, now)):
        advice = f"; the limit lifts at {format_time(resets_at)}"
    return Failure(reason, text.strip().rstrip(".") + advice, resets_at=resets_at)


def exit_failure(code: int) -> Failure | None:
    if code >= 0:
        return Failure(Reason.EXIT_NONZERO, f"exited with code {code}") if code else None
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    return Failure(Reason.SIGNAL, f"ended by {name}")


def failure_from_stderr(code: int, stderr: str, now: datetime) -> Failure | None:
    """Classify the failure of a CLI that exited without an error event."""
    failure = exit_failure(code)
    lines = [line.strip() for line in stderr.split("\n") if line.strip()]
    if failure is None or failure.reason is Reason.SIGNAL or not lines:
        return failure
    # Earlier lines may be about trouble that the CLI recovered from.
    for line in reversed(lines[-5:]):
        if reason := cause_named_in(line):
            return provider_failure(reason, line, now, reset_time("\n".join(lines[-5:]), now))
    return Failure(failure.reason, f"{failure.message}: {lines[-1]}")


def failure_from_output(code: int, stdout: bytes, stderr: str, now: datetime) -> Failure | None:
    """Classify the failure of a plain-text CLI. Some, such as `claude -p`, refuse on stdout."""
    failure = failure_from_stderr(code, stderr, now)
    if failure and failure.reason is Reason.EXIT_NONZERO and len(stdout) <= REFUSAL_BYTES:
        whole = printable(stdout.decode(errors="replace")).strip()
        # A banner may come before the refusal, so the last line is tried too.
        for text in filter(_REFUSAL.match, (whole, whole.rpartition("\n")[2])):
            if reason := cause_named_in(text):
                return provider_failure(reason, text, now)
            if is_overload(text):
                return Failure(failure.reason, f"exited with code {code}: {text}")
    return failure


def reset_time(text: str, now: datetime) -> datetime | None:
    """Return when a rate limit lifts, if the text says so."""
    if match := _EPOCH.search(text):
        return datetime.fromtimestamp(int(match[1]), UTC)
    with suppress(ValueError, OverflowError, KeyError, OSError):
        if match := _DURATION.search(text.lower()):
            parts = _DURATION_PART.findall(match[1])
            seconds = sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in parts)
            # Wait at least a second, or a limit that keeps saying "20ms" would be hammered.
            return now + timedelta(seconds=max(1, seconds)) if parts else None
        if match := _TIMESTAMP.search(text):
            return datetime.fromisoformat(match[1]).astimezone(UTC)
        if match := _CLOCK.search(text):
            # Convert here, where an overflow is caught, and not when the time is journaled.
            return _next_time_on_clock(match, now).astimezone(UTC)
    return None


def _next_time_on_clock(match: re.Match[str], now: datetime) -> datetime:
    zone: tzinfo | None = ZoneInfo(match["zone"]) if match["zone"] else now.tzinfo
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    today = now.astimezone(zone)
    moment = today.replace(hour=hour, minute=int(match["minute"] or 0), second=0, microsecond=0)
    if match["date"]:
        day, name = sorted(match["date"].lower().split())  # Digits sort before letters.
        month = _MONTHS.index(name[:3]) + 1
        year = int(match["year"] or today.year + (month < today.month))
        return moment.replace(year=year, month=month, day=int(day.rstrip(ascii_lowercase)))
    if match["tomorrow"]:
        return moment + timedelta(days=1)
    period = timedelta(days=7 if match["weekday"] else 1)
    if match["weekday"]:
        moment += timedelta(days=(_WEEKDAYS.index(match["weekday"].lower()) - today.weekday()) % 7)
    # The CLI drops the seconds, so a time that has only just passed is not tomorrow's.
    return moment + period if today - moment > timedelta(minutes=10) else moment
