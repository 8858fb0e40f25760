"""The text that reminds a lead of its unfinished runs.

The list of active runs may be stale, so each run's journal decides whether it is mentioned.
"""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from okstra.contracts.base import RunStatus
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import run_by_id
from okstra.journal.state import JobState, RunState
from okstra.util.errors import OkstraError
from okstra.util.text import one_line, pluralize, printable

MAX_REMINDER_BYTES = 2000
_FRAME_BYTES = 200
"""What the headline and the count of the other runs may take."""
_MOST_NAMED, _NAMES_BYTES, _MOST_TO_FINISH = 10, 300, 2
TEAMMATES = (
    "For teammates that you started yourself: at each round's end, stop the finished ones with "
    "TaskStop and run `okstra trace-cleanup --run-dir RUN_DIR`, with `--keep TITLE` for each that "
    "still works. At the end, ask the user once whether to keep or close what remains."
)


def describe_unfinished(root: str, run_ids: Iterable[str]) -> str:
    """Return the reminder, or "" if all of these runs have ended or been deleted.

    It describes the last of `run_ids` first. Once it is full it reads no more journals.
    """
    unread = list(dict.fromkeys(run_ids))
    runs: list[str] = []
    room = MAX_REMINDER_BYTES - _FRAME_BYTES - len(TEAMMATES)
    while unread:
        layout = run_by_id(Path(root), unread[-1])
        if paragraph := layout and _describe(layout):
            text = printable(paragraph)
            if len(text.encode()) >= room and not runs:
                text = _shortened(text, room)
            if (room := room - len(text.encode()) - 1) < 0:
                break
            runs.append(text)
        unread.pop()
    if not runs:
        return ""
    count = pluralize(len(runs) + len(unread), "unfinished run")
    rest = f"… and {len(unread):,} more; `okstra status --all --summary` lists the newest"
    headline = f"okstra: this project has {'up to ' * bool(unread)}{count}."
    return "\n".join([headline, *runs, *[rest] * bool(unread), TEAMMATES, ""])


def _shortened(paragraph: str, room: int) -> str:
    """A run's id and status, which always fit, and as many of its next commands as do."""
    text, *details = paragraph.split("\n")
    for line in details:
        if line.startswith("  next: ") and len(f"{text}\n{line}".encode()) < room:
            text += f"\n{line}"
    return text


def _describe(layout: RunLayout) -> str | None:
    try:
        with JournalReader(layout) as journal:
            owned = journal.catch_up()
    except (OSError, OkstraError) as error:
        return _paragraph(layout, "unreadable", [one_line(str(error), 600)])
    state = journal.state
    status = state.status(owned=owned)
    has_ended = status not in (RunStatus.IN_PROGRESS, RunStatus.INTERRUPTED)
    if has_ended and not state.awaits_report:
        return None
    details = [f"pending: {_pending(state)}"]
    details += [f"next: {line}" for line in _next_commands(layout, state, owned=owned)]
    if state.is_paused:
        return _paragraph(layout, "paused", details)
    return _paragraph(
        layout, "waiting for you" if has_ended or state.awaits_dispatch else status, details
    )


def _paragraph(layout: RunLayout, status: str, details: list[str]) -> str:
    return "\n  ".join([f"{layout.run_id} is {status}", f"run dir: {layout.run_dir}", *details])


def _open_jobs(state: RunState) -> list[JobState]:
    return [job for job in state.jobs.values() if job.is_open]


def _pending(state: RunState) -> str:
    jobs = _open_jobs(state)
    names = [job.id for job in jobs[:_MOST_NAMED]]
    while len("".join(names).encode()) > _NAMES_BYTES:
        names.pop()
    if len(jobs) > len(names):
        names.append(f"{len(jobs) - len(names):,} more")
    if state.has_open_workflow or state.awaits_report or state.awaits_dispatch:
        names.append("the report")
    return ", ".join(names) or "its clean-up"


def _next_commands(layout: RunLayout, state: RunState, *, owned: bool) -> Iterator[str]:
    run = shlex.quote(layout.run_id)
    if state.is_paused:
        yield f"okstra resume {run} --detach --summary  # if the user wants it to go on"
    elif owned:
        yield f"okstra wait {run} --summary  # as a background command"
    elif state.needs_supervisor:
        yield f"okstra resume {run} --detach --summary"
    elif state.awaits_dispatch:
        jobs = (
            shlex.quote(str(layout.root / state.prepared_jobs)) if state.prepared_jobs else "JOBS"
        )
        yield f"okstra dispatch {jobs} --run {run} --detach --summary  # or `okstra cancel`"
    elif state.awaits_report:
        yield f"okstra status {run} --summary  # then the votes and `build-report`, or `cancel`"
    in_lead = [job for job in _open_jobs(state) if job.batch is None]
    for job in in_lead[:_MOST_TO_FINISH]:
        yield f"okstra worker finish --run {run} --worker {job.id}  # once it has answered"
    if len(in_lead) > _MOST_TO_FINISH:
        yield f"okstra status {run}  # names {len(in_lead) - _MOST_TO_FINISH:,} more to finish"
