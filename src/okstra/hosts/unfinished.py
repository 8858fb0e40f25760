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

_MOST_NAMED = 10
TEAMMATES = (
    "For teammates that you started yourself: at each round's end, stop the finished ones with "
    "TaskStop and run `okstra trace-cleanup --run-dir RUN_DIR`, with `--keep TITLE` for each that "
    "still works. At the end, ask the user once whether to keep or close what remains."
)


def describe_unfinished(root: str, run_ids: Iterable[str]) -> str:
    """Return the reminder, or "" if all of these runs have ended or been deleted."""
    layouts = filter(None, (run_by_id(Path(root), run_id) for run_id in dict.fromkeys(run_ids)))
    runs = list(filter(None, map(_describe, layouts)))
    if not runs:
        return ""
    headline = f"okstra: this project has {pluralize(len(runs), 'unfinished run')}."
    return printable("\n".join([headline, *runs, TEAMMATES, ""]))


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
    if len(jobs) > _MOST_NAMED:
        names.append(f"{len(jobs) - _MOST_NAMED:,} more")
    if state.has_open_workflow or state.awaits_report or state.awaits_dispatch:
        names.append("the report")
    return ", ".join(names) or "its clean-up"


def _next_commands(layout: RunLayout, state: RunState, *, owned: bool) -> Iterator[str]:
    run = shlex.quote(layout.run_id)
    if owned:
        yield f"okstra wait {run} --timeout 100 --json"
    elif state.needs_supervisor:
        yield f"okstra resume {run} --detach --json"
    elif state.awaits_dispatch:
        jobs = (
            shlex.quote(str(layout.root / state.prepared_jobs)) if state.prepared_jobs else "JOBS"
        )
        yield f"okstra dispatch {jobs} --run {run} --detach --json  # or `okstra cancel`"
    elif state.awaits_report:
        yield f"okstra status {run} --json  # then the convergence steps, or `okstra cancel`"
    for job in [job for job in _open_jobs(state) if job.batch is None][:_MOST_NAMED]:
        yield f"okstra worker finish --run {run} --worker {job.id}  # once it has answered"
