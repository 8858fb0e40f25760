"""What `dispatch` and `resume` share: taking a run to its end, or detaching it."""

import anyio

from okstra.api import Run
from okstra.cli import terminal
from okstra.cli.views.progress import Progress
from okstra.cli.views.summary import look_at, print_outcome
from okstra.contracts.base import RunStatus
from okstra.journal.file import JournalDeleted
from okstra.supervisor.interrupts import run_until_interrupted
from okstra.util.errors import RunHalted

_LAST_WORDS_SECONDS = 2
"""How long a stderr that nobody reads may hold up our exit."""


def drive(run: Run, *, detach: bool, as_json: bool, log_format: str | None) -> int:
    """Return the exit code."""
    progress = Progress(run, log_format)
    with run:
        for note in run.notes:
            progress.remark(note)
        return (_detach if detach else _attend)(run, progress, as_json=as_json)


def _attend(run: Run, progress: Progress, *, as_json: bool) -> int:
    signum, halt = None, None
    run.listen(progress.hear)
    try:
        signum = run_until_interrupted(lambda: _complete(run, progress))
    except JournalDeleted:
        raise  # There is no run left to show.
    except RunHalted as error:
        halt = str(error)
        progress.remark(halt)
    snapshot = look_at(run.journal, every_row=as_json)
    if halt:  # A person has just been told.
        snapshot.message = halt if as_json else None
    print_outcome(snapshot, as_json=as_json)
    return 128 + signum if signum else int(bool(halt) or not run.succeeded)


async def _complete(run: Run, progress: Progress) -> None:
    halt, ended = None, anyio.Event()
    patience = anyio.CancelScope(shield=True)  # So that an interrupt's last events show too.

    async def show_progress() -> None:
        with patience:
            await progress.follow(ended)

    async with anyio.create_task_group() as view:
        view.start_soon(show_progress)
        try:
            await run.finish()
        except RunHalted as error:
            halt = error
        finally:
            ended.set()
            patience.deadline = anyio.current_time() + _LAST_WORDS_SECONDS
    if halt:
        raise halt


def _detach(run: Run, progress: Progress, *, as_json: bool) -> int:
    run.detach()
    snapshot = look_at(run.journal, every_row=as_json)
    if lowered := run.journal.state.lowered:
        progress.remark(lowered.message)
    if snapshot.attach_command:
        progress.remark(f"watch the panes with: {snapshot.attach_command}")
    if as_json or snapshot.status is not RunStatus.IN_PROGRESS:
        print_outcome(snapshot, as_json=as_json)
    else:
        terminal.emit(
            f"{run.id} runs in the background\n"
            f"  follow it:    okstra logs -f {run.id}\n"
            f"  wait for it:  okstra wait {run.id}\n"
            f"  team-state:   {snapshot.team_state_path}"
        )
    # Detaching has succeeded even if the jobs were quick enough to have failed already.
    return int(snapshot.status is RunStatus.INTERRUPTED)
