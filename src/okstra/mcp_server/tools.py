"""The MCP tools. Each tool's docstring is the description that the host's model reads."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anyio
from anyio.to_thread import run_sync as in_thread

from okstra import api
from okstra.contracts.base import RunStatus
from okstra.contracts.validation import Faults
from okstra.journal.file import JournalReader
from okstra.journal.layout import RunLayout
from okstra.journal.project import find_project_root, find_run
from okstra.journal.projection import current_snapshot
from okstra.mcp_server import arguments, launching, pages
from okstra.observe.older_runs import older_unfinished
from okstra.observe.sleep import SleepDetector
from okstra.observe.sources import ProbeResult
from okstra.observe.waiting import wait_for_end
from okstra.util.errors import BadInput
from okstra.util.loose_json import Json
from okstra.util.text import quoted

_POLL_SECONDS = 0.1


async def dispatch(root: Path, given: arguments.Dispatch) -> Json:
    """Start a batch of jobs in the background, and return its run id at once. Then call `wait`.

    A job has a `workerId`, and a `command` or else a `provider` with a `prompt`. A bad batch starts
    nothing, and the error lists its faults.
    """
    return _started(await launching.dispatch(root, given))


async def run(root: Path, given: arguments.Question) -> Json:
    """Put a question about the project to several agents, who check each other's findings.

    Returns the run id at once. Then call `wait`, and `report`.
    """
    return _started(await launching.ask(root, given))


async def wait(root: Path, given: arguments.Wait) -> Json:
    """Wait for a run's end, and return what `status` would.

    If `timedOut` is true the run goes on: call this again. A worker inside the lead that has
    gone silent ends the wait early, and is listed under `stalled`.
    """
    deadline = anyio.current_time() + given.timeout_seconds
    with JournalReader(await in_thread(find_run, root, given.run)) as journal:
        older = await _older_runs(journal.layout, given.run, "wait")
        detector = SleepDetector()
        # The sleep between polls is not in a thread: the pool is small, and stdio needs it too.
        while True:
            is_running, stalled = await in_thread(_poll, journal, detector)
            if not is_running or stalled or anyio.current_time() >= deadline:
                break
            await anyio.sleep(_POLL_SECONDS)
        seen = await in_thread(current_snapshot, journal)
    outcome = {
        "timedOut": seen.status is RunStatus.IN_PROGRESS and not stalled,
        "stalled": [{"workerId": who, "reason": verdict.reason} for who, verdict, _ in stalled],
    }
    return pages.rows(seen, given, outcome | older)


async def status(root: Path, given: arguments.Paged) -> Json:
    """A run's status, its counts, and a page of its workers' rows with the failures first."""
    with JournalReader(await in_thread(find_run, root, given.run)) as journal:
        return pages.rows(await in_thread(current_snapshot, journal), given, {})


async def logs(root: Path, given: arguments.Logs) -> Json:
    """The end of a run's events and its workers' output, or a page from `offset`.

    Long lines are cut. A worker's whole log is the file at its row's `logPath`.
    """
    return await in_thread(pages.logs, await in_thread(find_run, root, given.run), given)


async def cancel(root: Path, given: arguments.Cancel) -> Json:
    """Cancel a run, or some of its workers, and return once they are gone.

    If `timedOut` is true they are still being ended.
    """
    cancelled: list[str] = []
    with await in_thread(partial(api.open_run, given.run, project_root=root)) as opened:
        older = await _older_runs(opened.journal.layout, given.run, "cancel")
        with anyio.move_on_after(arguments.DEFAULT_WAIT_SECONDS) as time_limit:
            cancelled = await opened.cancel(*given.workers or ())
        seen = await in_thread(opened.snapshot)
    outcome = {"cancelledCount": len(cancelled), "timedOut": time_limit.cancelled_caught}
    return pages.rows(seen, arguments.Paged(), outcome | older)


async def report(root: Path, given: arguments.Findings) -> Json:
    """The verdict of a finished `run`, and a page of its findings, the best supported first.

    Give `finding` for one finding's evidence, citations and votes.
    """
    return await in_thread(pages.findings, await in_thread(find_run, root, given.run), given)


class Tool(NamedTuple):
    """An MCP tool: its handler, the model of its arguments, and whether it changes anything."""

    handler: Callable[[Path, Any], Awaitable[Json]]
    arguments: type[arguments.InProject]
    is_read_only: bool


TOOLS = {
    "dispatch": Tool(dispatch, arguments.Dispatch, is_read_only=False),
    "run": Tool(run, arguments.Question, is_read_only=False),
    "wait": Tool(wait, arguments.Wait, is_read_only=True),
    "status": Tool(status, arguments.Paged, is_read_only=True),
    "logs": Tool(logs, arguments.Logs, is_read_only=True),
    "cancel": Tool(cancel, arguments.Cancel, is_read_only=False),
    "report": Tool(report, arguments.Findings, is_read_only=True),
}


async def call(name: str, raw: Json, root: Path) -> Json:
    if (tool := TOOLS.get(name)) is None:
        raise BadInput(f"no tool is named {quoted(name)}; there are {', '.join(TOOLS)}")
    faults = Faults()
    given = faults.validate(tool.arguments, raw).model
    if faults or given is None:
        raise BadInput.listing(name, faults)
    return await tool.handler(find_project_root(root / (given.project_root or "")), given)


async def _older_runs(layout: RunLayout, named: str | None, verb: str) -> Json:
    notes = [] if named else await in_thread(older_unfinished, layout, verb)
    return {"notes": notes} if notes else {}


def _started(launched: launching.Launched) -> Json:
    return pages.rows(launched.snapshot, arguments.Paged(), {"notes": launched.notes})


def _poll(journal: JournalReader, detector: SleepDetector) -> tuple[bool, list[ProbeResult]]:
    """Return whether the run is still going, and which workers inside the lead have stalled."""
    stalled = wait_for_end(journal, timeout=0, detector=detector)
    owned = journal.catch_up()
    return journal.state.status(owned=owned) is RunStatus.IN_PROGRESS, stalled
