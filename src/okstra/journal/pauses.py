"""Describing usage limits: the pauses that a run sits out, and the holds that end its jobs."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from okstra.contracts.base import Reason, Status, format_time
from okstra.contracts.batch import Route
from okstra.contracts.rows import PauseRow
from okstra.journal.state import Hold, JobState, RunState
from okstra.util.text import pluralize


def limit_text(route: Route, reason: Reason, end: str | None) -> str:
    if end:
        return f"{route} is rate-limited until {end}"
    if reason is Reason.QUOTA_EXHAUSTED:
        return f"{route} has no credit or quota left"
    return f"{route} is rate-limited, and does not say until when"


def hold_message(hold: Hold) -> str:
    """The message of a job that was not run because of the hold."""
    return f"{_hold_text(hold)}; `okstra resume` runs this job"


def pause_rows(state: RunState, run_id: str, now: datetime, *, owned: bool) -> list[PauseRow]:
    """The limits that have ended jobs or have yet to lift, and those that jobs are waiting for."""
    rows = [] if state.cancelled else held_rows(state.held_jobs(), run_id)
    told = {Route(row.provider, row.model) for row in rows}
    for hold in state.holds.values():
        is_lifted = hold.until is not None and hold.until <= now
        if not (hold.route in told or hold.is_awaited or is_lifted or state.cancelled):
            rows.append(_row(hold, [], f"{_hold_text(hold)}; nothing more starts on it"))
    ends = {route: state.paused_until(route, now) for route in (*state.pauses, *state.holds)}
    if not any(ends.values()):
        return rows
    waiting = {job.route for job in state.jobs.values() if job.status is Status.QUEUED}
    for route, until in ends.items():
        # A workflow queues its jobs again only as it comes to them.
        if until and (route in waiting or state.has_open_workflow):
            step = "its jobs wait for that" if owned else f"{_resume(run_id)} --when-ready` waits"
            message = f"{limit_text(route, Reason.RATE_LIMITED, format_time(until))}; {step}"
            rows.append(_row(Hold(route, Reason.RATE_LIMITED, until), [], message))
    return rows


def held_rows(jobs: Iterable[JobState], run_id: str) -> list[PauseRow]:
    """One row for each limit that has ended some of these jobs, with the next command."""
    by_hold: dict[Hold, list[str]] = defaultdict(list)
    for job in jobs:
        if job.hold:
            by_hold[job.hold].append(job.id)
    return [_row(hold, ids, _advice(hold, len(ids), run_id)) for hold, ids in by_hold.items()]


def waiting_notes(state: RunState) -> list[str]:
    """What to tell the user who has just asked to resume once the limits have lifted."""
    notes = [f"{_hold_text(hold)}; its jobs wait for that" for hold in state.holds.values()]
    return notes or ["no limit with a known end is left to wait for"]


def _advice(hold: Hold, count: int, run_id: str) -> str:
    if hold.until:
        step = f"{_resume(run_id)} --when-ready` waits for that and goes on"
    else:
        step = f"once that is over, {_resume(run_id)}` goes on"
    left = f"{pluralize(count, 'job')} {'is' if count == 1 else 'are'} left"
    return f"{_hold_text(hold)}, so {left}; {step}, and `--provider NAME` uses another provider"


def _resume(run_id: str) -> str:
    """The start of the command, with its opening backtick."""
    return f"`okstra resume {shlex.quote(run_id)}"


def _hold_text(hold: Hold) -> str:
    return limit_text(hold.route, hold.reason, format_time(hold.until) if hold.until else None)


def _row(hold: Hold, held: list[str], message: str) -> PauseRow:
    provider, model = hold.route
    return PauseRow(
        provider=provider,
        model=model,
        reason=hold.reason,
        until=hold.until,
        held=held,
        message=message,
    )
