"""`--on-finish`: running the user's command once for each time that a run ends or stops.

Journaling a start and making it are two steps, and a kill can fall between them. So a ticket file
is made first, which the command's own process deletes. While it exists, anybody may try again.
"""

import math
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio

from okstra.contracts import events as ev
from okstra.contracts.base import RunStatus
from okstra.contracts.records import FinishCommand
from okstra.journal.environments import Environments
from okstra.journal.file import Journal
from okstra.journal.layout import RunLayout
from okstra.observe.summary import fitted
from okstra.observe.totals import Totals, totals_of
from okstra.process.bounded import COMMAND_VARIABLE, TICKET_TAKEN
from okstra.process.timed import run_timed
from okstra.supervisor.async_journal import under_lock
from okstra.supervisor.worker_env import inherited_environment
from okstra.tasks.summary import summary_of
from okstra.util import files, locks, log
from okstra.util.errors import OkstraError
from okstra.util.text import one_line, redact
from okstra.util.threads import in_thread

_SECONDS_WHEN_INTERRUPTED = 5
_SPARE_SECONDS = 20
"""For the process that keeps the limit to start, and to end the command's tree."""
_LOCK_WAIT_SECONDS = 5


class _Start(NamedTuple):
    """A start of the command: the run's totals, and the ticket if one could be written."""

    totals: Totals
    ticket: Path | None


def set_command(journal: Journal, command: FinishCommand) -> list[str]:
    """Store a run's `--on-finish` command, and return notes for the user."""
    private = Environments(journal.layout)
    with journal.locked() as state:
        earlier = private.finish_command() if state.on_finish else None
        if earlier == command:  # As with a `--request-id` that is sent again.
            return []
        private.set_finish_command(command)
        journal.append([ev.OnFinishSet()])
    journal.sync()
    return ["this --on-finish replaces the run's earlier one"] if earlier else []


def is_owed(journal: Journal) -> bool:
    """Whether the run has yet to start its command for what it has done so far."""
    return journal.state.owes_on_finish or _unused_ticket(journal) is not None


def _unused_ticket(journal: Journal) -> Path | None:
    command = journal.state.on_finish
    if command is None or command.is_due:
        return None
    ticket = journal.layout.on_finish_ticket(command.started_seq)
    return ticket if ticket.exists() else None


async def run_if_due(
    journal: Journal, warn: Callable[[str], None], *, is_interrupted: bool = False
) -> None:
    """Run the command, unless the run goes on or somebody has run it for this ending.

    Call it without owning the run, so that the command can resume it. Its failure is journaled,
    and what cannot be journaled goes to `warn`.
    """
    untold: str | None = (
        "--on-finish was not run, as another process held the run's journal; "
        "it runs after the next `okstra resume` or `okstra cancel`"
    )
    try:
        # Nobody else may come to run the command, so only an interrupt cuts this wait short.
        patience = _LOCK_WAIT_SECONDS if is_interrupted else math.inf
        with anyio.move_on_after(patience, shield=is_interrupted) as wait:
            start = await under_lock(journal, partial(_claim, journal))
        if wait.cancelled_caught:
            return
        untold = None
        if start is None:
            return
        run = partial(_run, journal.layout, start, is_interrupted=is_interrupted)
        with anyio.CancelScope(shield=is_interrupted):
            ended = await in_thread(run)
        if ended is None:
            return
        untold = ended.message
        with (
            log.suppress(OSError, OkstraError),
            anyio.move_on_after(_LOCK_WAIT_SECONDS, shield=True),
        ):
            await under_lock(journal, lambda: journal.append([ended]))
            untold = None
    except (OSError, OkstraError) as error:
        untold = one_line(f"--on-finish could not be run: {error}")
    finally:
        if untold:
            warn(untold)


def _claim(journal: Journal) -> _Start | None:
    """Record that the command starts, or return None if it is not due."""
    layout, state = journal.layout, journal.state
    if state.status(owned=locks.is_held(layout.owner_lock)) is RunStatus.IN_PROGRESS:
        return None
    totals = totals_of(layout, state, owned=False)
    if not state.owes_on_finish:
        return _Start(totals, ticket) if (ticket := _unused_ticket(journal)) else None
    try:
        (ticket := layout.on_finish_ticket(state.seq + 1)).touch()
    except OSError:
        ticket = None
    # A full disk is an ending that a person must hear of, even if it cannot be recorded.
    with log.suppress(OSError):
        journal.append([ev.OnFinishStarted()])
    return _Start(totals, ticket)


def _run(layout: RunLayout, start: _Start, *, is_interrupted: bool) -> ev.OnFinishEnded | None:
    """Run the command with the summary on its stdin. Returns None if another process was first."""
    try:
        private = Environments(layout)
        command = private.finish_command()
        if command is None:
            return _failed(f"was not run: {layout.environments} is gone, or has lost it")
        seconds = command.timeout_seconds
        seconds = min(seconds, _SECONDS_WHEN_INTERRUPTED) if is_interrupted else seconds
        summary = fitted(summary_of(layout, start.totals, is_at_root=True))
        own = {"OKSTRA_RUN_ID": layout.run_id, "OKSTRA_RUN_STATUS": summary.status.value}
        argv = [sys.executable, "-P", "-m", "okstra.process.bounded", str(seconds)]
        done = run_timed(
            [*argv, str(start.ticket)] if start.ticket else argv,
            cwd=layout.root,
            # It counts as one level deeper, which stops a command that resumes the run for ever.
            env=inherited_environment() | own | {COMMAND_VARIABLE: command.command},
            timeout=seconds + _SPARE_SECONDS,
            stdin=f"{summary.as_line()}\n".encode(),
            check_cancelled=anyio.from_thread.check_cancelled,
        )
        if done.returncode == TICKET_TAKEN:
            return None
        printed = (done.stdout + done.stderr).decode(errors="replace")
        fault, _, output = redact(printed, private.all_secrets()).partition("\n")
    except (OSError, OkstraError, subprocess.TimeoutExpired) as error:
        return _failed(one_line(f"could not be run: {error}"))
    with log.suppress(OSError):
        files.write_atomically(layout.on_finish_log, output.encode(), mode=0o600)
    if not (fault or done.returncode):
        return ev.OnFinishEnded(level="debug")
    last_line = one_line(output.strip().rpartition("\n")[2])
    return _failed((fault or "was killed") + (f": {last_line}" if last_line else ""))


def _failed(how: str) -> ev.OnFinishEnded:
    return ev.OnFinishEnded(message=f"--on-finish {how}", level="warning")
