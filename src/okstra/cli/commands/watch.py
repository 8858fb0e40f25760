import os
import select
import signal
import termios
import time
import tty
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import click

from okstra.cli import options, terminal
from okstra.cli.views import live
from okstra.cli.views.sentences import event_line
from okstra.cli.views.summary import print_snapshot
from okstra.contracts.base import RunStatus
from okstra.contracts.events import Event
from okstra.store.journal import JournalReader
from okstra.store.project import find_project_root, find_run
from okstra.store.projection import snapshot

_REFRESH_SECONDS = 0.5
_BUSY_SHARE = 0.04
_STDIN = 0
_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_HOME, _ERASE_LINE, _ERASE_REST = "\x1b[H", "\x1b[2K", "\x1b[J"


@click.command("watch")
@options.run_argument
@options.project_root
def command(run: str | None, project_root: str | None) -> int:
    """Show a run live: its rounds, workers and newest events.

    It ends with the run, or at q, and the run goes on. Without a terminal it prints each event.
    """
    with JournalReader(find_run(find_project_root(project_root), run)) as journal:
        os.nice(10)  # A view must not take time from what it shows.
        if os.isatty(terminal.STDOUT) and os.environ.get("TERM") != "dumb":
            _show_frames(journal)
        else:
            _print_events(journal)
        _, owned = journal.observe()
        print_snapshot(snapshot(journal.layout, journal.state, owned=owned), as_json=False)
    return 0


def _news(journal: JournalReader) -> Iterator[tuple[list[Event], bool]]:
    """The new events, and whether the run goes on."""
    is_live = True
    while is_live:
        events, owned = journal.observe()
        is_live = journal.state.status(owned=owned) is RunStatus.IN_PROGRESS
        yield [event for event in events if event.level != "debug"], is_live


def _print_events(journal: JournalReader) -> None:
    for events, is_live in _news(journal):
        terminal.write(terminal.STDOUT, "".join(f"{event_line(event)}\n" for event in events))
        if not is_live or terminal.reader_is_gone(terminal.STDOUT):
            return
        time.sleep(_REFRESH_SECONDS)


def _show_frames(journal: JournalReader) -> None:
    newest: deque[Event] = deque(maxlen=8)
    with _whole_screen() as keyboard:
        for events, is_live in _news(journal):
            if not is_live:
                return
            began = time.process_time()
            newest += events
            room = os.get_terminal_size(terminal.STDOUT).lines // 5
            below = [
                "",
                *(
                    event_line(event).partition("\n")[0]
                    for event in list(newest)[max(0, len(newest) - room) :]
                ),
            ]
            above = [f"{live.rounds_line(journal.state)}   (q quits)".lstrip()]
            lines = live.frame(journal, terminal.STDOUT, above=above, below=below).split("\n")
            terminal.write(
                terminal.STDOUT,
                _HOME + "".join(f"{_ERASE_LINE}{line}\n" for line in lines) + _ERASE_REST,
            )
            pause = min(2, max(_REFRESH_SECONDS, (time.process_time() - began) / _BUSY_SHARE))
            if select.select(keyboard, [], [], pause)[0] and os.read(_STDIN, 1) in (
                b"q",
                b"Q",
                b"",
            ):
                return


@contextmanager
def _whole_screen() -> Iterator[list[int]]:
    """Yield the descriptors that keys arrive on. The terminal is left as it was found."""
    with ExitStack() as stack:
        keyboard = []
        with suppress(termios.error):
            stack.callback(_restore, termios.tcgetattr(_STDIN))
            tty.setcbreak(_STDIN)
            keyboard = [_STDIN]
        # Suspended, it would leave the shell on our screen. Quitting costs nothing instead.
        stack.callback(signal.signal, signal.SIGTSTP, signal.signal(signal.SIGTSTP, signal.SIG_IGN))
        terminal.write(terminal.STDOUT, _ENTER)
        stack.callback(terminal.write, terminal.STDOUT, _LEAVE)
        yield keyboard


def _restore(modes: list[Any]) -> None:
    with suppress(termios.error):  # The terminal has been closed.
        termios.tcsetattr(_STDIN, termios.TCSAFLUSH, modes)
