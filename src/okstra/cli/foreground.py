"""Running a submitted run in the foreground with its progress shown, or detaching it."""

from collections.abc import Callable

import anyio

from okstra.api import Run
from okstra.cli import options, terminal
from okstra.cli.views.next_commands import with_next
from okstra.cli.views.progress import ProgressPrinter
from okstra.cli.views.summary import (
    print_outcome,
    print_run,
    print_summary,
    read_snapshot,
    run_to_type,
)
from okstra.contracts.base import RunStatus
from okstra.contracts.rows import Snapshot
from okstra.contracts.summary import Summary
from okstra.journal.file import JournalDeleted
from okstra.supervisor.interrupts import run_until_interrupted
from okstra.tasks.summary import read_summary
from okstra.util.errors import RunHalted

_FINAL_OUTPUT_SECONDS = 2
"""How long a stderr that nobody reads may hold up our exit."""


Show = Callable[[Snapshot], None]
Amend = Callable[[Summary], None]


def drive(
    run: Run,
    *,
    detach: bool,
    as_json: bool,
    log_format: str | None,
    show: Show | None = None,
    amend: Amend = lambda _: None,
) -> int:
    """Take a run to its end, or detach it. Print the outcome, and return the exit code.

    `show` prints the outcome in place of the usual summary. It is given every row.
    `amend` adds to what `--summary` prints.
    """
    progress = ProgressPrinter(run, log_format, is_quiet=options.wants_summary())
    with run:
        if command := options.finish_command():
            run.on_finish(*command)
        for note in run.notes:
            progress.remark(note)
        take = _detach if detach else _run_in_foreground
        return take(run, progress, show, amend, as_json=as_json)


def _print_summary(run: Run, progress: ProgressPrinter, amend: Amend) -> RunStatus:
    amend(summary := read_summary(run.journal))
    print_summary(summary, progress.remarks)
    return summary.status


def _run_in_foreground(
    run: Run, progress: ProgressPrinter, show: Show | None, amend: Amend, *, as_json: bool
) -> int:
    signum, halt, notes_told = None, None, len(run.notes)
    run.listen(progress.on_event)
    try:
        with terminal.stdout_kept_clean(as_json):
            signum = run_until_interrupted(
                lambda: _finish_with_progress(run, progress), run.cancel_check()
            )
    except JournalDeleted:
        raise  # There is no run left to show.
    except RunHalted as error:
        halt = str(error)
        progress.remark(halt)
    for note in run.notes[notes_told:]:
        progress.remark(note)
    if options.wants_summary():
        _print_summary(run, progress, amend)
    elif show is None:
        print_run(run.journal, as_json=as_json, halt=halt)
    else:
        snapshot = read_snapshot(run.journal, every_row=True)
        if halt:  # The text output leaves the message out, because it was just printed on stderr.
            snapshot.message = halt if as_json else None
        show(snapshot)
    return 128 + signum if signum else int(bool(halt) or not run.succeeded)


async def _finish_with_progress(run: Run, progress: ProgressPrinter) -> None:
    halt, ended = None, anyio.Event()
    # The view is shielded so that it shows the events that follow an interrupt. It gets a deadline
    # once the run has ended, so that a blocked stderr cannot keep us from exiting.
    output_scope = anyio.CancelScope(shield=True)

    async def show_progress() -> None:
        with output_scope:
            await progress.follow(ended)

    async with anyio.create_task_group() as view:
        view.start_soon(show_progress)
        try:
            await run.finish()
        except RunHalted as error:
            halt = error  # Raised outside the task group, which would wrap it in a group.
        finally:
            ended.set()
            output_scope.deadline = anyio.current_time() + _FINAL_OUTPUT_SECONDS
    if halt:
        raise halt


def _detach(
    run: Run, progress: ProgressPrinter, show: Show | None, amend: Amend, *, as_json: bool
) -> int:
    run.detach()
    owned, state = run.journal.catch_up(), run.journal.state
    if state.lowered:
        progress.remark(state.lowered.message)
    if owned and state.attach_command:
        progress.remark(f"watch the panes with: {state.attach_command}")
    if options.wants_summary():
        return int(_print_summary(run, progress, amend) is RunStatus.INTERRUPTED)
    if as_json and show is None:
        return int(print_run(run.journal, as_json=True).status is RunStatus.INTERRUPTED)
    snapshot = read_snapshot(run.journal, every_row=show is not None)
    if show:
        show(snapshot)
    elif snapshot.status is not RunStatus.IN_PROGRESS:
        print_outcome(snapshot, state)
    else:
        name = run_to_type(snapshot)
        text = f"{run.id} runs in the background\nState:  {snapshot.team_state_path}"
        terminal.emit(with_next(text, f"okstra watch {name}", f"okstra wait {name}"))
    # Detaching has succeeded even if the jobs were quick enough to have failed already.
    return int(snapshot.status is RunStatus.INTERRUPTED)
