"""The terminal's alternate screen, which `okstra watch` draws on."""

import os
import select
import signal
import termios
import tty
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from okstra.cli import terminal
from okstra.util import log

_STDIN = 0
_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_HOME, _ERASE_LINE, _ERASE_REST = "\x1b[H", "\x1b[2K", "\x1b[J"
_QUIT = (b"q", b"Q", b"")


class AlternateScreen:
    """A full-screen view that can be redrawn, and that notices when the user presses q."""

    def __init__(self) -> None:
        self.keyboard: list[int] = []

    def draw(self, lines: Iterable[str]) -> None:
        body = "".join(f"{_ERASE_LINE}{line}\n" for line in lines)
        terminal.write(terminal.STDOUT, _HOME + body + _ERASE_REST)

    def is_quit_within(self, seconds: float) -> bool:
        has_key = bool(select.select(self.keyboard, [], [], seconds)[0])
        return has_key and os.read(_STDIN, 1) in _QUIT


@contextmanager
def alternate_screen() -> Iterator[AlternateScreen]:
    """Switch to the alternate screen, and restore the terminal on exit."""
    with ExitStack() as stack:
        screen = AlternateScreen()
        with log.suppress(termios.error):
            stack.callback(_restore, termios.tcgetattr(_STDIN))
            tty.setcbreak(_STDIN)
            screen.keyboard.append(_STDIN)
        # Ctrl-Z is ignored, since suspending would leave the shell on our screen. The user can quit
        # instead, which does not affect the run.
        stack.callback(signal.signal, signal.SIGTSTP, signal.signal(signal.SIGTSTP, signal.SIG_IGN))
        terminal.write(terminal.STDOUT, _ENTER)
        stack.callback(terminal.write, terminal.STDOUT, _LEAVE)
        yield screen


def _restore(modes: list[Any]) -> None:
    with log.suppress(termios.error):  # The terminal has been closed.
        termios.tcsetattr(_STDIN, termios.TCSAFLUSH, modes)
