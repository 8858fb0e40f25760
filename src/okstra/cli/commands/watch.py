"""`okstra watch`: show a run live until it ends."""

import os
import time
from collections import deque
from collections.abc import Iterator

import click

from okstra.cli import options, terminal
from okstra.cli.command_classes import Command
from okstra.cli.views import live
from okstra.cli.views.narration import Line, Narrator, Standing
from okstra.cli.views.screen import alternate_screen
from okstra.cli.views.summary import print_snapshot, read_snapshot
from okstra.contracts.base import RunStatus
from okstra.contracts.events import Event
from okstra.journal.file import JournalReader
from okstra.journal.project import find_project_root, find_run
from okstra.util import clock

_REFRESH_SECONDS = 0.5
_BUSY_SHARE = 0.04


@click.command("watch", cls=Command)
@options.run_argument
@options.project_root
def command(run: str | None, project_root: str | None) -> int:
    """The view has the current step, its workers and the newest lines of progress. It ends with the
    run. Press q to leave sooner, and the run goes on. Without a terminal it prints only the lines
    of progress. `okstra logs --follow` prints every event.

    Examples:
        okstra watch
    """
    with JournalReader(find_run(find_project_root(project_root), run)) as journal:
        os.nice(10)  # The view must not take CPU time from the run that it shows.
        if terminal.can_redraw(terminal.STDOUT):
            _show_frames(journal)
        else:
            _print_lines(journal)
        print_snapshot(read_snapshot(journal, every_row=False), journal.state)
    return 0


def _new_events(journal: JournalReader) -> Iterator[tuple[list[Event], bool]]:
    """Yield each batch of new events, and whether the run is still going."""
    is_live = True
    while is_live:
        events, owned = journal.observe()
        is_live = journal.state.status(owned=owned) is RunStatus.IN_PROGRESS
        yield events, is_live


def _print_lines(journal: JournalReader) -> None:
    narrator = Narrator(journal)
    for events, is_live in _new_events(journal):
        lines = list(narrator.tell(events))
        lines += narrator.break_silence(clock.now()) if is_live else []
        terminal.write(terminal.STDOUT, "".join(f"{line.text}\n" for line in lines))
        if not is_live or terminal.reader_is_gone(terminal.STDOUT):
            return
        time.sleep(_REFRESH_SECONDS)


def _show_frames(journal: JournalReader) -> None:
    narrator, newest = Narrator(journal), deque[Line](maxlen=8)
    with alternate_screen() as screen:
        for events, is_live in _new_events(journal):
            if not is_live:
                return
            began = time.process_time()
            newest += narrator.tell(events)
            screen.draw(_frame(journal, narrator.standing(clock.now()), list(newest)))
            cost = time.process_time() - began
            if screen.is_quit_within(min(2, max(_REFRESH_SECONDS, cost / _BUSY_SHARE))):
                return


def _frame(journal: JournalReader, standing: Standing, newest: list[Line]) -> list[str]:
    room = os.get_terminal_size(terminal.STDOUT).lines // 5
    shown = newest[max(0, len(newest) - room) :]
    above = [
        "   ".join(
            filter(None, [journal.layout.run_id, live.rounds_line(journal.state), "(q quits)"])
        )
    ]
    below = ["", *(line.text.partition("\n")[0] for line in shown)]
    return live.frame(journal, terminal.STDOUT, standing, above=above, below=below).split("\n")
